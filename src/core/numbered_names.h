// Names for the inputs of a list, which live as long as the program.
#pragma once

#include <cstddef>
#include <string_view>

namespace tilewright {

/// "x0", "x1" and so on. All from "x1000" on are "xs".
std::string_view numbered_name(std::size_t index);

}  // namespace tilewright
