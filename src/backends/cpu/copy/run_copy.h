// The copy of one run of bytes, for any kernel to inline.
#pragma once

#include "backends/cpu/simd/bytes.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

TILEWRIGHT_INLINE void copy_run(const std::byte* from, std::byte* to, int64_t bytes, bool stream = false) {
  if (stream) return copy_by_lines<true>(from, to, bytes);
  // Aligning the stores costs a few more of them, which only a long run earns back.
  bytes >= 8 * kLineBytes ? copy_by_lines<false>(from, to, bytes) : copy_bytes(from, to, bytes);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
