#include "request.h"

#include <algorithm>

#include "errors.h"
#include "values.h"

namespace tilewright::cli {
namespace {

// One of the library's types, or NumPy's "V12" for elements of 12 bytes that are only moved.
ElementType parse_element_type(const std::string& text) {
  if (text.starts_with('V')) {
    const auto bytes = to_integer(std::string_view(text).substr(1));
    if (bytes && *bytes > 0) return ElementType::void_of(*bytes);
  }
  return ElementType::of(parse_dtype(text));
}

[[noreturn]] void refuse_input_name(const std::string& name, const Request& request) {
  for (const OptionInfo& option : request.op->options) {
    if (option.kind == OptionKind::tensor && option.name == name) {
      throw UsageError(name + " is an input only if " + flag_of(option) + " is given");
    }
  }
  throw UsageError("no input is called '" + name + "'; there are: " + join(request.input_names));
}

template <class Value>
void parse_per_input(const std::string& flag, std::span<const std::string> values, Request& request,
                     std::optional<Value> InputFlags::* field, Value (*parse)(const std::string&)) {
  const std::vector<std::string_view>& names = request.input_names;
  std::optional<Value> for_the_rest;
  about<UsageError>(flag, [&] {
    for (const std::string& value : values) {
      const std::size_t equals = value.find('=');
      if (equals == std::string::npos) {
        if (for_the_rest)
          throw UsageError("given twice without a name; write NAME=VALUE for one of " + join(names));
        for_the_rest = parse(value);
        continue;
      }
      const std::string name = value.substr(0, equals);
      const auto index = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
      if (index == names.size()) refuse_input_name(name, request);
      if (request.inputs[index].*field) throw UsageError("given twice for " + name);
      request.inputs[index].*field = parse(value.substr(equals + 1));
    }
  });
  for (InputFlags& input : request.inputs) {
    if (!(input.*field)) input.*field = for_the_rest;
  }
}

}  // namespace

Plan make_plan(const Request& request, std::span<const TensorDesc> inputs, const PlanOptions& how) {
  std::vector<OptionValue> options = request.options;
  const std::span<const TensorDesc> required = bind_inputs(inputs, options);
  return request.op->plan(required, options, how);
}

std::string flag_of(const OptionInfo& option) {
  if (option.name == "input_shape") return "--shape";           // --input-shape describes the command's own inputs.
  if (option.kind == OptionKind::outputs) return "--quantize";  // --output names the files.
  std::string flag = (option.default_value == OptionValue(true) ? "--no-" : "--") + std::string(option.name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string_view name_of(OptionKind kind) {
  switch (kind) {
    case OptionKind::integer: return "integer";
    case OptionKind::integers: return "integers";
    case OptionKind::word: return "word";
    case OptionKind::dtype: return "dtype";
    case OptionKind::flag: return "flag";
    case OptionKind::scalar: return "scalar";
    case OptionKind::margins: return "margins";
    case OptionKind::padding: return "padding";
    case OptionKind::tensor: return "tensor";
    case OptionKind::outputs: return "outputs";
    case OptionKind::reals: return "reals";
    case OptionKind::expr: return "expr";
    case OptionKind::epilogue: return "epilogue";
  }
  __builtin_unreachable();
}

OptionValue parse_option(const OptionInfo& option, const std::string& text) {
  return about<UsageError>(flag_of(option), [&]() -> OptionValue {
    switch (option.kind) {
      case OptionKind::integer: return parse_integer(text);
      case OptionKind::integers: return parse_integers(text);
      case OptionKind::word: return text;
      case OptionKind::dtype: return parse_dtype(text);
      case OptionKind::flag: return option.default_value != OptionValue(true);
      case OptionKind::scalar: return parse_scalar(text);
      case OptionKind::margins: return parse_margins(text);
      case OptionKind::padding: return parse_padding(text);
      case OptionKind::tensor: return TensorDesc();
      case OptionKind::outputs: return std::vector<Output>{parse_output(text)};
      case OptionKind::reals: return parse_reals(text);
      case OptionKind::expr: return parse_expr(text);
      case OptionKind::epilogue: return Epilogue{parse_expr(text)};
    }
    __builtin_unreachable();
  });
}

std::vector<Output> parse_outputs(const OptionInfo& option, std::span<const std::string> texts) {
  std::vector<Output> outputs;
  for (const std::string& text : texts)
    outputs.push_back(about<UsageError>(flag_of(option), [&] { return parse_output(text); }));
  return outputs;
}

Dims parse_shape(const std::string& text) {
  const Dims shape = parse_integers(text);
  if (std::ranges::any_of(shape, [](std::int64_t length) { return length < 0; })) {
    throw UsageError(to_string(shape) + " has a negative length");
  }
  return shape;
}

void parse_input_shapes(std::span<const std::string> values, Request& request) {
  const bool has_names =
      std::ranges::any_of(values, [](const auto& value) { return value.find('=') != value.npos; });
  if (request.op->variadic && request.command != Command::run && !has_names) {
    // With no files to count, each shape stands for one input of the list.
    for (std::size_t i = 0; i < values.size(); ++i)
      request.inputs[i].shape = about<UsageError>("--input-shape", [&] { return parse_shape(values[i]); });
    return;
  }
  parse_per_input("--input-shape", values, request, &InputFlags::shape, parse_shape);
}

void parse_input_dtypes(std::span<const std::string> values, Request& request) {
  parse_per_input("--input-dtype", values, request, &InputFlags::type, parse_element_type);
}

void parse_input_strides(std::span<const std::string> values, Request& request) {
  parse_per_input("--input-strides", values, request, &InputFlags::strides, parse_integers);
}

void check_output_count(const Request& request, std::size_t results) {
  if (request.output_paths.size() == results) return;
  throw UsageError("--output: give one for each result of " + std::string(request.op->name) + ": " +
                   join(std::span(request.op->outputs).first(results)));
}

std::string join(std::span<const std::string_view> words) {
  std::string text;
  for (const std::string_view word : words) text.append(text.empty() ? "" : ", ").append(word);
  return text;
}

}  // namespace tilewright::cli
