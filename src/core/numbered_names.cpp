#include "core/numbered_names.h"

#include <string>
#include <vector>

#include "core/lazy.h"

namespace tilewright {

std::string_view numbered_name(std::size_t index) {
  constexpr std::size_t kNames = 1000;
  static constinit Lazy<std::vector<std::string>> names;
  if (index >= kNames) return "xs";
  return names.get([] {
    std::vector<std::string> all(kNames, "x");
    for (std::size_t i = 0; i < kNames; ++i) all[i] += std::to_string(i);
    return all;
  })[index];
}

}  // namespace tilewright
