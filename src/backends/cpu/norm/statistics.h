// The StatisticsKernels. They take a vector of groups at a time, so that tiny groups cost little.
#pragma once

#include "backends/cpu/lines/combine.h"
#include "backends/cpu/lines/entries.h"
#include "backends/cpu/norm/kernels.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

template <class T>
class GroupStatistics {
 public:
  static constexpr StatisticsKernels table() {
    return {refine, conclude, apply_weights, apply_given, adopt, start_gradient, share_sums, spread, add_up};
  }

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
      // Squares that may have underflowed cannot show that, and a constant group must still come out as zeros.
      const auto far = hn::Or(mean * mean > splat<T>(4) * variance, mean_square < splat(kTiny));
      const auto off_centre = hn::AndNot(hn::Or(rescale, shift + mean == shift), far);
      const V factor = hn::IfThenElse(down, splat(kDown), hn::IfThenElse(up, splat(kUp), one));
      at.set(Forward::kScale, scale * factor);
      at.set(Forward::kShift, hn::IfThenElse(off_centre, shift + mean, shift * factor));
      return hn::Or(rescale, off_centre);
    });
  }

  /// 1 / sqrt(variance + root^2), even if that sum or the root is out of range. root_times(factor) is the root
  /// times a power of two.
  static TILEWRIGHT_INLINE V inverse_deviation(V variance, auto root_times) {
    const V sum = hn::MulAdd(root_times(1), root_times(1), variance);
    const auto down = sum == splat(kInfinity<T>);
    const auto up = sum < splat(kTiny);
    const V scale = hn::IfThenElse(down, splat(kDown), hn::IfThenElse(up, splat(kUp), splat<T>(1)));
    const V root = hn::IfThenElse(down, root_times(kDown), root_times(1) * scale);
    return scale / hn::Sqrt(hn::MulAdd(root, root, variance * scale * scale));
  }

  static void conclude(Arrays groups, int64_t count, int64_t size, double eps) {
    const double root_of_eps = hn::GetLane(hn::Sqrt(splat(eps)));
    // However small a positive eps is, a constant group gives its bias.
    const V most_gain = splat(eps > 0 ? std::numeric_limits<T>::max() : kInfinity<T>);
    for_each_entry<T>(groups, count, [&](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      const V one = splat<T>(1);
      const Moments found = moments(at, size);
      const V variance = max_or_second(splat<T>(0), found.variance);
      const V mean = (at.get(Forward::kShift) + found.mean) / at.get(Forward::kScale);
      // A constant group has only eps left, which scaling down would lose.
      const auto unscale = hn::And(at.get(Forward::kScale) < one, variance == splat<T>(0));
      const V scale = hn::IfThenElse(unscale, one, at.get(Forward::kScale));
      const V inverse = inverse_deviation(variance, [&](T factor) TILEWRIGHT_INLINE_LAMBDA {
        const auto root = [&](T own) TILEWRIGHT_INLINE_LAMBDA {
          return splat(static_cast<T>(root_of_eps * own * factor));
        };
        return hn::IfThenElse(scale < one, root(kDown), hn::IfThenElse(scale > one, root(kUp), root(1)));
      });
      const V gain = hn::IfThenElse(inverse > most_gain, most_gain, inverse);
      at.set(Forward::kScale, scale);
      at.set(Forward::kShift, hn::IfThenElse(unscale, mean, at.get(Forward::kShift)));
      at.set(Forward::kGain, gain);
      at.set(Forward::kOffset, hn::Neg(found.mean * gain));
      at.set(Forward::kMean, mean);
      at.set(Forward::kRstd, inverse * scale);
    });
  }

  /// Whether a gain and an offset that have taken in the weight have left the type's range.
  static TILEWRIGHT_INLINE auto out_of_range(V gain, V offset, V weight) {
    const auto overflows = hn::Or(hn::Abs(gain) == splat(kInfinity<T>), hn::Abs(offset) == splat(kInfinity<T>));
    return hn::Or(overflows,
                  hn::AndNot(weight == splat<T>(0), hn::Abs(gain) < splat(std::numeric_limits<T>::min())));
  }

  static bool apply_weights(Arrays channels, int64_t count) {
    return any_entry<T>(channels, count, [](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      const V weight = at.get(Forward::kWeight);
      const V gain = at.get(Forward::kGain) * weight;
      const V offset = hn::MulAdd(at.get(Forward::kOffset), weight, at.get(Forward::kBias));
      const auto apart = out_of_range(gain, offset, weight);
      const auto fold = [&](std::size_t array, V folded) TILEWRIGHT_INLINE_LAMBDA {
        at.set(array, hn::IfThenElse(apart, at.get(array), folded));
      };
      fold(Forward::kGain, gain);
      fold(Forward::kOffset, offset);
      fold(Forward::kWeight, splat<T>(1));
      // Adding a positive zero would change a negative one.
      fold(Forward::kBias, splat<T>(-0.0));
      return apart;
    });
  }

  static bool apply_given(Arrays channels, int64_t count, double eps) {
    const double root_of_eps = hn::GetLane(hn::Sqrt(splat(eps)));
    return any_entry<T>(channels, count, [&](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      const V mean = at.get(Forward::kGivenMean);
      const V weight = at.get(Forward::kWeight);
      const V bias = at.get(Forward::kBias);
      const V rstd = inverse_deviation(at.get(Forward::kGivenVariance), [&](T factor) TILEWRIGHT_INLINE_LAMBDA {
        return splat(static_cast<T>(root_of_eps * factor));
      });
      const V gain = rstd * weight;
      const V offset = hn::NegMulAdd(mean, gain, bias);
      // A spared channel is seen as x / 2 - mean / 2, which cannot overflow, if a small rstd may bring that back.
      const auto apart = out_of_range(gain, offset, weight);
      const V scale = hn::IfThenElse(hn::And(apart, rstd < splat<T>(1)), splat<T>(0.5), splat<T>(1));
      at.set(Forward::kScale, scale);
      at.set(Forward::kShift, hn::IfThenElseZero(apart, mean * scale));
      at.set(Forward::kGain, hn::IfThenElse(apart, hn::IfThenElse(scale < splat<T>(1), rstd + rstd, rstd), gain));
      at.set(Forward::kOffset, hn::IfThenZeroElse(apart, offset));
      at.set(Forward::kWeight, hn::IfThenElse(apart, weight, splat<T>(1)));
      at.set(Forward::kBias, hn::IfThenElse(apart, bias, splat<T>(-0.0)));
      return apart;
    });
  }

  static void adopt(Arrays groups, int64_t count, double relative, double absolute) {
    for_each_entry<T>(groups, count, [&](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      const V measured = at.get(Forward::kRstd);
      const V given = at.get(Backward::kRstd);
      const V explained = hn::MulAdd(measured, splat(static_cast<T>(relative)), splat(static_cast<T>(absolute)));
      at.set(Backward::kHalfMean, at.get(Forward::kMean));
      at.set(Backward::kRstd, hn::IfThenElse(hn::Abs(measured - given) <= explained, measured, given));
    });
  }

  static void start_gradient(Arrays groups, int64_t count) {
    for_each_entry<T>(groups, count, [](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      at.set(Backward::kHalfMean, at.get(Backward::kHalfMean) * splat<T>(0.5));
      at.set(Backward::kTwiceRstd, at.get(Backward::kRstd) * splat<T>(2));
    });
  }

  static void share_sums(Arrays channels, int64_t count, int64_t size) {
    const V per_element = splat(static_cast<T>(1 / static_cast<double>(size)));
    for_each_entry<T>(channels, count, [&](Entries<T> at) TILEWRIGHT_INLINE_LAMBDA {
      for (const std::size_t array : {Backward::kSlope, Backward::kOffset})
        at.set(array, at.get(array) * per_element * at.get(Backward::kWeight));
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

  static void add_up(const std::byte* from, std::byte* to, int64_t count, int64_t times) {
    if (times == 1) return copy_bytes(from, to, count * kSize<T>);
    const auto* const terms = reinterpret_cast<const T*>(from);
    auto* const sums = reinterpret_cast<T*>(to);
    for (int64_t entry = 0; entry < count; ++entry) {
      const auto add = [&](auto& sum, int, int64_t index, auto)
                           TILEWRIGHT_INLINE_LAMBDA { sum[0] = sum[0] + load(terms + entry * times + index); };
      sums[entry] = hn::GetLane(sums_along<T, LaneOrder::natural, 1>(times, add)[0]);
    }
  }
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
