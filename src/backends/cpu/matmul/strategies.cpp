#include "backends/cpu/strategies.h"

#include <array>

#include "backends/cpu/gemm/few_rows_kernels.h"
#include "backends/cpu/matmul/methods.h"

namespace tilewright::cpu {
namespace {

/// Why that form cannot take the problem, if it cannot.
std::string_view obstacle(const OrientedMatmul& gemm, FewRowsForm form) {
  if (gemm.k == 0) return "the sums have no terms";
  if (gemm.m > FewRowsGemm::kMaxM) return gemm.transposed ? "there are many columns" : "there are many rows";
  if ((form == FewRowsForm::dot ? gemm.b.row_stride : gemm.b.column_stride) == gemm.element_bytes) return {};
  if (form == FewRowsForm::dot)
    return gemm.transposed ? "a's rows are not contiguous" : "b's columns are not contiguous";
  return gemm.transposed ? "a's columns are not contiguous" : "b's rows are not contiguous";
}

/// The strategy with the fewest estimated cycles takes a problem. The estimates do not count the cores.
template <bool transposed, FewRowsForm form>
Verdict consider(const MatmulProblem& problem, const Target& target) {
  const OrientedMatmul gemm(problem, transposed);
  if (const std::string_view why = obstacle(gemm, form); !why.empty()) return Verdict::cannot(why);
  const double cycles = few_rows_cycles(gemm, form, target);
  for (const bool other_transposed : {false, true}) {
    const OrientedMatmul other(problem, other_transposed);
    for (const FewRowsForm other_form : {FewRowsForm::dot, FewRowsForm::axpy}) {
      if (obstacle(other, other_form).empty() && few_rows_cycles(other, other_form, target) < cycles)
        return Verdict::passes("another way of reading the operands in place is faster");
    }
  }
  if (packed_panels_cycles(OrientedMatmul(problem, false), target) < cycles)
    return Verdict::passes("packing pays for itself");
  return Verdict::takes();
}

template <bool transposed, FewRowsForm form>
constexpr Strategy<MatmulProblem> few_rows(std::string_view name) {
  return {name, consider<transposed, form>, [](const MatmulProblem& problem, const Target& target) {
            return build_few_rows(problem, OrientedMatmul(problem, transposed), form, target);
          }};
}

constexpr auto kStrategies = std::to_array<Strategy<MatmulProblem>>({
    few_rows<false, FewRowsForm::dot>("few_rows_dot"),
    few_rows<false, FewRowsForm::axpy>("few_rows_axpy"),
    few_rows<true, FewRowsForm::dot>("few_columns_dot"),
    few_rows<true, FewRowsForm::axpy>("few_columns_axpy"),
    {"packed_panels", takes_anything<MatmulProblem>, build_packed_panels},
});

}  // namespace

template <>
Strategies<MatmulProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
