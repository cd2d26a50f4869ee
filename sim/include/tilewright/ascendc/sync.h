// Flags and barriers, within a core and across cores.
#pragma once

#include "tilewright/ascendc/tensor.h"

enum event_t : int { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

namespace AscendC {

enum class HardEvent : uint8_t {
  MTE2_V = PIPE_MTE2 * 8 + PIPE_V,
  V_MTE2 = PIPE_V * 8 + PIPE_MTE2,
  MTE3_V = PIPE_MTE3 * 8 + PIPE_V,
  V_MTE3 = PIPE_V * 8 + PIPE_MTE3,
  MTE2_MTE3 = PIPE_MTE2 * 8 + PIPE_MTE3,
  MTE3_MTE2 = PIPE_MTE3 * 8 + PIPE_MTE2,
  S_V = PIPE_S * 8 + PIPE_V,
  V_S = PIPE_V * 8 + PIPE_S,
  S_MTE2 = PIPE_S * 8 + PIPE_MTE2,
  MTE2_S = PIPE_MTE2 * 8 + PIPE_S,
  S_MTE3 = PIPE_S * 8 + PIPE_MTE3,
  MTE3_S = PIPE_MTE3 * 8 + PIPE_S,
  V_V = PIPE_V * 8 + PIPE_V,
  MTE2_MTE1 = PIPE_MTE2 * 8 + PIPE_MTE1,
  MTE1_MTE2 = PIPE_MTE1 * 8 + PIPE_MTE2,
  MTE1_M = PIPE_MTE1 * 8 + PIPE_M,
  M_MTE1 = PIPE_M * 8 + PIPE_MTE1,
  MTE2_M = PIPE_MTE2 * 8 + PIPE_M,
  M_MTE2 = PIPE_M * 8 + PIPE_MTE2,
  M_FIX = PIPE_M * 8 + PIPE_FIX,
  FIX_M = PIPE_FIX * 8 + PIPE_M,
  MTE3_MTE1 = PIPE_MTE3 * 8 + PIPE_MTE1,
  MTE1_MTE3 = PIPE_MTE1 * 8 + PIPE_MTE3,
  MTE2_FIX = PIPE_MTE2 * 8 + PIPE_FIX,
  FIX_MTE2 = PIPE_FIX * 8 + PIPE_MTE2,
  MTE1_FIX = PIPE_MTE1 * 8 + PIPE_FIX,
  FIX_MTE1 = PIPE_FIX * 8 + PIPE_MTE1,
  FIX_MTE3 = PIPE_FIX * 8 + PIPE_MTE3,
  FIX_S = PIPE_FIX * 8 + PIPE_S,
  M_S = PIPE_M * 8 + PIPE_S,
  FIX_FIX = PIPE_FIX * 8 + PIPE_FIX,
  M_V = PIPE_M * 8 + PIPE_V,
  V_M = PIPE_V * 8 + PIPE_M,
  MTE1_V = PIPE_MTE1 * 8 + PIPE_V,
  V_MTE1 = PIPE_V * 8 + PIPE_MTE1,
  MAX = PIPE_ALL * 8,
};

using TEventID = int8_t;
using MutexID = uint8_t;

enum class MemDsbT : uint8_t { ALL, DDR, UB, SEQ };
enum class CacheLine : uint8_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint8_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

constexpr tw_sim::Event pipes_of(HardEvent event) {
  return {static_cast<pipe_t>(static_cast<int>(event) / 8), static_cast<pipe_t>(static_cast<int>(event) % 8)};
}

inline namespace TILEWRIGHT_DIALECT {

template <HardEvent kEvent>
void SetFlag(int32_t id, TILEWRIGHT_HERE) {
  tw_sim::set_flag(here("SetFlag"), pipes_of(kEvent), id);
}

template <HardEvent kEvent>
void WaitFlag(int32_t id, TILEWRIGHT_HERE) {
  tw_sim::wait_flag(here("WaitFlag"), pipes_of(kEvent), id);
}

template <pipe_t kPipe>
void PipeBarrier(TILEWRIGHT_HERE) {
  tw_sim::pipe_barrier(here("PipeBarrier"), kPipe);
}

/// The scalar unit's accesses are in order as it is.
template <MemDsbT>
void DataSyncBarrier() {}

template <class T, CacheLine kLines, DcciDst = DcciDst::CACHELINE_ALL>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor, TILEWRIGHT_HERE) {
  tw_sim::clean_cache(here("DataCacheCleanAndInvalid"),
                      kLines == CacheLine::SINGLE_CACHE_LINE ? std::optional(tensor.place()) : std::nullopt);
}

template <bool kIsAivOnly = true>
void SyncAll(TILEWRIGHT_HERE) {
  tw_sim::sync_all(here("SyncAll"), kIsAivOnly, 0);
}

/// The two workspaces are not touched.
template <bool kIsAivOnly = true>
void SyncAll(const GlobalTensor<int32_t>& /*gm*/, const LocalTensor<int32_t>& /*ub*/, int32_t cores = 0,
             TILEWRIGHT_HERE) {
  tw_sim::sync_all(here("SyncAll"), kIsAivOnly, cores);
}

template <uint8_t kMode, pipe_t kPipe>
void CrossCoreSetFlag(int32_t id, TILEWRIGHT_HERE) {
  tw_sim::set_cross_core_flag(here("CrossCoreSetFlag"), kMode, kPipe, id);
}

/// On 910B it is always the scalar unit that waits.
template <uint8_t kMode = 0, pipe_t kPipe = PIPE_S>
void CrossCoreWaitFlag(int32_t id, TILEWRIGHT_HERE) {
  tw_sim::wait_cross_core_flag(here("CrossCoreWaitFlag"), kPipe, id);
}

inline MutexID AllocMutexID(TILEWRIGHT_HERE) {
  return static_cast<MutexID>(tw_sim::allocate_mutex(here("AllocMutexID")));
}
inline void ReleaseMutexID(MutexID id, TILEWRIGHT_HERE) { tw_sim::release_mutex(here("ReleaseMutexID"), id); }

struct Mutex {
  template <pipe_t kPipe>
  static void Lock(MutexID id, TILEWRIGHT_HERE) {
    tw_sim::lock_mutex(here("Mutex::Lock"), kPipe, id);
  }

  template <pipe_t kPipe>
  static void Unlock(MutexID id, TILEWRIGHT_HERE) {
    tw_sim::unlock_mutex(here("Mutex::Unlock"), kPipe, id);
  }
};

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC

// The older spellings.
inline void set_flag(pipe_t from, pipe_t to, int id, TILEWRIGHT_HERE) {
  tilewright::sim::set_flag(here("set_flag"), {from, to}, id);
}
inline void wait_flag(pipe_t from, pipe_t to, int id, TILEWRIGHT_HERE) {
  tilewright::sim::wait_flag(here("wait_flag"), {from, to}, id);
}
inline void pipe_barrier(pipe_t pipe, TILEWRIGHT_HERE) {
  tilewright::sim::pipe_barrier(here("pipe_barrier"), pipe);
}
