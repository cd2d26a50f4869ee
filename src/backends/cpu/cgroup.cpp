#include "backends/cpu/cgroup.h"

#include <algorithm>
#include <fstream>

namespace tilewright::cpu {
namespace {

std::optional<int64_t> quota_of_group(const std::string& folder) {
  // "No limit" is "max" in version 2, which fails to parse, and -1 in version 1.
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return ceil_div(quota, period);
}

}  // namespace

std::optional<int64_t> cgroup_cpu_quota(const std::string& membership, const std::string& root) {
  std::optional<int64_t> tightest;
  std::ifstream lines(membership);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path)) {
    const bool version_2 = controllers.empty();
    if (!version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = version_2 ? root : root + "/cpu";
    // Every ancestor's limit holds too. In a container, only the mount's own may be visible.
    for (;; path.erase(path.rfind('/'))) {
      if (const auto quota = quota_of_group(mount + path)) tightest = std::min(*quota, tightest.value_or(*quota));
      if (path.find('/') == std::string::npos) break;
    }
  }
  return tightest;
}

}  // namespace tilewright::cpu
