#pragma once

#include "backends/cpu/fft/butterflies.h"
#include "backends/cpu/fft/edge_kernels.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// One butterfly of a transform's last pass, whose results go to out(k, value). Only the first place's is not
/// `twiddled`.
template <class T, int radix>
TILEWRIGHT_INLINE void last_butterfly(const EdgePass& pass, const std::byte* points, int64_t place, auto twiddled,
                                      auto out) {
  butterfly<T, radix>(
      [&](int j) TILEWRIGHT_INLINE_LAMBDA {
        const Complex<T> value = Complex<T>::load(points + j * pass.stride);
        if (!twiddled || j == 0) return value;
        return value * Complex<T>::entry(pass.twiddles + (place - 1) * (radix - 1) * 2 * kSize<T>, j - 1);
      },
      out);
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
