#include "backends/cpu/softmax/grad_kernels.h"

#include "backends/cpu/lines/map_loops.h"
#include "backends/cpu/lines/reduce_loops.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class Stored, bool logarithmic>
struct Sums : LineFormula<Stored> {
  static constexpr std::size_t kInputs = 2;
  using LineFormula<Stored>::LineFormula;

  TILEWRIGHT_INLINE void add(auto& totals, const auto& cells) const {
    totals[0] = logarithmic ? totals[0] + cells.grad() : hn::MulAdd(cells.x(), cells.grad(), totals[0]);
  }
};

template <class Stored, bool logarithmic>
struct Results : LineFormula<Stored> {
  static constexpr std::size_t kInputs = 2;
  static constexpr std::size_t kFactors = 1;
  static constexpr bool kLight = !logarithmic;
  using LineFormula<Stored>::LineFormula;

  TILEWRIGHT_INLINE auto map(const auto& cells) const {
    const auto y = cells.x();
    if constexpr (logarithmic) {
      return hn::NegMulAdd(exp(y), cells.factor(0), cells.grad());
    } else {
      // grad - sum could overflow where the result does not.
      return hn::NegMulAdd(y, cells.factor(0), y * cells.grad());
    }
  }
};

template <bool logarithmic>
SoftmaxGradKernels::Pair kernels_of(DType dtype, LinesAs as) {
  return with_float_type(dtype, [&]<class Stored>(Stored) {
    return SoftmaxGradKernels::Pair{reducer_of<Sums<Stored, logarithmic>>(as),
                                    mapper_of<Results<Stored, logarithmic>>(as)};
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const SoftmaxGradKernels& SoftmaxGradKernels::compiled() {
  static constexpr SoftmaxGradKernels kTable{kernels_of<false>, kernels_of<true>};
  return kTable;
}
template const SoftmaxGradKernels& SoftmaxGradKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
