#include "ops/activation.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

Operation<ActivateProblem> describe(ops::OutputStrides strides, const TensorDesc& x,
                                    const ActivateOptions& options) {
  return ops::activate(strides, x, options.activation);
}

constexpr OpDef<ActivateOptions> kActivate{
    .name = "activate",
    .summary = "Apply an activation to each element",
    .describe = described_by<describe>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kActivation<ActivateOptions>.required(), kSlope<ActivateOptions>},
};

}  // namespace

Plan plan_activate(const TensorDesc& x, const ActivateOptions& options, const PlanOptions& how) {
  return plan_op<kActivate>({x}, options, how);
}

void activate(const TensorView& x, const TensorView& y, const ActivateOptions& options, const RunContext& context) {
  run_op<kActivate>({x}, {y}, options, context);
}

namespace families {
std::vector<Operator> activation() { return catalog_entries<kActivate>(); }
}  // namespace families

}  // namespace tilewright
