#include "request.h"

#include <algorithm>
#include <charconv>

#include "errors.h"

namespace tilewright::cli {
namespace {

std::string_view trim(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

std::optional<std::int64_t> to_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::int64_t parse_integer(const std::string& text) {
  if (const auto value = to_integer(text)) return *value;
  throw UsageError("'" + text + "' is not a 64-bit integer");
}

// "2,3"; or as Python prints it, "(2, 3)", which also gives the empty list a visible form.
Dims parse_integers(const std::string& text) {
  std::string_view rest = trim(text);
  if ((rest.starts_with('(') && rest.ends_with(')')) || (rest.starts_with('[') && rest.ends_with(']'))) {
    rest = trim(rest.substr(1, rest.size() - 2));
  }
  Dims values;
  while (!rest.empty()) {
    const std::size_t comma = rest.find(',');
    const auto value = to_integer(trim(rest.substr(0, comma)));
    if (!value) throw UsageError("'" + text + "' is not a list of 64-bit integers, such as 2,3");
    values.push_back(*value);
    rest = comma == std::string_view::npos ? std::string_view{} : rest.substr(comma + 1);
  }
  return values;
}

Dims parse_shape(const std::string& text) {
  const Dims shape = parse_integers(text);
  if (std::ranges::any_of(shape, [](std::int64_t length) { return length < 0; })) {
    throw UsageError(to_string(shape) + " has a negative length");
  }
  return shape;
}

// One of the library's types, or NumPy's "V12" for elements of 12 bytes that are only moved.
ElementType parse_element_type(const std::string& text) {
  if (text.starts_with('V')) {
    const auto bytes = to_integer(std::string_view(text).substr(1));
    if (bytes && *bytes > 0) return ElementType::void_of(*bytes);
  }
  return ElementType::of(parse_dtype(text));
}

template <class Value>
void parse_per_input(const std::string& flag, std::span<const std::string> values, Request& request,
                     std::optional<Value> InputFlags::* field, Value (*parse)(const std::string&)) {
  const std::vector<std::string_view>& names = request.op->inputs;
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
      if (index == names.size()) throw UsageError("no input is called '" + name + "'; there are: " + join(names));
      if (request.inputs[index].*field) throw UsageError("given twice for " + name);
      request.inputs[index].*field = parse(value.substr(equals + 1));
    }
  });
  for (InputFlags& input : request.inputs) {
    if (!(input.*field)) input.*field = for_the_rest;
  }
}

}  // namespace

std::string flag_of(const OptionInfo& option) {
  std::string flag = "--" + std::string(option.name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string_view name_of(OptionKind kind) {
  switch (kind) {
    case OptionKind::integer: return "integer";
    case OptionKind::integers: return "integers";
    case OptionKind::word: return "word";
    case OptionKind::dtype: return "dtype";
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
    }
    __builtin_unreachable();
  });
}

void parse_input_shapes(std::span<const std::string> values, Request& request) {
  parse_per_input("--input-shape", values, request, &InputFlags::shape, parse_shape);
}

void parse_input_dtypes(std::span<const std::string> values, Request& request) {
  parse_per_input("--input-dtype", values, request, &InputFlags::type, parse_element_type);
}

void parse_input_strides(std::span<const std::string> values, Request& request) {
  parse_per_input("--input-strides", values, request, &InputFlags::strides, parse_integers);
}

std::string join(std::span<const std::string_view> words) {
  std::string text;
  for (const std::string_view word : words) text.append(text.empty() ? "" : ", ").append(word);
  return text;
}

}  // namespace tilewright::cli
