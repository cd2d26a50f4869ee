#pragma once

#include "backends/cpu/lines/tile.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// What is combined along a line. A power's exponent is the constant.
enum class Term : std::uint8_t {
  value,
  shrunk_value,  ///< Times a power of two so small that no tensor's sum overflows.
  magnitude,
  square,
  cube,
  nonzero,
  largest,
  smallest,
  maximum,  ///< These two are of the values, and the two before them of the magnitudes.
  minimum,
  simple_power,         ///< For a small multiple of 1/2.
  scaled_simple_power,  ///< The same, of |x| over the line's factor.
  power,                ///< Of |x| over the line's factor.
  tie,                  ///< 1 where |x| equals the line's factor.
};

/// A norm's derivative. The line's factors are the norm and its gradient, and the constant is p.
enum class Derivative : std::uint8_t {
  zero,
  sign,
  ratio,
  simple_power,  ///< For p - 1 a small, positive multiple of 1/2.
  power,
  tie,  ///< A third factor counts the ties.
};

/// Products of this many factors are still cheaper and more accurate than a logarithm.
constexpr bool is_simple_exponent(double exponent) {
  return exponent > -8 && exponent < 8 && 2 * exponent == static_cast<int>(2 * exponent);
}

/// From sums of powers to norms. A sum is doubtful if it is infinite, or below `least`.
struct RootKernels {
  // The arrays, in their order.
  static constexpr std::size_t kSums = 0;
  static constexpr std::size_t kExtremes = 1;
  static constexpr std::size_t kScaledSums = 2;  ///< Of powers of |x| over the line's extreme.
  static constexpr std::size_t kArrays = 3;

  bool (*any_doubtful)(Arrays, int64_t count, double least);
  /// Whether a doubtful sum has an extreme to scale by. Otherwise the extreme is the norm.
  bool (*any_to_scale)(Arrays, int64_t count, double least);
  /// Replaces each doubtful sum by its scaled one, and each other sum's extreme by 1.
  void (*choose)(Arrays, int64_t count, double least);
  /// Replaces the sums by max(floor, sum^(1/p)), times the extreme if `scaled`.
  void (*root)(Arrays, int64_t count, double p, bool scaled, double floor);
  /// With a norm's gradient in kSums, replaces the scaled sum by grad * sum^(1/p - 1), the gradient of the extreme.
  void (*weigh)(Arrays, int64_t count, double p);

  // For plain sums, whose scaled ones are of Term::shrunk_value.
  bool (*any_not_finite)(Arrays, int64_t count);
  /// Divides the sums, to make means of them.
  void (*divide)(Arrays, int64_t count, int64_t divisor);
  /// Replaces each sum that is not finite by its scaled one, divided and scaled back.
  void (*restore)(Arrays, int64_t count, int64_t divisor);
};

struct ReduceKernels {
  Reducer (*reducer)(Term, DType, LinesAs);
  RootKernels (*roots)(DType sums);

  template <InstructionSet>
  static const ReduceKernels& compiled();
};

struct NormGradKernels {
  Mapper (*mapper)(Derivative, DType, LinesAs);

  template <InstructionSet>
  static const NormGradKernels& compiled();
};

}  // namespace tilewright::cpu
