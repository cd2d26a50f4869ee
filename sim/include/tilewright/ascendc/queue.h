// Local memory: buffers, the queues that hand them from pipe to pipe, and the pools that they are cut from.
#pragma once

#include "tilewright/ascendc/sync.h"

namespace tilewright::sim {

/// Where the data of a plain queue comes from, and goes to.
constexpr Route route_of(TPosition position) {
  switch (position) {
    case TPosition::VECOUT: return {position, TPosition::GM};
    case TPosition::VECCALC: return {position, position};
    case TPosition::CO1: return {position, TPosition::CO2};
    default:
      return {memory_of(position) == Hardware::UB || memory_of(position) == Hardware::L1 ? TPosition::GM
                                                                                         : TPosition::A1,
              position};
  }
}

}  // namespace tilewright::sim

namespace AscendC {

inline namespace TILEWRIGHT_DIALECT {

template <TPosition kPosition = TPosition::LCM>
class TBuf {
 public:
  template <class T>
  LocalTensor<T> Get() const {
    return LocalTensor<T>(place_);
  }

  template <class T>
  LocalTensor<T> Get(uint32_t elements) const {
    return GetWithOffset<T>(elements, 0);
  }

  template <class T>
  LocalTensor<T> GetWithOffset(uint32_t elements, uint32_t bytes) const {
    LocalTensor<T> tensor = Get<uint8_t>()[bytes].template ReinterpretCast<T>();
    tensor.SetSize(elements);
    return tensor;
  }

  /// A TBuf orders nothing, and has nothing to give back.
  template <class T>
  void FreeTensor(const LocalTensor<T>& /*tensor*/) {}

 private:
  friend class BufferSource;
  tw_sim::Place place_;
};

template <TPosition kFrom, TPosition kTo, int32_t kDepth, auto kMask = 0>
class TQueBind {
 public:
  template <class T>
  LocalTensor<T> AllocTensor(TILEWRIGHT_HERE) {
    return LocalTensor<T>(tw_sim::allocate_tensor(here("AllocTensor"), id_));
  }

  template <class T>
  void AllocTensor(LocalTensor<T>& tensor, TILEWRIGHT_HERE) {
    tensor = AllocTensor<T>(here);
  }

  template <class T>
  bool EnQue(const LocalTensor<T>& tensor, TILEWRIGHT_HERE) {
    tw_sim::enqueue(here("EnQue"), id_, tensor.place(), std::nullopt);
    return true;
  }

  template <TPosition kSource, TPosition kDestination, class T>
  bool EnQue(const LocalTensor<T>& tensor, TILEWRIGHT_HERE) {
    tw_sim::enqueue(here("EnQue"), id_, tensor.place(), tw_sim::Route{kSource, kDestination});
    return true;
  }

  template <class T>
  LocalTensor<T> DeQue(TILEWRIGHT_HERE) {
    return LocalTensor<T>(tw_sim::dequeue(here("DeQue"), id_, {}));
  }

  /// It waits for whatever the EnQue set.
  template <TPosition, TPosition, class T>
  LocalTensor<T> DeQue(TILEWRIGHT_HERE) {
    return DeQue<T>(here);
  }

  template <class T>
  void DeQue(LocalTensor<T>& tensor, TILEWRIGHT_HERE) {
    tensor = LocalTensor<T>(tw_sim::dequeue(here("DeQue"), id_, kDepth == 0 ? tensor.place() : tw_sim::Place{}));
  }

  template <class T>
  void FreeTensor(const LocalTensor<T>& tensor, TILEWRIGHT_HERE) {
    tw_sim::free_tensor(here("FreeTensor"), id_, tensor.place());
  }

  int32_t GetTensorCountInQue(TILEWRIGHT_HERE) const {
    return tw_sim::count_queue(here("GetTensorCountInQue"), id_).queued;
  }
  bool HasTensorInQue(TILEWRIGHT_HERE) const { return GetTensorCountInQue(here) > 0; }
  bool VacantInQue(TILEWRIGHT_HERE) const { return GetTensorCountInQue(here) < kDepth; }
  bool HasIdleBuffer(TILEWRIGHT_HERE) const { return tw_sim::count_queue(here("HasIdleBuffer"), id_).idle > 0; }
  void FreeAllEvent(TILEWRIGHT_HERE) { tw_sim::free_queue_events(here("FreeAllEvent"), id_); }

 private:
  friend class BufferSource;
  int id_ = -1;
};

template <TPosition kPosition, int32_t kDepth, auto kMask = 0>
class TQue : public TQueBind<tw_sim::route_of(kPosition).from, tw_sim::route_of(kPosition).to, kDepth, kMask> {};

template <TPosition kPosition, uint32_t kMostBuffers = 4>
class TBufPool;

/// What TPipe and TBufPool share.
class BufferSource {
 public:
  template <TPosition kFrom, TPosition kTo, int32_t kDepth, auto kMask>
  bool InitBuffer(TQueBind<kFrom, kTo, kDepth, kMask>& queue, tw_sim::U8 buffers, tw_sim::U32 bytes,
                  TILEWRIGHT_HERE) {
    queue.id_ = tw_sim::add_queue(here("InitBuffer"), pool_, {kFrom, kTo}, kDepth, buffers, bytes);
    return true;
  }

  template <TPosition kPosition>
  bool InitBuffer(TBuf<kPosition>& buffer, tw_sim::U32 bytes, TILEWRIGHT_HERE) {
    buffer.place_ = tw_sim::add_buffer(here("InitBuffer"), pool_, kPosition, bytes);
    return true;
  }

  template <TPosition kPosition, uint32_t kMostBuffers>
  bool InitBufPool(TBufPool<kPosition, kMostBuffers>& pool, tw_sim::U32 bytes, TILEWRIGHT_HERE) {
    pool.pool_ = tw_sim::add_pool(here("InitBufPool"), pool_, kPosition, bytes, kMostBuffers, std::nullopt);
    return true;
  }

  /// The pool starts where `shared` does.
  template <TPosition kPosition, uint32_t kMostBuffers>
  bool InitBufPool(TBufPool<kPosition, kMostBuffers>& pool, tw_sim::U32 bytes, const BufferSource& shared,
                   TILEWRIGHT_HERE) {
    pool.pool_ = tw_sim::add_pool(here("InitBufPool"), pool_, kPosition, bytes, kMostBuffers, shared.pool_);
    return true;
  }

  /// Waits for every pipe, and takes the buffers back.
  void Reset(TILEWRIGHT_HERE) { tw_sim::reset_pool(here("Reset"), pool_); }

 protected:
  explicit BufferSource(int pool) : pool_(pool) {}

 private:
  int pool_;
};

template <TPosition kPosition, uint32_t kMostBuffers>
class TBufPool : public BufferSource {
 public:
  TBufPool() : BufferSource(tw_sim::kThePipe - 1) {}
};

/// Its state is the core's, so every TPipe of a core is the same one.
class TPipe : public BufferSource {
 public:
  TPipe(TILEWRIGHT_HERE) : BufferSource(tw_sim::kThePipe) { Init(here); }

  void Init(TILEWRIGHT_HERE) { tw_sim::open_pipe(here("TPipe")); }
  void Destroy(TILEWRIGHT_HERE) { Reset(here); }

  template <HardEvent kEvent>
  TEventID AllocEventID(TILEWRIGHT_HERE) {
    return static_cast<TEventID>(tw_sim::find_event_id(here("AllocEventID"), pipes_of(kEvent), true));
  }

  template <HardEvent kEvent>
  void ReleaseEventID(TEventID id, TILEWRIGHT_HERE) {
    tw_sim::release_event_id(here("ReleaseEventID"), pipes_of(kEvent), id);
  }

  TEventID FetchEventID(HardEvent event, TILEWRIGHT_HERE) {
    return static_cast<TEventID>(tw_sim::find_event_id(here("FetchEventID"), pipes_of(event), false));
  }

  template <HardEvent kEvent>
  TEventID FetchEventID(TILEWRIGHT_HERE) {
    return FetchEventID(kEvent, here);
  }

 private:
  friend TPipe* GetTPipePtr();
  explicit TPipe(int pool) : BufferSource(pool) {}
};

inline TPipe* GetTPipePtr() {
  static TPipe pipe(tw_sim::kThePipe);
  return &pipe;
}

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC

using AscendC::GetTPipePtr;
