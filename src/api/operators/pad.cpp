#include "ops/pad.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

template <class O>
constexpr Option<O> kPads = option<&O::pads>("pads", "Cells before and after each axis; negative crops")
                                .required()
                                .spelt(Spelling::per_axis);
template <class O>
constexpr Option<O> kMode = option<&O::mode>("mode", "What the new cells hold", detail::kPadModes);

constexpr OpDef<PadOptions> kPad{
    .name = "pad",
    .summary = "Extend or crop any axes",
    .describe = described_by<ops::pad>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kPads<PadOptions>, kMode<PadOptions>, option<&PadOptions::value>("value", "The constant")},
};

constexpr OpDef<PadGradOptions> kPadGrad{
    .name = "pad_grad",
    .summary = "The gradient of pad",
    .describe = described_by<ops::pad_grad>,
    .inputs = {"grad"},
    .outputs = {"out"},
    .options = {kPads<PadGradOptions>, kMode<PadGradOptions>},
};

}  // namespace

Plan plan_pad(const TensorDesc& x, const PadOptions& options, const PlanOptions& how) {
  return plan_op<kPad>({x}, options, how);
}

void pad(const TensorView& x, const TensorView& y, const PadOptions& options, const RunContext& context) {
  run_op<kPad>({x}, {y}, options, context);
}

Plan plan_pad_grad(const TensorDesc& grad, const PadGradOptions& options, const PlanOptions& how) {
  return plan_op<kPadGrad>({grad}, options, how);
}

void pad_grad(const TensorView& grad, const TensorView& dx, const PadGradOptions& options,
              const RunContext& context) {
  run_op<kPadGrad>({grad}, {dx}, options, context);
}

namespace families {
std::vector<Operator> pad() { return catalog_entries<kPad, kPadGrad>(); }
}  // namespace families

}  // namespace tilewright
