// Each lane of a sum gains the dot product of that lane's small numbers in two vectors. Instructions beyond the
// instruction set are spelt in assembly, so that no file needs flags of its own: a caller must know that they
// exist.
#pragma once

#include "backends/cpu/simd/simd.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

using Ints = Vec<std::int32_t>;

TILEWRIGHT_INLINE Ints dot_i16_pairs(Ints sum, Ints a, Ints b) {
#if HWY_ARCH_ARM
  const int16x8_t left = vreinterpretq_s16_s32(a.raw);
  const int16x8_t right = vreinterpretq_s16_s32(b.raw);
  return sum + Ints{vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right))};
#else
// The sum stays in its register. The compiler would move it to the product's, and run out of them.
#if HWY_TARGET <= HWY_AVX3
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(_mm512_madd_epi16(a.raw, b.raw)));
#elif HWY_TARGET == HWY_AVX2
  asm("vpaddd %1, %0, %0" : "+x"(sum.raw) : "x"(_mm256_madd_epi16(a.raw, b.raw)));
#else
  asm("paddd %1, %0" : "+x"(sum.raw) : "x"(_mm_madd_epi16(a.raw, b.raw)));
#endif
  return sum;
#endif
}

/// Extensions::avx_vnni, avx512_vnni or neon_dot. On x86, `a` is unsigned.
TILEWRIGHT_INLINE Ints dot_i8_quads(Ints sum, [[maybe_unused]] Ints a, [[maybe_unused]] Ints b) {
#if HWY_ARCH_ARM
  asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#elif HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
  return sum;
}

/// Extensions::avx512_bf16. It takes subnormal numbers for 0.
TILEWRIGHT_INLINE Vec<float> dot_bf16_pairs(Vec<float> sum, [[maybe_unused]] Vec<float> a,
                                            [[maybe_unused]] Vec<float> b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
  return sum;
}

/// With that instruction's roundings: the upper halves' product is added first.
TILEWRIGHT_INLINE Vec<float> dot_widened_bf16_pairs(Vec<float> sum, Vec<float> a, Vec<float> b) {
  const auto upper = [](Vec<float> pair)
                         TILEWRIGHT_INLINE_LAMBDA { return pair & bits_as<float>(splat(0xFFFF0000U)); };
  const auto lower = [](Vec<float> pair) TILEWRIGHT_INLINE_LAMBDA {
    return bits_as<float>(hn::ShiftLeft<16>(bits_as<std::uint32_t>(pair)));
  };
  return hn::MulAdd(lower(a), lower(b), hn::MulAdd(upper(a), upper(b), sum));
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
