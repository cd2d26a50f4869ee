#include "values.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <set>
#include <span>
#include <vector>

#include "errors.h"

namespace tilewright::cli {
namespace {

std::string_view trim(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

template <class Integer>
std::optional<Integer> whole_text_as(std::string_view text, int base = 10) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The place of the first comma outside all brackets, or the text's end.
std::size_t end_of_entry(std::string_view text) {
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '(' || text[i] == '[') ++depth;
    if (text[i] == ')' || text[i] == ']') --depth;
    if (text[i] == ',' && depth == 0) return i;
  }
  return text.size();
}

bool is_bracketed(std::string_view text) {
  const bool ends =
      (text.starts_with('(') && text.ends_with(')')) || (text.starts_with('[') && text.ends_with(']'));
  return ends && end_of_entry(text) == text.size();
}

std::string_view without_brackets(std::string_view text) {
  text = trim(text);
  return is_bracketed(text) ? trim(text.substr(1, text.size() - 2)) : text;
}

std::vector<std::string_view> entries_of(std::string_view list) {
  std::vector<std::string_view> entries;
  for (std::string_view rest = without_brackets(list); !rest.empty();) {
    const std::size_t end = end_of_entry(rest);
    entries.push_back(trim(rest.substr(0, end)));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return entries;
}

// An entry of a list of margins.
struct Entry {
  Margin margin;
  std::size_t width;  ///< 0 for a bare number; else how many numbers it groups.
};

std::optional<Entry> to_entry(std::string_view text) {
  if (const auto cells = to_integer(text)) return Entry{{*cells, *cells}, 0};
  std::vector<std::string_view> ends;
  if (is_bracketed(text)) {
    ends = entries_of(text);
  } else if (const std::size_t colon = text.find(':'); colon != std::string_view::npos) {
    ends = {text.substr(0, colon), text.substr(colon + 1)};
  }
  if (ends.empty() || ends.size() > 2) return std::nullopt;
  const auto before = to_integer(ends.front());
  const auto after = to_integer(ends.back());
  if (!before || !after) return std::nullopt;
  return Entry{{*before, *after}, ends.size()};
}

std::optional<Scalar> to_bytes(std::string_view hex) {
  Scalar::Bytes bytes;
  for (; hex.size() >= 2; hex.remove_prefix(2)) {
    const auto byte = whole_text_as<std::uint8_t>(hex.substr(0, 2), 16);
    if (!byte) return std::nullopt;
    bytes.push_back(std::byte{*byte});
  }
  if (bytes.empty() || !hex.empty()) return std::nullopt;
  return Scalar::from_bytes(bytes);
}

// Takes a real number off the front of the text.
std::optional<double> take_real(std::string& text) {
  char* end = nullptr;
  errno = 0;
  const double value = std::strtod(text.c_str(), &end);
  if (end == text.c_str() || (errno == ERANGE && std::isinf(value))) return std::nullopt;
  text.erase(0, static_cast<std::size_t>(end - text.c_str()));
  return value;
}

std::optional<Scalar> to_real_or_complex(std::string text) {
  const auto first = take_real(text);
  if (!first) return std::nullopt;
  if (text.empty()) return *first;
  if (text == "j") return std::complex(0.0, *first);
  if (text.front() != '+' && text.front() != '-') return std::nullopt;
  const auto second = take_real(text);
  if (!second || text != "j") return std::nullopt;
  return std::complex(*first, *second);
}

std::optional<Scalar> to_scalar(std::string_view text) {
  constexpr std::string_view kBytes = "bytes:";
  if (text.starts_with(kBytes)) return to_bytes(text.substr(kBytes.size()));
  if (text == "true" || text == "True") return 1;
  if (text == "false" || text == "False") return 0;
  if (const auto integer = to_integer(text)) return *integer;
  if (const auto large = whole_text_as<std::uint64_t>(text.substr(text.starts_with('+') ? 1 : 0))) return *large;
  // Any other integer, hexadecimal ones too, would be rounded without a word if it were read as a real number.
  if (text.find_first_not_of("+-0123456789") == std::string_view::npos) return std::nullopt;
  if (text.find_first_of("xX") != std::string_view::npos) return std::nullopt;
  return to_real_or_complex(std::string(text));
}

std::optional<float> to_scale(std::string_view text) {
  std::string rest(text);
  const auto scale = take_real(rest);
  return scale && rest.empty() ? std::optional(static_cast<float>(*scale)) : std::nullopt;
}

std::optional<std::int32_t> to_zero_point(std::string_view text) { return whole_text_as<std::int32_t>(text); }

std::optional<std::uint64_t> to_word(std::string_view text) {
  const bool hex = text.starts_with("0x");
  return whole_text_as<std::uint64_t>(text.substr(hex ? 2 : 0), hex ? 16 : 10);
}

template <class Number>
std::vector<Number> parse_per_channel(std::string_view key, std::string list, const std::string& kind,
                                      std::optional<Number> (*convert)(std::string_view)) {
  std::ranges::replace(list, ':', ',');
  std::vector<Number> numbers;
  for (const std::string_view entry : entries_of(list)) {
    const auto number = convert(entry);
    if (!number) throw UsageError(std::string(key) + " holds '" + std::string(entry) + "', which is not " + kind);
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

std::optional<std::int64_t> to_integer(std::string_view text) { return whole_text_as<std::int64_t>(text); }

std::int64_t parse_integer(const std::string& text) {
  if (const auto value = to_integer(text)) return *value;
  throw UsageError("'" + text + "' is not a 64-bit integer");
}

Dims parse_integers(const std::string& text) {
  Dims values;
  for (const std::string_view entry : entries_of(text)) {
    const auto value = to_integer(entry);
    if (!value) throw UsageError("'" + text + "' is not a list of 64-bit integers, such as 2,3");
    values.push_back(*value);
  }
  return values;
}

std::vector<double> parse_reals(const std::string& text) {
  std::vector<double> values;
  for (const std::string_view entry : entries_of(text)) {
    std::string rest(entry);
    const std::optional<double> value = take_real(rest);
    if (!value || !rest.empty()) throw UsageError("'" + text + "' is not a list of real numbers, such as 0.5,2");
    values.push_back(*value);
  }
  return values;
}

Margins parse_margins(const std::string& text) {
  const auto wrong = [&text] {
    return UsageError("'" + text + "' is not a number, one pair for all axes (1:2) or a pair for each (0:0,1:2)");
  };
  Margins margins;
  std::size_t width = 0;
  for (const std::string_view entry_text : entries_of(text)) {
    const auto entry = to_entry(entry_text);
    if (!entry || (!margins.empty() && entry->width != width)) throw wrong();
    width = entry->width;
    margins.push_back(entry->margin);
  }
  if (width > 0 || margins.empty()) return margins;
  // As for numpy.pad, bare numbers are the two ends of every axis.
  if (margins.size() > 2) throw wrong();
  return {{margins.front().before, margins.back().after}};
}

Padding parse_padding(const std::string& text) {
  if (text == "same") return Padding::same();
  if (text == "valid") return {};
  Margins margins;
  for (const std::string_view entry_text : entries_of(text)) {
    const auto entry = to_entry(entry_text);
    if (!entry || entry->width == 1) {
      throw UsageError("'" + text + "' is not same, valid, a number, or a number or pair for each axis (1,0:1)");
    }
    margins.push_back(entry->margin);
  }
  return Padding(std::move(margins));
}

Scalar parse_scalar(const std::string& text) {
  if (auto scalar = to_scalar(without_brackets(text))) return *std::move(scalar);
  throw UsageError("'" + text + "' is not a 64-bit integer, a number such as 0.5, -inf, nan or 1+2j, or bytes:HEX");
}

Output parse_output(const std::string& text) {
  const std::vector<std::string_view> entries = entries_of(text);
  Output output{parse_dtype(entries.empty() ? "" : entries.front())};
  std::vector<std::uint64_t> words;
  std::set<std::string_view> keys;
  for (const std::string_view entry : std::span(entries).subspan(1)) {
    const std::string_view key = entry.substr(0, entry.find('='));
    const std::string value(entry.substr(std::min(key.size() + 1, entry.size())));
    if (!keys.insert(key).second) throw UsageError(std::string(key) + " is given twice in '" + text + "'");
    if (entry == "relu") {
      output.relu = true;
    } else if (key == "scale") {
      output.scale = parse_per_channel(key, value, "a real number", to_scale);
    } else if (key == "zero_point") {
      output.zero_point = parse_per_channel(key, value, "an integer from -256 to 255", to_zero_point);
    } else if (key == "words") {
      words = parse_per_channel(key, value, "an unsigned 64-bit integer", to_word);
    } else {
      throw UsageError("'" + std::string(entry) + "' is not scale=, zero_point=, words= or relu; " +
                       "a value for each channel is written as in scale=0.5:0.25");
    }
  }
  if (!keys.contains("words")) return output;
  if (keys.contains("scale") || keys.contains("zero_point")) {
    throw UsageError("words hold the scale and the zero point, so '" + text + "' must not give those too");
  }
  return Output::from_scale_words(output.dtype, words, output.relu);
}

}  // namespace tilewright::cli
