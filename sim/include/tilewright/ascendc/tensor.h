#pragma once

#include "tilewright/ascendc/numbers.h"

namespace tilewright::sim {
inline namespace TILEWRIGHT_DIALECT {

/// What local and global tensors share.
template <class T>
class View {
 public:
  using PrimType = T;

  T GetValue(uint64_t index, TILEWRIGHT_HERE) const {
    T value{};
    read_scalar(here("GetValue"), element_at(index), &value);
    return value;
  }

  template <class Given = T>
  void SetValue(uint64_t index, const Given& given, TILEWRIGHT_HERE) const {
    const auto value = static_cast<T>(given);
    write_scalar(here("SetValue"), element_at(index), &value);
  }

  T& operator()(uint64_t index, TILEWRIGHT_HERE) const {
    return *static_cast<T*>(refer_to_scalar(here("operator()"), element_at(index)));
  }

  const Place& place() const { return place_; }

 protected:
  static constexpr int64_t bytes_of(uint64_t elements) {
    // Unsigned, so that a wild index is the checker's to find, and no overflow of ours.
    return static_cast<int64_t>(kElement<T>.bits < 8 ? elements / 2 : elements * sizeof(T));
  }
  static constexpr int64_t elements_in(int64_t bytes) { return bytes < 0 ? 0 : bytes * 8 / kElement<T>.bits; }

  Place element_at(uint64_t index) const {
    static_assert(kElement<T>.bits >= 8, "the scalar unit cannot address 4-bit elements: view them as uint8_t");
    return at(index);
  }

  Place at(uint64_t index) const {
    Place moved = place_;
    moved.offset =
        static_cast<int64_t>(static_cast<uint64_t>(moved.offset) + static_cast<uint64_t>(bytes_of(index)));
    return moved;
  }

  Place place_{.element = kElement<T>};
};

}  // namespace TILEWRIGHT_DIALECT
}  // namespace tilewright::sim

namespace AscendC {

enum class CacheMode : uint8_t { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT };
enum class CacheRwMode : uint8_t { READ = 1, WRITE, RW };

inline namespace TILEWRIGHT_DIALECT {

template <class T>
class GlobalTensor : public tw_sim::View<T> {
 public:
  void SetGlobalBuffer(T* address) {
    this->place_ = {.position = TPosition::GM, .origin = address, .element = tw_sim::kElement<T>};
  }

  void SetGlobalBuffer(T* address, uint64_t elements) {
    SetGlobalBuffer(address);
    this->place_.end = this->bytes_of(elements);
  }

  GlobalTensor operator[](uint64_t elements) const {
    GlobalTensor view;
    view.place_ = this->at(elements);
    return view;
  }

  template <class U>
  GlobalTensor<U> ReinterpretCast() const {
    GlobalTensor<U> view;
    view.place_ = this->place_;
    view.place_.element = tw_sim::kElement<U>;
    return view;
  }

  T* GetPhyAddr(uint64_t elements = 0) const {
    return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(this->place_.origin) +
                                static_cast<uintptr_t>(this->at(elements).offset));
  }

  uint64_t GetSize() const {
    return this->place_.end < 0 ? 0
                                : static_cast<uint64_t>(this->elements_in(this->place_.end - this->place_.offset));
  }

  /// The cost model has no L2.
  template <CacheRwMode = CacheRwMode::RW>
  void SetL2CacheHint(CacheMode /*mode*/) {}

 private:
  template <class>
  friend class GlobalTensor;
};

template <class T>
class LocalTensor : public tw_sim::View<T> {
 public:
  LocalTensor() = default;

  LocalTensor(TPosition position, uint32_t address, uint32_t elements) : bytes_(this->bytes_of(elements)) {
    this->place_ = {position,           address, address, address + (bytes_ + 31) / 32 * 32, nullptr, -1,
                    tw_sim::kElement<T>};
  }

  /// To the end of the buffer.
  explicit LocalTensor(const tw_sim::Place& start) : LocalTensor(start, start.end - start.offset) {}

  LocalTensor operator[](uint32_t elements) const {
    return {this->at(elements), bytes_ - this->bytes_of(elements)};
  }

  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return {this->place_, bytes_};
  }

  uint64_t GetPhyAddr(uint32_t elements = 0, TILEWRIGHT_HERE) const {
    return tw_sim::expose_address(here("GetPhyAddr"), this->at(elements));
  }

  uint32_t GetSize() const { return static_cast<uint32_t>(this->elements_in(bytes_)); }
  uint32_t GetLength() const { return static_cast<uint32_t>(bytes_); }
  int32_t GetPosition() const { return static_cast<int32_t>(this->place_.position); }
  void SetSize(uint32_t elements) { bytes_ = this->bytes_of(elements); }

 private:
  template <class>
  friend class LocalTensor;

  LocalTensor(const tw_sim::Place& start, int64_t bytes) : bytes_(bytes) {
    this->place_ = start;
    this->place_.element = tw_sim::kElement<T>;
  }

  int64_t bytes_ = 0;
};

/// Lays tensors out one after another, with no TPipe.
template <Hardware kMemory = Hardware::UB>
class LocalMemAllocator {
 public:
  uint32_t GetCurAddr() const { return next_; }

  template <TPosition kPosition, class T>
  LocalTensor<T> Alloc(uint32_t elements) {
    static_assert(tw_sim::memory_of(kPosition) == kMemory, "LocalMemAllocator: the position is in another memory");
    const LocalTensor<T> tensor(kPosition, next_, elements);
    next_ = static_cast<uint32_t>(tensor.place().end);
    return tensor;
  }

  template <TPosition kPosition, class T, uint32_t kElements>
  LocalTensor<T> Alloc() {
    return Alloc<kPosition, T>(kElements);
  }

  template <class T>
  LocalTensor<T> Alloc(uint32_t elements) {
    constexpr std::array kUsual{TPosition::GM, TPosition::VECCALC, TPosition::A1, TPosition::A2,
                                TPosition::B2, TPosition::CO1,     TPosition::C2, TPosition::C2PIPE2GM};
    return Alloc<kUsual[static_cast<size_t>(kMemory)], T>(elements);
  }

  template <class T, uint32_t kElements>
  LocalTensor<T> Alloc() {
    return Alloc<T>(kElements);
  }

 private:
  uint32_t next_ = 0;
};

/// A list of tensors in global memory. Its first word is the offset, in bytes, of an array of their addresses.
class ListTensorDesc {
 public:
  ListTensorDesc() = default;
  ListTensorDesc(void* list) { Init(list); }
  void Init(void* list) { words_.SetGlobalBuffer(static_cast<uint64_t*>(list)); }

  template <class T>
  T* GetDataPtr(uint32_t index, TILEWRIGHT_HERE) const {
    return reinterpret_cast<T*>(words_.GetValue(words_.GetValue(0, here) / sizeof(uint64_t) + index, here));
  }

 private:
  GlobalTensor<uint64_t> words_;
};

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC
