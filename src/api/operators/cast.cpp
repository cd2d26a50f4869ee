#include "ops/cast.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

constexpr OpDef<CastOptions> kCast{
    .name = "cast",
    .summary = "Convert to another element type",
    .describe = described_by<ops::cast>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {option<&CastOptions::dtype>("dtype", "The result's type").required()},
};

}  // namespace

Plan plan_cast(const TensorDesc& x, const CastOptions& options, const PlanOptions& how) {
  return plan_op<kCast>({x}, options, how);
}

void cast(const TensorView& x, const TensorView& y, const CastOptions& options, const RunContext& context) {
  run_op<kCast>({x}, {y}, options, context);
}

namespace families {
std::vector<Operator> cast() { return catalog_entries<kCast>(); }
}  // namespace families

}  // namespace tilewright
