#include "ops/attention.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

constexpr OpDef<AttentionOptions> kAttention{
    .name = "attention",
    .summary = "Scaled dot-product attention",
    .describe = described_by<ops::attention>,
    .inputs = {"q", "k", "v"},
    .outputs = {"out"},
    .options = {OptionalInput{"mask", "True for the keys that a query sees, or an addend for each score"},
                option<&AttentionOptions::is_causal>("is_causal", "Let query i see only the keys 0 to i"),
                option<&AttentionOptions::scale>("scale", "The factor of q k^T (default: 1 / sqrt of q's width)")},
};

}  // namespace

Plan plan_attention(const TensorDesc& q, const TensorDesc& k, const TensorDesc& v, const OptionalDesc& mask,
                    const AttentionOptions& options, const PlanOptions& how) {
  return plan_op<kAttention>({q, k, v, mask}, options, how);
}

void attention(const TensorView& q, const TensorView& k, const TensorView& v, const OptionalView& mask,
               const TensorView& y, const AttentionOptions& options, const RunContext& context) {
  run_op<kAttention>({q, k, v, mask}, {y}, options, context);
}

namespace families {
std::vector<Operator> attention() { return catalog_entries<kAttention>(); }
}  // namespace families

}  // namespace tilewright
