#pragma once

#include <string>

#include "tilewright/sim/run.h"

namespace tilewright::sim {

/// Adds a launch to a trace in Chrome's JSON format, after the earlier launches of this process. The file is whole
/// after each. Throws if it cannot be written.
void append_trace(const std::string& path, const std::string& kernel, const Timeline& timeline);

}  // namespace tilewright::sim
