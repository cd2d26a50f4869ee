// Streaming stores write whole cache lines straight to memory, without first reading them.
#pragma once

#include "core/integers.h"
#include "tilewright/target.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tilewright::cpu {

/// The line that streaming stores fill, on every CPU that has them.
inline constexpr int64_t kLineBytes = 64;

inline int64_t bytes_to_line_start(const void* address) {
  return static_cast<int64_t>(-reinterpret_cast<std::uintptr_t>(address) % kLineBytes);
}

/// Input that will be needed soon, for a loop to fetch a little at a time. Any address is allowed.
struct Prefetch {
  const void* base = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;
};

/// The first byte of a buffer that is still to be streamed, and where it goes. Both lie alike in their lines.
struct Unwritten {
  std::byte* buffer;
  std::byte* out;
};

/// Whether an operator that touches this many bytes should stream its output. While they fit the last cache
/// with room to spare, plain stores are faster and leave the result there for the next operator.
inline bool should_stream(const Target& target, int64_t touched_bytes) {
  // Arm cores notice by themselves when whole lines are being written.
  return target.isa != InstructionSet::neon && touched_bytes > target.l3_bytes / 8 * 7;
}

/// Streaming stores are weakly ordered: a thread calls this before it tells another that they are done.
inline void finish_streaming() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

}  // namespace tilewright::cpu
