#pragma once

#include <string>
#include <string_view>

namespace tilewright::sim {

/// Makes C++ of preprocessed Ascend C, and keeps every line where it was. `kernel<<<...>>>` becomes a launcher, and
/// the marker of __mix__, __cube__ or __vector__ becomes the first statement of its function.
std::string rewrite(std::string_view source);

}  // namespace tilewright::sim
