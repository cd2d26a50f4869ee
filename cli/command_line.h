#pragma once

#include <optional>

#include "request.h"

namespace tilewright::cli {

/// Returns nothing if it has printed the help or the version instead.
std::optional<Request> parse_command_line(int argc, const char* const* argv);

}  // namespace tilewright::cli
