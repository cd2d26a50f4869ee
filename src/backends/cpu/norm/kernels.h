// The norms on the line engine. A line is either one channel of one image, with its weight among its factors, or a
// whole group, with a weight for each cell.
#pragma once

#include <optional>

#include "backends/cpu/lines/tile.h"
#include "tilewright/activation.h"

namespace tilewright::cpu {

enum class LinesAre : bool { channels, groups };

/// The arrays of the forward direction. A group is seen as d = x * scale - shift, with a scale that keeps d^2 in
/// range, and a shift so near the mean that the variance does not cancel.
struct Forward {
  static constexpr std::size_t kScale = 0;
  static constexpr std::size_t kShift = 1;
  // The sums of d and d^2 make way for the terms of y = d * gain + offset.
  static constexpr std::size_t kSum = 2;
  static constexpr std::size_t kSquares = 3;
  static constexpr std::size_t kGain = 2;
  static constexpr std::size_t kOffset = 3;
  static constexpr std::size_t kFactors = 4;
  // Of a group.
  static constexpr std::size_t kMean = 4;
  static constexpr std::size_t kRstd = 5;
  // Of a channel.
  static constexpr std::size_t kWeight = 4;
  static constexpr std::size_t kBias = 5;
  static constexpr std::size_t kArrays = 6;
  // Given statistics, until the factors are made of them.
  static constexpr std::size_t kGivenMean = 1;
  static constexpr std::size_t kGivenVariance = 2;

  /// One change of scale, and three shifts: near the mean, to the nearest number, and one to spare.
  static constexpr int kMostRefinements = 4;
};

/// The arrays of the gradient. The normalised x is (x / 2 - mean / 2) * 2 rstd, which cannot overflow, and
/// dx = (grad * weight - normalised * slope - offset) * rstd.
struct Backward {
  static constexpr std::size_t kHalfMean = 0;
  static constexpr std::size_t kTwiceRstd = 1;
  static constexpr std::size_t kRstd = 2;
  // A group's means of weight * grad * normalised and of weight * grad.
  static constexpr std::size_t kSlope = 3;
  static constexpr std::size_t kOffset = 4;
  // Of a channel.
  static constexpr std::size_t kWeight = 5;
  static constexpr std::size_t kBias = 6;
  static constexpr std::size_t kArrays = 7;
};

/// Kernels on the arrays of a batch of groups.
struct StatisticsKernels {
  /// Improves the scale and the shift of any group whose sums show that they need it, and says whether one did.
  bool (*refine)(Arrays groups, int64_t count, int64_t size, double eps);
  /// From the sums to the gain, the offset, the mean and rstd.
  void (*conclude)(Arrays groups, int64_t count, int64_t size, double eps);
  /// Takes the weight and the bias into the gain and the offset, and leaves 1 and 0 in their place. It spares a
  /// channel whose gain or offset would leave the type's range, and says whether there is one.
  bool (*apply_weights)(Arrays channels, int64_t count);
  /// From the given statistics, the weight and the bias to the factors. It spares channels as apply_weights does.
  bool (*apply_given)(Arrays channels, int64_t count, double eps);
  /// From Forward's measured mean and rstd, and the given rstd in Backward::kRstd, to the two that the gradient
  /// starts from. RoundedStatistics has the rule.
  void (*adopt)(Arrays groups, int64_t count, double relative, double absolute);
  /// From the mean and rstd, which are in the arrays kHalfMean and kRstd, to what normalises x.
  void (*start_gradient)(Arrays groups, int64_t count);
  /// From each channel's sums to its shares of the slope and the offset. Unlike the sums, those can be added up
  /// without overflowing.
  void (*share_sums)(Arrays channels, int64_t count, int64_t size);
  /// Repeats each of `count` entries `times` times.
  void (*spread)(const std::byte* from, std::byte* to, int64_t count, int64_t times);
  /// The reverse: adds up each `times` entries.
  void (*add_up)(const std::byte* from, std::byte* to, int64_t count, int64_t times);
};

/// The constant is the activation's slope.
struct GroupKernels {
  Reducer sums;
  Mapper results = nullptr;
};

/// Whether any group needs a scale or a shift, or any channel its weight apart from its gain. Those that do not get
/// the same bits either way.
enum class Centred : bool { no, yes };

/// Whether a mapper applies the activation in its registers. Any other is left to an epilogue, as each of these
/// takes a set of mappers of its own.
constexpr bool is_in_registers(Activation::Kind kind, DType dtype) {
  using enum Activation::Kind;
  return kind == none || kind == relu || kind == silu || (kind == leaky_relu && dtype == DType::f32);
}

struct NormKernels {
  Reducer (*sums)(DType, LinesAs, Centred);
  /// The constant is the activation's slope. Without an activation, not even `none`, the results have the type of
  /// the sums, for an epilogue.
  Mapper (*results)(DType, std::optional<Activation::Kind>, LinesAre, LinesAs, Centred);
  StatisticsKernels (*statistics)(DType sums);

  template <InstructionSet>
  static const NormKernels& compiled();
};

/// Lines are groups, and the constant is eps. If there are arrays per line, each group's mean and rstd go there.
struct FusedNormKernels {
  /// RMS norm takes no mean.
  Mapper (*find)(DType, LinesAs, bool takes_mean);

  template <InstructionSet>
  static const FusedNormKernels& compiled();
};

/// If lines are groups, the totals are the slope and the offset, and the plain terms are added to the cells' sums.
struct GroupNormGradKernels {
  GroupKernels (*find)(DType, Activation::Kind, LinesAre, LinesAs);

  template <InstructionSet>
  static const GroupNormGradKernels& compiled();
};

}  // namespace tilewright::cpu
