// Error messages, built from their parts.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "tilewright/error.h"
#include "tilewright/scalar.h"
#include "tilewright/tensor.h"

namespace tilewright {

inline void append_text(std::string& text, std::string_view part) { text += part; }
inline void append_text(std::string& text, DType part) { text += name_of(part); }
inline void append_text(std::string& text, const Dims& part) { text += to_string(part); }
inline void append_text(std::string& text, const TensorDesc& part) { text += to_string(part); }
inline void append_text(std::string& text, double part) { text += to_string(Scalar(part)); }
void append_text(std::string& text, std::integral auto part) { text += std::to_string(part); }

template <class Part>
concept Printable = requires(std::string text, const Part& part) { append_text(text, part); };

template <Printable... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

/// "a, b, c", where `name` gives each item's text.
template <class Items, class Name>
std::string join(const Items& items, Name name) {
  std::string text;
  for (const auto& item : items) {
    if (!text.empty()) text += ", ";
    append_text(text, name(item));
  }
  return text;
}

/// The caller's mistake. The parts name the argument, its value and what is allowed.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op, const Parts&... parts) {
  throw Error(ErrorCode::invalid_argument, concat(op, ": ", parts...));
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void unsupported(std::string_view op, const Parts&... parts) {
  throw Error(ErrorCode::unsupported, concat(op, ": ", parts...));
}

}  // namespace tilewright
