#include "ops/elementwise.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

constexpr OpDef<ElementwiseOptions> kElementwise{
    .name = "elementwise",
    .summary = "Evaluate a formula for each element",
    .describe = described_by<ops::elementwise>,
    .inputs = {"xs"},
    .variadic = true,
    .outputs = {"out"},
    .options = {option<&ElementwiseOptions::expr>("expr", "The formula, in which the inputs are a, b, c and so on")
                    .required(),
                option<&ElementwiseOptions::dtype>("dtype",
                                                   "The result's type (default: the widest among the inputs)")},
};

}  // namespace

Plan plan_elementwise(Descs operands, const ElementwiseOptions& options, const PlanOptions& how) {
  return plan_variadic_op<kElementwise>(operands, options, how);
}

void elementwise(std::span<const TensorView> operands, const TensorView& y, const ElementwiseOptions& options,
                 const RunContext& context) {
  run_variadic_op<kElementwise>(operands, y, options, context);
}

namespace families {
std::vector<Operator> elementwise() { return catalog_entries<kElementwise>(); }
}  // namespace families

}  // namespace tilewright
