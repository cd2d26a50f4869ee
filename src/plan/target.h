#pragma once

#include <span>
#include <string_view>

#include "tilewright/target.h"

namespace tilewright {

inline constexpr int kMaxThreads = 1024;

/// Machines that can be planned for without having one.
std::span<const Target> typical_targets();

/// Throws unless the planners can work with a caller's Target.
void check_target(std::string_view op, const Target& target);

}  // namespace tilewright
