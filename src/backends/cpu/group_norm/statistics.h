// The StatisticsKernels. They take a vector of groups at a time, so that tiny groups cost little.
#pragma once

#include "backends/cpu/group_norm/kernels.h"
#include "backends/cpu/lines/entries.h"
#include "backends/cpu/simd/math.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class T>
class GroupStatistics {
 public:
  static constexpr StatisticsKernels table() {
    return {refine, conclude, apply_weights, start_gradient, conclude_gradient, weigh_gradient, spread, add_up};
  }

 private:
  using V = Vec<T>;
  static constexpr bool kSingle = std::is_same_v<T, float>;

  // Scaled down, even 2^28 squares of the largest number have a finite sum, and squares that overflowed stay
  // normal.
  static constexpr auto kDown = static_cast<T>(kSingle ? 0x1p-80 : 0x1p-600);
  // Scaled up, the square of the smallest number is normal.
  static constexpr auto kUp = static_cast<T>(kSingle ? 0x1p90 : 0x1p600);
  // Below this mean square, what has underflowed could matter.
  static constexpr auto kTiny = static_cast<T>(kSingle ? 0x1p-100 : 0x1p-900);

  struct Moments {
    V mean;
    V mean_square;
    V variance;
  };

  static TILEWRIGHT_INLINE Moments moments(Entries<T> at, int64_t size) {
    const V mean = at.get(Forward::kSum) / splat(static_cast<T>(size));
    const V mean_square = at.get(Forward::kSquares) / splat(static_cast<T>(size));
    return {mean, mean_square, hn::NegMulAdd(mean, mean, mean_square)};
  }

  static bool refine(Arrays groups, int64_t count, int64_t size, double eps) {
    return any_entry<T>(groups, count, [&](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      const auto [mean, mean_square, variance] = moments(at, size);
      const V one = splat<T>(1);
      const V scale = at.get(Forward::kScale);
      const V shift = at.get(Forward::kShift);
      const auto down = hn::And(scale == one, mean_square == splat(kInfinity<T>));
      const auto up = hn::And(hn::And(scale == one, hn::Abs(shift) < one),
                              mean_square + splat(static_cast<T>(eps)) < splat(kTiny));
      const auto rescale = hn::Or(down, up);
      // Within two deviations of the mean, the variance has at most five times the relative error of the sums.
      const auto off_centre =
          hn::AndNot(hn::Or(rescale, shift + mean == shift), mean * mean > splat<T>(4) * variance);
      const V factor = hn::IfThenElse(down, splat(kDown), hn::IfThenElse(up, splat(kUp), one));
      at.set(Forward::kScale, scale * factor);
      at.set(Forward::kShift, hn::IfThenElse(off_centre, shift + mean, shift * factor));
      return hn::Or(rescale, off_centre);
    });
  }

  static void conclude(Arrays groups, int64_t count, int64_t size, double eps) {
    const auto scaled_eps = [&](T scale) { return splat(static_cast<T>(eps * scale * scale)); };
    for_each_entry<T>(groups, count, [&](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      const V one = splat<T>(1);
      const Moments found = moments(at, size);
      const V variance = max_or_second(splat<T>(0), found.variance);
      const V mean = (at.get(Forward::kShift) + found.mean) / at.get(Forward::kScale);
      // A constant group has only eps left, which scaling down would lose.
      const auto unscale = hn::And(at.get(Forward::kScale) < one, variance == splat<T>(0));
      const V scale = hn::IfThenElse(unscale, one, at.get(Forward::kScale));
      const V added = hn::IfThenElse(scale < one, scaled_eps(kDown),
                                     hn::IfThenElse(scale > one, scaled_eps(kUp), scaled_eps(1)));
      const V gain = one / hn::Sqrt(variance + added);
      at.set(Forward::kScale, scale);
      at.set(Forward::kShift, hn::IfThenElse(unscale, mean, at.get(Forward::kShift)));
      at.set(Forward::kGain, gain);
      at.set(Forward::kOffset, hn::Neg(found.mean * gain));
      at.set(Forward::kMean, mean);
      at.set(Forward::kRstd, gain * scale);
    });
  }

  static void apply_weights(Arrays channels, int64_t count) {
    for_each_entry<T>(channels, count, [](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      const V weight = at.get(Forward::kWeight);
      at.set(Forward::kGain, at.get(Forward::kGain) * weight);
      at.set(Forward::kOffset, hn::MulAdd(at.get(Forward::kOffset), weight, at.get(Forward::kBias)));
    });
  }

  static void start_gradient(Arrays groups, int64_t count) {
    for_each_entry<T>(groups, count, [](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      at.set(Backward::kHalfMean, at.get(Backward::kHalfMean) * splat<T>(0.5));
      at.set(Backward::kTwiceRstd, at.get(Backward::kGain) * splat<T>(2));
    });
  }

  static void conclude_gradient(Arrays groups, int64_t count, int64_t size) {
    const V per_element = splat(static_cast<T>(-1 / static_cast<double>(size)));
    for_each_entry<T>(groups, count, [&](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      for (const std::size_t array : {Backward::kSlope, Backward::kOffset})
        at.set(array, at.get(array) * per_element * at.get(Backward::kGain));
    });
  }

  static void weigh_gradient(Arrays channels, int64_t count) {
    for_each_entry<T>(channels, count, [](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      at.set(Backward::kGain, at.get(Backward::kTwiceRstd) * splat<T>(0.5) * at.get(Backward::kWeight));
    });
  }

  static void spread(const std::byte* from, std::byte* to, int64_t count, int64_t times) {
    if (times == 1) return copy_bytes(from, to, count * kSize<T>);
    auto* next = reinterpret_cast<T*>(to);
    for (int64_t entry = 0; entry < count; ++entry, next += times) {
      const V value = splat(reinterpret_cast<const T*>(from)[entry]);
      store(value, next);
      for (int64_t i = kLanes<T>; i < times; i += kLanes<T>) store(value, next + i);
    }
  }

  static void add_up(const std::byte* from, const std::byte* weights, std::byte* to, int64_t count, int64_t times) {
    const auto term = [&](int64_t index) TILEWRIGHT_INLINE_LAMBDA {
      const V value = load(reinterpret_cast<const T*>(from) + index);
      return weights != nullptr ? value * load(reinterpret_cast<const T*>(weights) + index) : value;
    };
    auto* const sums = reinterpret_cast<T*>(to);
    if (times == 1) {
      for (int64_t i = 0; i < count; i += kLanes<T>) store(term(i), sums + i);
      return;
    }
    for (int64_t entry = 0; entry < count; ++entry) {
      sums[entry] = hn::GetLane(sum_of_vectors<T, LaneOrder::natural>(
          times, [&](int, int64_t index, auto) TILEWRIGHT_INLINE_LAMBDA { return term(entry * times + index); }));
    }
  }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
