#include "ops/concat.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

constexpr OpDef<ConcatOptions> kConcat{
    .name = "concat",
    .summary = "Join tensors end to end along an axis",
    .describe = described_by<ops::concatenate>,
    .inputs = {"xs"},
    .variadic = true,
    .outputs = {"out"},
    .options = {option<&ConcatOptions::axis>("axis", "The axis to join along").spelt(Spelling::axis)},
};

}  // namespace

Plan plan_concat(Descs xs, const ConcatOptions& options, const PlanOptions& how) {
  return plan_variadic_op<kConcat>(xs, options, how);
}

void concat(std::span<const TensorView> xs, const TensorView& y, const ConcatOptions& options,
            const RunContext& context) {
  run_variadic_op<kConcat>(xs, y, options, context);
}

namespace families {
std::vector<Operator> concat() { return catalog_entries<kConcat>(); }
}  // namespace families

}  // namespace tilewright
