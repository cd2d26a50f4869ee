#pragma once

#include <optional>
#include <string>

#include "core/integers.h"

namespace tilewright::cpu {

/// The cores' worth of time, rounded up, that this process's control groups allow; nothing if they set no limit.
/// `membership` is the file that lists those groups, and `root` is where they are mounted.
std::optional<int64_t> cgroup_cpu_quota(const std::string& membership, const std::string& root);

}  // namespace tilewright::cpu
