#include "ops/quantize.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

constexpr OpDef<QuantizeOptions> kQuantize{
    .name = "quantize",
    .summary = "Scale and round int32 sums",
    .describe = described_by<ops::quantize>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {option<&QuantizeOptions::output>("output", "How to write the result").required(),
                kLayout<QuantizeOptions>},
};

}  // namespace

Plan plan_quantize(const TensorDesc& x, const QuantizeOptions& options, const PlanOptions& how) {
  return plan_op<kQuantize>({x}, options, how);
}

void quantize(const TensorView& x, const TensorView& y, const QuantizeOptions& options, const RunContext& context) {
  run_op<kQuantize>({x}, {y}, options, context);
}

namespace families {
std::vector<Operator> quantize() { return catalog_entries<kQuantize>(); }
}  // namespace families

}  // namespace tilewright
