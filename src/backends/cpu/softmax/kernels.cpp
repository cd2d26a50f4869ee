#include "backends/cpu/lines/fused_columns.h"
#include "backends/cpu/lines/fused_rows.h"
#include "backends/cpu/lines/lane_groups.h"
#include "backends/cpu/lines/map_loops.h"
#include "backends/cpu/lines/reduce_loops.h"
#include "backends/cpu/softmax/stretches.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// Calls visit(std::type_identity<formula>).
template <template <class, class> class F, class Visit>
auto with_types(const SoftmaxProblem& problem, Visit visit) {
  return with_float_type(problem.input, [&]<class In>(In) {
    if constexpr (F<In, In>::kNeedsMaximum && kSize<In> == 2) {
      if (problem.output == DType::f32) return visit(std::type_identity<F<In, float>>());
    }
    return visit(std::type_identity<F<In, In>>());
  });
}

template <class Visit>
auto with_formula(const SoftmaxProblem& problem, Visit visit) {
  switch (problem.kind) {
    case SoftmaxKind::softmax: return with_types<Softmax>(problem, visit);
    case SoftmaxKind::log_softmax: return with_types<LogSoftmax>(problem, visit);
    case SoftmaxKind::softmax_grad: return with_types<SoftmaxGrad>(problem, visit);
    default: return with_types<LogSoftmaxGrad>(problem, visit);
  }
}

Mapper find_fused(const SoftmaxProblem& problem, LinesAs as, Fusion fusion) {
  return with_formula(problem, [&]<class F>(std::type_identity<F>) -> Mapper {
    if (fusion == Fusion::lane_groups) return LaneGroups<F>::map;
    return as == LinesAs::rows ? FusedRows<F>::map : FusedColumns<F>::map;
  });
}

/// A gradient's terms are light, and take no factor.
template <class F>
struct GradientSums : F {
  static constexpr std::size_t kFactors = 0;
  static constexpr bool kLight = true;
  using F::F;
};

/// The arrays of the columns' totals are in the columns' order, which even and odd lanes are not.
template <class F>
struct InOrder : F {
  using Out = typename F::T;
  using F::F;
};

SoftmaxPasses find_passes(const SoftmaxProblem& problem, LinesAs as) {
  return with_formula(problem, [&]<class F>(std::type_identity<F>) -> SoftmaxPasses {
    using T = typename F::T;
    if constexpr (F::kNeedsMaximum) {
      const Reducer sums{.run = as == LinesAs::rows ? measure_stretch<FusedRows<F>, T>
                                                    : measure_stretch<FusedColumns<InOrder<F>>, T>,
                         .totals = SoftmaxArrays::kArrays,
                         .merge = merge_stretch<T>};
      return {sums, SoftmaxArrays::kMaximum, conclude_stretches<F>, mapper_of<F>(as)};
    } else {
      return {reducer_of<GradientSums<F>>(as), SoftmaxArrays::kSum, nullptr, mapper_of<F>(as)};
    }
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const SoftmaxKernels& SoftmaxKernels::compiled() {
  static constexpr SoftmaxKernels kTable{find_fused, find_passes};
  return kTable;
}
template const SoftmaxKernels& SoftmaxKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
