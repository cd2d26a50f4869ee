// Streaming stores write whole cache lines straight to memory, without first reading them.
#pragma once

#include "core/integers.h"
#include "tilewright/target.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif
#include <cstdlib>

namespace tilewright::cpu {

inline int64_t knob(const char* name, int64_t otherwise) {
  const char* v = getenv(name);
  return v ? atoll(v) : otherwise;
}

/// The line that streaming stores fill, on every CPU that has them.
inline constexpr int64_t kLineBytes = 64;

/// Whether an operator that touches this many bytes should stream its output. While they fit the last cache, plain
/// stores are faster and leave the result there for the next operator.
inline bool should_stream(const Target& target, int64_t touched_bytes) {
  // Arm cores notice by themselves when whole lines are being written.
  return target.isa != InstructionSet::neon && touched_bytes > target.l3_bytes * knob("K_STREAM", 60) / 100;
}

/// Streaming stores are weakly ordered: a thread calls this before it tells another that they are done.
inline void finish_streaming() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

}  // namespace tilewright::cpu
