#include "backends/cpu/cgroup.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace tilewright::cpu {
namespace {

std::optional<int64_t> quota_with(const char* membership,
                                  std::initializer_list<std::pair<const char*, const char*>> files) {
  const std::filesystem::path root = ::testing::TempDir() + "tilewright-cgroup-" + std::to_string(getpid());
  std::filesystem::create_directories(root);
  std::ofstream(root / "membership") << membership;
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }
  const auto quota = cgroup_cpu_quota(root / "membership", root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Cgroup, TheTightestLimitHolds) {
  EXPECT_EQ(quota_with("0::/\n", {{"cpu.max", "250000 100000\n"}}), 3);
  EXPECT_EQ(quota_with("0::/a/b\n", {{"a/b/cpu.max", "800000 100000\n"}, {"a/cpu.max", "200000 100000\n"}}), 2);
  EXPECT_EQ(quota_with("3:cpuset:/x\n2:cpu,cpuacct:/hidden\n",
                       {{"cpu/cpu.cfs_quota_us", "50000\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(Cgroup, NoLimitGivesNothing) {
  EXPECT_EQ(quota_with("0::/\n", {{"cpu.max", "max 100000\n"}}), std::nullopt);
  EXPECT_EQ(quota_with("2:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
  EXPECT_EQ(quota_with("", {}), std::nullopt);
}

}  // namespace
}  // namespace tilewright::cpu
