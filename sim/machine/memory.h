// The memories, each with what the checker keeps about it.
#pragma once

#include <map>
#include <vector>

#include "machine/chip.h"
#include "machine/shadow.h"

namespace tilewright::sim {

/// What local memory holds before anything is written: a small number in every format, so that it traps nowhere.
inline constexpr std::uint8_t kPoison = 0xA5;

struct LocalMemory {
  explicit LocalMemory(int64_t capacity)
      : bytes(capacity, kPoison),
        undefined(capacity, 0xFF),
        written_by(capacity / kBlock),
        is_exposed(capacity / kBlock) {}

  std::vector<std::uint8_t> bytes;
  /// A bit for each bit that was never written, or was computed from such a one.
  std::vector<std::uint8_t> undefined;
  std::vector<uint64_t> written_by;  ///< For each block, the last instruction to finish a repeat in it.
  Shadow shadow;
  std::vector<bool> is_exposed;  ///< For each block, whether the kernel has taken an address in its buffer.
};

struct GlobalMemory {
  static constexpr int64_t kCacheLine = 64;

  /// An allocation, as the kernel has used it.
  struct Allocation {
    bool is_read = false;
    std::map<int64_t, std::pair<int64_t, Site>> outputs;  ///< The declared extents that were written to, by start.
  };

  Shadow shadow;  ///< By address.
  std::map<int64_t, Allocation> allocations;
  /// The scalar writes that are still in a cache: by line, and then by core.
  std::map<int64_t, std::map<int64_t, Site>> dirty_lines;
  int64_t bytes_moved = 0;
  uint64_t writes = 0;
};

}  // namespace tilewright::sim
