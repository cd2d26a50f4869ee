#pragma once

#include <string_view>

namespace tilewright {

/// "major.minor.patch".
std::string_view version();

}  // namespace tilewright
