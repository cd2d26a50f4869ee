#pragma once

#include "backends/cpu/quantize/kernels.h"
#include "backends/cpu/simd/loops.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Calls body(sums, out, extent, entries) for each vector of the rows, where entries(array) gives the lanes'
/// entries of an array with one per channel. T is a float as wide as the sums.
template <class T, class Stored, class Body>
TILEWRIGHT_INLINE void for_each_finished(const FinishedRows& rows, Body body) {
  for (int64_t row = 0; row < rows.rows; ++row) {
    const T* const sums = reinterpret_cast<const T*>(rows.sums + row * rows.sum_pitch);
    Stored* const out = reinterpret_cast<Stored*>(rows.out + row * rows.out_pitch);
    const int64_t channel = rows.first_channel + row * rows.channels_per_row;
    for_each_vector<T>(rows.count, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      body(load(sums + i, extent), out + i, extent, [&](const void* array) TILEWRIGHT_INLINE_LAMBDA {
        const T* const entry = static_cast<const T*>(array) + channel;
        return rows.channels_along_rows ? load(entry + i, extent) : splat_from<T>(entry);
      });
    });
  }
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
