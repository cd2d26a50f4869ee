#include "ops/resize.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 2> kModes{"nearest", "linear"};

constexpr OpDef<ResizeOptions> kResize{
    .name = "resize",
    .summary = "Resize the spatial axes, by the nearest cell or linearly",
    .describe = described_by<ops::resize>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {option<&ResizeOptions::size>("size", "The result's length, or one per spatial axis")
                    .spelt(Spelling::per_axis),
                option<&ResizeOptions::scale>("scale", "In place of size: a factor, or one per spatial axis")
                    .spelt(Spelling::per_axis),
                option<&ResizeOptions::mode>("mode", "How a result is made of its cells", kModes),
                option<&ResizeOptions::align_corners>("align_corners", "Put the end results on the end cells"),
                kLayout<ResizeOptions>},
};

}  // namespace

Plan plan_resize(const TensorDesc& x, const ResizeOptions& options, const PlanOptions& how) {
  return plan_op<kResize>({x}, options, how);
}

void resize(const TensorView& x, const TensorView& y, const ResizeOptions& options, const RunContext& context) {
  run_op<kResize>({x}, {y}, options, context);
}

namespace families {
std::vector<Operator> resize() { return catalog_entries<kResize>(); }
}  // namespace families

}  // namespace tilewright
