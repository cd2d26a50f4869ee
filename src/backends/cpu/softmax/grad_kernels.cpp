#include "backends/cpu/softmax/grad_kernels.h"

#include "backends/cpu/lines/map_loops.h"
#include "backends/cpu/lines/reduce_loops.h"
#include "backends/cpu/softmax/formulas.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// Neither has a use for the maximum.
template <class Stored, bool logarithmic>
using Gradient = std::conditional_t<logarithmic, LogSoftmaxGrad<Stored, Stored>, SoftmaxGrad<Stored, Stored>>;

template <class Stored, bool logarithmic>
struct Sums : LineFormula<Stored> {
  static constexpr std::size_t kInputs = 2;
  using LineFormula<Stored>::LineFormula;

  TILEWRIGHT_INLINE void add(auto& totals, const auto& cells) const {
    totals[0] = totals[0] + Gradient<Stored, logarithmic>::term(cells.x(), cells.grad(), splat<Wide<Stored>>(0));
  }
};

template <class Stored, bool logarithmic>
struct Results : LineFormula<Stored> {
  static constexpr std::size_t kInputs = 2;
  static constexpr std::size_t kFactors = 1;
  static constexpr bool kLight = !logarithmic;
  using LineFormula<Stored>::LineFormula;

  TILEWRIGHT_INLINE auto map(const auto& cells) const {
    return Gradient<Stored, logarithmic>::result(cells.x(), cells.grad(), splat<Wide<Stored>>(0), cells.factor(0));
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
