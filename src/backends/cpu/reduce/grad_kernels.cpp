#include "backends/cpu/lines/map_loops.h"
#include "backends/cpu/reduce/kernels.h"
#include "backends/cpu/simd/power.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class Stored, Derivative derivative>
struct Gradient : LineFormula<Stored> {
  using T = Wide<Stored>;
  using V = Vec<T>;
  static constexpr std::size_t kFactors = derivative == Derivative::tie ? 3 : 2;

  static constexpr bool kLight = derivative == Derivative::ratio || derivative == Derivative::sign;

  std::conditional_t<derivative == Derivative::power, Power<T>, SimplePower<T>> power;

  TILEWRIGHT_INLINE explicit Gradient(const LineTile& tile)
      : power(derivative == Derivative::power || derivative == Derivative::simple_power
                  ? tile.factors.constant - 1.0L
                  : 0) {}

  TILEWRIGHT_INLINE V map(const auto& cells) const {
    if constexpr (derivative == Derivative::zero) {
      return splat<T>(0);
    } else if constexpr (derivative == Derivative::power) {
      // The power alone could overflow where its product with the gradient does not.
      const V zero = splat<T>(0);
      const V x = cells.x();
      const V norm = hn::Abs(cells.factor(0));
      const V grad = hn::Xor(cells.factor(1), hn::And(x, splat<T>(-0.0)));
      const V dx = hn::IfThenElse(hn::Or(x == zero, norm == zero), zero * grad, power(hn::Abs(x), norm, grad));
      return hn::IfThenElse(either_is_nan(x, norm), splat(kNan<T>), dx);
    } else {
      return by_element(cells.x(), hn::Abs(cells.factor(0)), cells) * cells.factor(1);
    }
  }

  TILEWRIGHT_INLINE V by_element(V x, V norm, const auto& cells) const {
    const V zero = splat<T>(0);
    const V magnitude = hn::Abs(x);
    // Zero stays zero, and NaN stays NaN. The sign comes last: Clang miscompiles a masked vpternlog.
    const auto with_sign = [&](V size) {
      return hn::CopySignToAbs(hn::IfThenElse(magnitude > zero, size, magnitude), x);
    };
    if constexpr (derivative == Derivative::sign) {
      return with_sign(splat<T>(1));
    } else if constexpr (derivative == Derivative::tie) {
      return with_sign(hn::IfThenElseZero(magnitude == norm, splat<T>(1) / cells.factor(2)));
    } else {
      // A norm of zero has a gradient of zero.
      const V divisor = hn::IfThenElse(norm == zero, splat(kInfinity<T>), norm);
      if constexpr (derivative == Derivative::ratio) {
        return x / divisor;
      } else {
        return hn::CopySignToAbs(power(magnitude / divisor), x);
      }
    }
  }
};

Mapper find_mapper(Derivative derivative, DType dtype, LinesAs as) {
  return with_float_type(dtype, [&]<class Stored>(Stored) {
    switch (derivative) {
      case Derivative::zero: return mapper_of<Gradient<Stored, Derivative::zero>>(as);
      case Derivative::sign: return mapper_of<Gradient<Stored, Derivative::sign>>(as);
      case Derivative::ratio: return mapper_of<Gradient<Stored, Derivative::ratio>>(as);
      case Derivative::simple_power: return mapper_of<Gradient<Stored, Derivative::simple_power>>(as);
      case Derivative::power: return mapper_of<Gradient<Stored, Derivative::power>>(as);
      default: return mapper_of<Gradient<Stored, Derivative::tie>>(as);
    }
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const NormGradKernels& NormGradKernels::compiled() {
  static constexpr NormGradKernels kTable{find_mapper};
  return kTable;
}
template const NormGradKernels& NormGradKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
