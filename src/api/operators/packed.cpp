#include "ops/packed.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

template <class O>
constexpr Option<O> kFormat = [] {
  Option<O> format = option<&O::format>("format", "NC1HWC0, NDC1HWC0, FRACTAL_NZ, FRACTAL_Z or FRACTAL_Z_3D");
  format.read = [](O& options, const OptionValue& value, const OptionSpec& /*spec*/, const OptionPlace& place) {
    try {
      options.format = parse_packed_format(std::get<std::string>(value));
    } catch (const Error& error) {
      fail(place.op, error.what());
    }
  };
  return format.required();
}();

constexpr OpDef<ToPackedOptions> kToPacked{
    .name = "to_packed",
    .summary = "Repack into one of Ascend's blocked layouts",
    .describe = described_by<ops::to_packed>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kFormat<ToPackedOptions>,
                option<&ToPackedOptions::c0>("c0", "Elements in the innermost block (default: 32 bytes' worth)"),
                option<&ToPackedOptions::groups>("groups", "The groups of a filter")},
};

constexpr OpDef<FromPackedOptions> kFromPacked{
    .name = "from_packed",
    .summary = "Unpack one of Ascend's blocked layouts",
    .describe = described_by<ops::from_packed>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kFormat<FromPackedOptions>,
                option<&FromPackedOptions::shape>("shape", "The result's shape").required(),
                option<&FromPackedOptions::groups>("groups", "The groups of a filter")},
};

}  // namespace

Plan plan_to_packed(const TensorDesc& x, const ToPackedOptions& options, const PlanOptions& how) {
  return plan_op<kToPacked>({x}, options, how);
}

void to_packed(const TensorView& x, const TensorView& y, const ToPackedOptions& options,
               const RunContext& context) {
  run_op<kToPacked>({x}, {y}, options, context);
}

Plan plan_from_packed(const TensorDesc& x, const FromPackedOptions& options, const PlanOptions& how) {
  return plan_op<kFromPacked>({x}, options, how);
}

void from_packed(const TensorView& x, const TensorView& y, const FromPackedOptions& options,
                 const RunContext& context) {
  run_op<kFromPacked>({x}, {y}, options, context);
}

namespace families {
std::vector<Operator> packed() { return catalog_entries<kToPacked, kFromPacked>(); }
}  // namespace families

}  // namespace tilewright
