// What the sliding kernels do with a row of accumulators: slide some taps along it, and finish it.
#pragma once

#include <array>

#include "backends/cpu/conv/sliding/destination.h"
#include "backends/cpu/gemm/vectors.h"
#include "backends/cpu/simd/activations.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

inline constexpr int kRegisters = MicroKernels::has_32_registers(kIsa) ? 32 : 16;

/// How many accumulators a kernel slides its taps along. Images often measure a multiple of 14. With 7 alone, Zen 5
/// loses a quarter of its speed to the latency of the multiply-adds.
inline constexpr int kRowAccumulators = kRegisters == 32 ? 14 : 8;

template <std::size_t count>
using Floats = std::array<Vec<float>, count>;

TILEWRIGHT_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/// Makes the compiler read a block's fields where they are used. GCC would otherwise read them early, run short of
/// integer registers, and keep addresses in vector registers. Moving them back waits behind the multiply-adds.
TILEWRIGHT_INLINE void forget_memory() { asm volatile("" ::: "memory"); }

/// Calls body(i) for each constant i below count, until it gives false.
template <int count, class Body>
TILEWRIGHT_INLINE void unrolled_while(Body body) {
  [&]<int... i>(std::integer_sequence<int, i...>) TILEWRIGHT_INLINE_LAMBDA {
    static_cast<void>((body(std::integral_constant<int, i>()) && ...));
  }(std::make_integer_sequence<int, count>());
}

template <std::size_t count, class Function>
TILEWRIGHT_INLINE void map_each(Floats<count>& acc, Function function) {
  unrolled<count>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { acc[i] = function(acc[i]); });
}

template <std::size_t count>
TILEWRIGHT_INLINE void clear(Floats<count>& acc) {
  unrolled<count>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { acc[i] = splat(0.0F); });
}

/// Calls visit(index, address) for each of `count` cells that has its bit in the mask. The branches that skip the
/// padding repeat from one row of the filter to the next, and so are predicted well.
template <int count, class Visit>
TILEWRIGHT_INLINE void for_each_cell(const std::byte* cell, int64_t step, std::uint64_t mask, Visit visit) {
  unrolled_while<count>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
    if ((mask & std::uint64_t{1} << i) != 0) [[likely]] {
      visit(i, cell);
    } else if (mask >> i == 0) {
      return false;
    }
    cell = unoptimised(cell + step);
    return true;
  });
}

/// Adds the cell with that index to the accumulator of every window that holds it.
template <int index, int stride, std::size_t count, std::size_t taps>
TILEWRIGHT_INLINE void add_to_windows(Floats<count>& acc, Vec<float> cell, const Floats<taps>& weights) {
  cell = pinned(cell);
  unrolled<taps>([&](auto tap) TILEWRIGHT_INLINE_LAMBDA {
    constexpr int kStart = index - tap;
    if constexpr (kStart >= 0 && kStart % stride == 0 && kStart / stride < static_cast<int>(count))
      acc[kStart / stride] = pinned(hn::MulAdd(cell, weights[tap], acc[kStart / stride]));
  });
}

/// Applies the epilogue, after the bias, and stores the first `count` accumulators `step` bytes apart. They go
/// `offset` bytes from the destination's start. access(T{}) gives the loads and stores for elements of type T.
template <class Stored, std::size_t most, class Access>
TILEWRIGHT_INLINE void finish(Floats<most>& acc, const Destination& to, int64_t offset, int64_t step, int64_t count,
                              Access access) {
  const auto for_each_result = [&](auto* address, auto visit) TILEWRIGHT_INLINE_LAMBDA {
    unrolled_while<most>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      visit(acc[i], address);
      address = unoptimised(address + step);
      return __builtin_expect(i + 1 < count, 1) != 0;
    });
  };
  const MicroEpilogue& epilogue = to.epilogue;
  if constexpr (std::is_same_v<Stored, float>) {
    if (epilogue.residual != nullptr) [[unlikely]] {
      for_each_result(epilogue.residual + offset, [&](Vec<float>& x, const std::byte* at)
                                                      TILEWRIGHT_INLINE_LAMBDA { x += access(float{}).load(at); });
    }
  }
  using Function = SimpleEpilogue::Function;
  const SimpleEpilogue& activation = epilogue.activation;
  if (activation.function == Function::relu) {
    map_each(acc, [](Vec<float> x) TILEWRIGHT_INLINE_LAMBDA { return math::relu(x); });
  } else if (activation.function == Function::clamp) {
    const Vec<float> low = splat(static_cast<float>(activation.low));
    const Vec<float> high = splat(static_cast<float>(activation.high));
    map_each(acc, [&](Vec<float> x) TILEWRIGHT_INLINE_LAMBDA { return math::clamp(x, low, high); });
  } else if (activation.function == Function::leaky_relu) {
    const Vec<float> slope = splat(static_cast<float>(activation.slope));
    map_each(acc, [&](Vec<float> x) TILEWRIGHT_INLINE_LAMBDA { return math::leaky_relu(x, slope); });
  }
  const auto store_as = [&](auto type) TILEWRIGHT_INLINE_LAMBDA {
    const auto lanes = access(type);
    for_each_result(to.out + offset,
                    [&](Vec<float> x, std::byte* at) TILEWRIGHT_INLINE_LAMBDA { lanes.store(x, at); });
  };
  if constexpr (!std::is_same_v<Stored, float>) {
    if (to.element_bytes == kSize<Stored>) return store_as(Stored{});
  }
  store_as(float{});
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
