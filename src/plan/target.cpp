#include "plan/target.h"

#include <vector>

#include "core/fail.h"
#include "core/integers.h"
#include "core/lazy.h"

namespace tilewright {
namespace {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;

void check_range(std::string_view op, std::string_view field, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most)
    fail(op, "target.", field, " is ", value, ", but must be ", least, " to ", most);
}

}  // namespace

std::string_view name_of(InstructionSet isa) {
  switch (isa) {
    case InstructionSet::sse4: return "sse4";
    case InstructionSet::avx2: return "avx2";
    case InstructionSet::avx512: return "avx512";
    case InstructionSet::neon: return "neon";
  }
  return "unknown";
}

int64_t Target::vector_bytes() const noexcept {
  switch (isa) {
    case InstructionSet::avx512: return 64;
    case InstructionSet::avx2: return 32;
    default: return 16;
  }
}

std::span<const Target> typical_targets() {
  static constinit Lazy<std::vector<Target>> targets;
  return targets.get([] {
    return std::vector<Target>{
        {"sse4", InstructionSet::sse4, 4, 32 * kKiB, 256 * kKiB, 8 * kMiB},
        {"avx2", InstructionSet::avx2, 8, 32 * kKiB, 512 * kKiB, 32 * kMiB},
        {"avx512", InstructionSet::avx512, 32, 48 * kKiB, 2 * kMiB, 60 * kMiB},
        {"neon", InstructionSet::neon, 64, 64 * kKiB, 1 * kMiB, 32 * kMiB},
    };
  });
}

void check_target(std::string_view op, const Target& target) {
  check_range(op, "isa", static_cast<int64_t>(target.isa), 0, static_cast<int64_t>(InstructionSet::neon));
  check_range(op, "cores", target.cores, 1, kMaxThreads);
  // The upper limits bound tiles, and so a plan's tables and workspace.
  check_range(op, "l1_bytes", target.l1_bytes, 256, kMiB);
  check_range(op, "l2_bytes", target.l2_bytes, 256, 64 * kMiB);
  check_range(op, "l3_bytes", target.l3_bytes, 256, kMiB * kMiB);
}

}  // namespace tilewright
