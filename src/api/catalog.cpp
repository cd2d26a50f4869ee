#include "tilewright/catalog.h"

#include <optional>

#include "core/fail.h"
#include "core/lazy.h"
#include "tilewright/tilewright.h"

namespace tilewright {
namespace {

using Descs = std::span<const TensorDesc>;
using Values = std::span<const OptionValue>;

template <class T>
std::optional<T> given(Values values, std::size_t index) {
  if (index >= values.size() || !std::holds_alternative<T>(values[index])) return std::nullopt;
  return std::get<T>(values[index]);
}

std::int64_t integer_or(Values values, std::size_t index, std::int64_t otherwise) {
  return given<std::int64_t>(values, index).value_or(otherwise);
}

PackedFormat format_option(std::string_view op, const OptionValue& value) try {
  return parse_packed_format(std::get<std::string>(value));
} catch (const Error& error) {
  fail(op, error.what());
}

/// Here, unlike in C++, an empty list differs from none.
Dims perm_option(const TensorDesc& x, const std::optional<Dims>& perm) {
  if (perm && perm->empty() && x.rank() > 0) fail("transpose", "perm is (), but must have ", x.rank(), " entries");
  return perm.value_or(Dims{});
}

Masked masked_option(const std::optional<std::string>& word) {
  if (!word || *word == "nan") return Masked::nan;
  if (*word == "zero") return Masked::zero;
  fail("softmax", "masked is '", *word, "', but must be 'nan' or 'zero'");
}

constexpr OptionInfo kAxis{"axis", OptionKind::integer, "The axis to normalise along (default: -1)"};
constexpr OptionInfo kResultType{"dtype", OptionKind::dtype,
                                 "float32, to widen a 16-bit input (default: the input's)"};
constexpr OptionInfo kTargetShape{"shape", OptionKind::integers, "The result's shape; -1 keeps a length", true};
constexpr OptionInfo kFormat{"format", OptionKind::word, "NC1HWC0, NDC1HWC0, FRACTAL_NZ, FRACTAL_Z or FRACTAL_Z_3D",
                             true};
constexpr OptionInfo kGroups{"groups", OptionKind::integer, "The groups of a filter (default: 1)"};

std::vector<Operator> list_operators() {
  return {
      {"transpose",
       "Permute the axes",
       {"x"},
       {"out"},
       {{"perm", OptionKind::integers, "The input axis of each output axis (default: reversed)"}},
       [](Descs in, Values v, const PlanOptions& how) {
         return plan_transpose(in[0], {perm_option(in[0], given<Dims>(v, 0))}, how);
       }},
      {"broadcast_to",
       "Repeat axes of length 1, by NumPy's rule",
       {"x"},
       {"out"},
       {kTargetShape},
       [](Descs in, Values v, const PlanOptions& how) {
         return plan_broadcast_to(in[0], {std::get<Dims>(v[0])}, how);
       }},
      {"expand",
       "Repeat axes of length 1, by ONNX's rule",
       {"x"},
       {"out"},
       {kTargetShape},
       [](Descs in, Values v, const PlanOptions& how) { return plan_expand(in[0], {std::get<Dims>(v[0])}, how); }},
      {"to_packed",
       "Repack into one of Ascend's blocked layouts",
       {"x"},
       {"out"},
       {kFormat,
        {"c0", OptionKind::integer, "Elements in the innermost block (default: 32 bytes' worth)"},
        kGroups},
       [](Descs in, Values v, const PlanOptions& how) {
         return plan_to_packed(
             in[0], {format_option("to_packed", v[0]), given<std::int64_t>(v, 1), integer_or(v, 2, 1)}, how);
       }},
      {"from_packed",
       "Unpack one of Ascend's blocked layouts",
       {"x"},
       {"out"},
       {kFormat, {"shape", OptionKind::integers, "The result's shape", true}, kGroups},
       [](Descs in, Values v, const PlanOptions& how) {
         return plan_from_packed(
             in[0], {format_option("from_packed", v[0]), std::get<Dims>(v[1]), integer_or(v, 2, 1)}, how);
       }},
      {"cast",
       "Convert to another element type",
       {"x"},
       {"out"},
       {{"dtype", OptionKind::dtype, "The result's type", true}},
       [](Descs in, Values v, const PlanOptions& how) { return plan_cast(in[0], {std::get<DType>(v[0])}, how); }},
      {"softmax",
       "Softmax along an axis",
       {"x"},
       {"out"},
       {kAxis, kResultType, {"masked", OptionKind::word, "What a row of only -inf gives: nan (default) or zero"}},
       [](Descs in, Values v, const PlanOptions& how) {
         return plan_softmax(
             in[0], {integer_or(v, 0, -1), given<DType>(v, 1), masked_option(given<std::string>(v, 2))}, how);
       }},
      {"log_softmax",
       "The logarithm of softmax along an axis",
       {"x"},
       {"out"},
       {kAxis, kResultType},
       [](Descs in, Values v, const PlanOptions& how) {
         return plan_log_softmax(in[0], {integer_or(v, 0, -1), given<DType>(v, 1)}, how);
       }},
      {"softmax_grad",
       "The gradient of softmax, from its result",
       {"y", "grad"},
       {"out"},
       {kAxis},
       [](Descs in, Values v, const PlanOptions& how) {
         return plan_softmax_grad(in[0], in[1], {integer_or(v, 0, -1)}, how);
       }},
      {"log_softmax_grad",
       "The gradient of log_softmax, from its result",
       {"y", "grad"},
       {"out"},
       {kAxis},
       [](Descs in, Values v, const PlanOptions& how) {
         return plan_log_softmax_grad(in[0], in[1], {integer_or(v, 0, -1)}, how);
       }},
  };
}

std::string_view describe(OptionKind kind) {
  switch (kind) {
    case OptionKind::integer: return "an integer";
    case OptionKind::integers: return "a list of integers";
    case OptionKind::word: return "a string";
    case OptionKind::dtype: return "a dtype";
  }
  return "left out";
}

}  // namespace

Plan Operator::plan(Descs descs, Values values, const PlanOptions& how) const {
  if (descs.size() != inputs.size()) {
    fail(name, "got ", descs.size(), " inputs, but takes ", inputs.size(), ": ", join(inputs, std::identity{}));
  }
  if (values.size() > options.size()) fail(name, "got ", values.size(), " options, but takes ", options.size());
  for (std::size_t index = 0; index < options.size(); ++index) {
    const OptionInfo& option = options[index];
    const auto kind = static_cast<OptionKind>(index < values.size() ? values[index].index() : 0);
    if (kind != option.kind && (option.required || kind != OptionKind{})) {
      fail(name, option.name, " is ", describe(kind), ", but must be ", describe(option.kind));
    }
  }
  return planner(descs, values, how);
}

std::span<const Operator> operators() {
  static constinit Lazy<std::vector<Operator>> table;
  return table.get(list_operators);
}

const Operator& find_operator(std::string_view name) {
  for (const Operator& op : operators()) {
    if (op.name == name) return op;
  }
  throw Error(ErrorCode::invalid_argument, concat("the operator is '", name, "', but must be one of ",
                                                  join(operators(), [](const Operator& op) { return op.name; })));
}

}  // namespace tilewright
