#include "backends/cpu/softmax/columns.h"
#include "backends/cpu/softmax/lane_groups.h"
#include "backends/cpu/softmax/rows.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class F>
PanelKernels kernels_of(Orientation orientation) {
  if (orientation == Orientation::lane_groups) return {LaneGroups<F>::whole, nullptr, nullptr, nullptr};
  if (orientation == Orientation::rows)
    return {Rows<F>::whole, Rows<F>::reduce, merge_stretches<F>, Rows<F>::finish};
  return {Columns<F>::whole, Columns<F>::reduce, merge_stretches<F>, Columns<F>::finish};
}

template <template <class, class> class F, class In>
PanelKernels with_input(const SoftmaxProblem& problem, Orientation orientation) {
  if constexpr (F<In, In>::kShifts && kSize<In> == 2) {
    if (problem.output == DType::f32) return kernels_of<F<In, float>>(orientation);
  }
  return kernels_of<F<In, In>>(orientation);
}

template <template <class, class> class F>
PanelKernels with_formula(const SoftmaxProblem& problem, Orientation orientation) {
  return with_float_type(problem.input, [&]<class In>(In) { return with_input<F, In>(problem, orientation); });
}

PanelKernels find_kernels(const SoftmaxProblem& problem, Orientation orientation) {
  switch (problem.kind) {
    case SoftmaxKind::softmax: return with_formula<Softmax>(problem, orientation);
    case SoftmaxKind::log_softmax: return with_formula<LogSoftmax>(problem, orientation);
    case SoftmaxKind::softmax_grad: return with_formula<SoftmaxGrad>(problem, orientation);
    default: return with_formula<LogSoftmaxGrad>(problem, orientation);
  }
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const SoftmaxKernels& SoftmaxKernels::compiled() {
  static constexpr SoftmaxKernels kTable{find_kernels};
  return kTable;
}
template const SoftmaxKernels& SoftmaxKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
