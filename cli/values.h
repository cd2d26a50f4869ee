// How numbers and lists are written on the command line. The parse_* functions throw UsageError.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tilewright/dims.h"
#include "tilewright/quantize.h"
#include "tilewright/scalar.h"
#include "tilewright/window.h"

namespace tilewright::cli {

std::optional<std::int64_t> to_integer(std::string_view text);

std::int64_t parse_integer(const std::string& text);

/// "2,3"; or as Python prints it, "(2, 3)", which also gives the empty list a visible form.
Dims parse_integers(const std::string& text);

/// "2" or "0.5,1.5", with brackets or without.
std::vector<double> parse_reals(const std::string& text);

// These two take what Python does. A pair within a list is "(1, 2)", or "1:2", which needs no quotes in a shell.
Margins parse_margins(const std::string& text);
Padding parse_padding(const std::string& text);

/// An integer, kept exactly; a real or complex number as Python prints it; true or false; or "bytes:" and hex.
Scalar parse_scalar(const std::string& text);

/// A type, then any of scale=, zero_point=, words= and relu: "int8,scale=0.5,relu". A value for each channel is
/// "0.5:0.25" or "(0.5, 0.25)".
Output parse_output(const std::string& text);

}  // namespace tilewright::cli
