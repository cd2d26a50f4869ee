#include "ops/matmul.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

constexpr OptionalInput kBias{"bias", "An addend that is broadcast to the result (default: 0)"};

constexpr OpDef<MatmulOptions> kMatmul{
    .name = "matmul",
    .summary = "Matrix product, with NumPy's broadcasting",
    .describe = described_by<ops::matmul>,
    .inputs = {"a", "b"},
    .packs_weight = true,
    .outputs = {"out"},
    .options = {kBias, kActivation<MatmulOptions>, kSlope<MatmulOptions>, kEpilogue<MatmulOptions>},
};

}  // namespace

Plan plan_matmul(const TensorDesc& a, const TensorDesc& b, const OptionalDesc& bias, const MatmulOptions& options,
                 const PlanOptions& how) {
  return plan_op<kMatmul>({a, b, bias}, options, how);
}

void matmul(const TensorView& a, const TensorView& b, const OptionalView& bias, const TensorView& y,
            const MatmulOptions& options, const RunContext& context) {
  run_op<kMatmul>({a, b, bias}, {y}, options, context);
}

void matmul(const TensorView& a, const TensorView& b, const OptionalView& bias,
            std::span<const TensorView> operands, const TensorView& y, const MatmulOptions& options,
            const RunContext& context) {
  run_op<kMatmul>({a, b, bias}, {y}, options, context, operands);
}

namespace families {
std::vector<Operator> matmul() { return catalog_entries<kMatmul>(); }
}  // namespace families

}  // namespace tilewright
