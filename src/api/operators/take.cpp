#include "ops/take.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

constexpr OpDef<TakeOptions> kTake{
    .name = "take",
    .summary = "Gather slices along an axis by their indices",
    .describe = described_by<ops::take>,
    .inputs = {"x", "indices"},
    .outputs = {"out"},
    .options = {option<&TakeOptions::axis>("axis", "The axis that the indices refer to").spelt(Spelling::axis)},
};

}  // namespace

Plan plan_take(const TensorDesc& x, const TensorDesc& indices, const TakeOptions& options, const PlanOptions& how) {
  return plan_op<kTake>({x, indices}, options, how);
}

void take(const TensorView& x, const TensorView& indices, const TensorView& y, const TakeOptions& options,
          const RunContext& context) {
  run_op<kTake>({x, indices}, {y}, options, context);
}

namespace families {
std::vector<Operator> take() { return catalog_entries<kTake>(); }
}  // namespace families

}  // namespace tilewright
