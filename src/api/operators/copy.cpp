#include "ops/copy.h"

#include "api/op_def.h"

namespace tilewright {
namespace {

/// In the catalog, unlike in C++, an empty list differs from none.
void check_perm_is_given(const OptionValue& value, const OptionPlace& place) {
  if (std::get<Dims>(value).empty() && place.first_input.rank() > 0)
    fail(place.op, "perm is (), but must have ", place.first_input.rank(), " entries");
}

struct NoOptions {};

Operation<CopyProblem> describe_copy(ops::OutputStrides strides, const TensorDesc& x,
                                     const NoOptions& /*options*/) {
  return ops::copy(strides, x);
}

constexpr auto kShape =
    option<&BroadcastOptions::shape>("shape", "The result's shape; -1 keeps a length").required();

constexpr OpDef<NoOptions> kCopy{
    .name = "copy",
    .summary = "Copy to other strides",
    .describe = described_by<describe_copy>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {},
};

constexpr OpDef<TransposeOptions> kTranspose{
    .name = "transpose",
    .summary = "Permute the axes",
    .describe = described_by<ops::transpose>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {option<&TransposeOptions::perm>("perm", "The input axis of each output axis (default: reversed)")
                    .spelt(Spelling::axis_list)
                    .checked_by(check_perm_is_given)},
};

constexpr OpDef<BroadcastOptions> kBroadcastTo{
    .name = "broadcast_to",
    .summary = "Repeat axes of length 1, by NumPy's rule",
    .describe = described_by<ops::broadcast_to>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kShape},
};

constexpr OpDef<BroadcastOptions> kExpand{
    .name = "expand",
    .summary = "Repeat axes of length 1, by ONNX's rule",
    .describe = described_by<ops::expand>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kShape},
};

}  // namespace

Plan plan_copy(const TensorDesc& x, const PlanOptions& how) { return plan_op<kCopy>({x}, {}, how); }

void copy(const TensorView& x, const TensorView& y, const RunContext& context) {
  run_op<kCopy>({x}, {y}, {}, context);
}

Plan plan_transpose(const TensorDesc& x, const TransposeOptions& options, const PlanOptions& how) {
  return plan_op<kTranspose>({x}, options, how);
}

void transpose(const TensorView& x, const TensorView& y, const TransposeOptions& options,
               const RunContext& context) {
  run_op<kTranspose>({x}, {y}, options, context);
}

Plan plan_broadcast_to(const TensorDesc& x, const BroadcastOptions& options, const PlanOptions& how) {
  return plan_op<kBroadcastTo>({x}, options, how);
}

void broadcast_to(const TensorView& x, const TensorView& y, const BroadcastOptions& options,
                  const RunContext& context) {
  run_op<kBroadcastTo>({x}, {y}, options, context);
}

Plan plan_expand(const TensorDesc& x, const BroadcastOptions& options, const PlanOptions& how) {
  return plan_op<kExpand>({x}, options, how);
}

void expand(const TensorView& x, const TensorView& y, const BroadcastOptions& options, const RunContext& context) {
  run_op<kExpand>({x}, {y}, options, context);
}

namespace families {
std::vector<Operator> copy() { return catalog_entries<kTranspose, kBroadcastTo, kExpand>(); }
}  // namespace families

}  // namespace tilewright
