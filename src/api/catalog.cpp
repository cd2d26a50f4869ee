// The table of operators, and the checks of a call against its entry.
#include "tilewright/catalog.h"

#include <algorithm>

#include "api/families.h"
#include "api/op_def.h"
#include "core/lazy.h"
#include "core/numbered_names.h"

namespace tilewright {
namespace {

std::string_view describe(OptionKind kind) {
  switch (kind) {
    case OptionKind::integer: return "an integer";
    case OptionKind::integers: return "a list of integers";
    case OptionKind::word: return "a string";
    case OptionKind::dtype: return "a dtype";
    case OptionKind::flag: return "a flag";
    case OptionKind::scalar: return "a Scalar";
    case OptionKind::margins: return "a list of margins";
    case OptionKind::padding: return "a Padding";
    case OptionKind::tensor: return "a TensorDesc";
    case OptionKind::outputs: return "a list of Outputs";
    case OptionKind::reals: return "a list of real numbers";
    case OptionKind::expr: return "an Expr";
    case OptionKind::epilogue: return "an Epilogue";
  }
  return "left out";
}

struct OptionText {
  std::string operator()(std::monostate /*none*/) const { return {}; }
  std::string operator()(bool flag) const { return flag ? "true" : "false"; }
  std::string operator()(const Padding& padding) const {
    return padding.is_same() ? "same" : to_string(padding.margins());
  }
  std::string operator()(const std::vector<Output>& outputs) const {
    return concat("[", join(outputs, [](const Output& output) { return to_string(output); }), "]");
  }
  std::string operator()(const std::vector<double>& reals) const {
    return concat("(", join(reals, std::identity{}), ")");
  }
  std::string operator()(const Epilogue& epilogue) const { return to_string(epilogue.expr); }
  std::string operator()(const auto& other) const {
    if constexpr (requires { to_string(other); }) {
      return to_string(other);
    } else {
      return concat(other);
    }
  }
};

void check_arguments(const Operator& op, Descs descs, std::span<const OptionValue> values) {
  if (op.variadic ? descs.empty() : descs.size() != op.inputs.size()) {
    fail(op.name, "got ", descs.size(), " inputs, but takes ", op.inputs.size(), op.variadic ? " or more: " : ": ",
         join(op.inputs, std::identity{}));
  }
  if (values.size() > op.options.size())
    fail(op.name, "got ", values.size(), " options, but takes ", op.options.size());
  for (std::size_t index = 0; index < op.options.size(); ++index) {
    const OptionInfo& option = op.options[index];
    const auto kind = static_cast<OptionKind>(index < values.size() ? values[index].index() : 0);
    if (kind != option.kind && (option.required || kind != OptionKind{}))
      fail(op.name, option.name, " is ", describe(kind), ", but must be ", describe(option.kind));
  }
}

std::vector<Operator> list_operators() {
  std::vector<Operator> all;
  for (const std::vector<Operator>& family : families::all()) all.insert(all.end(), family.begin(), family.end());
  return all;
}

}  // namespace

std::string option_text(const OptionValue& value) { return std::visit(OptionText{}, value); }

OptionInfo detail::option_info(const OptionSpec& spec, OptionValue default_value) {
  // An empty list stands for a rule, which the help gives.
  if (default_value == OptionValue(Dims{}) || default_value == OptionValue(std::vector<double>{}))
    default_value = {};
  std::string help(spec.help);
  if (!spec.choices.empty()) {
    help += concat(": ", join(spec.choices.first(spec.choices.size() - 1), std::identity{}), " or ",
                   spec.choices.back());
  }
  if (default_value.index() != 0 && spec.help.find("default") == std::string_view::npos) {
    const auto* const list = std::get_if<Dims>(&default_value);
    const auto* const flag = std::get_if<bool>(&default_value);
    const std::string text = flag != nullptr                        ? (*flag ? "yes" : "no")
                             : list != nullptr && list->size() == 1 ? concat((*list)[0])
                                                                    : option_text(default_value);
    help += concat(" (default: ", text, ")");
  }
  return {spec.name, spec.kind, std::move(help), spec.required, std::move(default_value), spec.choices};
}

std::string_view listed_input_name(std::size_t index) { return numbered_name(index); }

std::string_view Operator::input_name(std::size_t index) const {
  return variadic ? numbered_name(index) : inputs.at(index);
}

Plan Operator::plan(Descs descs, std::span<const OptionValue> values, const PlanOptions& how) const try {
  check_arguments(*this, descs, values);
  return definition->plan(descs, values, how);
} catch (const std::bad_alloc&) {
  throw Error(ErrorCode::out_of_memory, concat(name, ": no memory left for a plan"));
}

std::vector<TensorDesc> Operator::infer(Descs descs, std::span<const OptionValue> values,
                                        std::span<const Dims> output_strides) const try {
  check_arguments(*this, descs, values);
  Described described = definition->describe(descs, values, output_strides);
  described.signature.finish();
  return described.signature.outputs().descs;
} catch (const std::bad_alloc&) {
  throw Error(ErrorCode::out_of_memory, concat(name, ": no memory left for a plan"));
}

std::span<TensorDesc> inputs_in(OptionValue& value) {
  if (auto* const epilogue = std::get_if<Epilogue>(&value)) return epilogue->operands;
  auto* const desc = std::get_if<TensorDesc>(&value);
  return {desc, desc != nullptr ? 1U : 0U};
}

Descs inputs_in(const OptionValue& value) { return inputs_in(const_cast<OptionValue&>(value)); }

Descs bind_inputs(Descs all, std::span<OptionValue> values) {
  std::size_t required = all.size();
  for (const OptionValue& value : values) required -= std::min(required, inputs_in(value).size());
  std::size_t next = required;
  for (OptionValue& value : values) {
    for (TensorDesc& desc : inputs_in(value)) desc = next < all.size() ? all[next++] : desc;
  }
  return all.first(required);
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
