// Packing and writing back would wait for memory, while the micro-kernels leave memory idle. So a client lists the
// cache lines that it will need next, and the micro-kernels prefetch one in each pass of their loops.
#pragma once

#include <algorithm>

#include "backends/cpu/arena.h"
#include "backends/cpu/gemm/micro_kernels.h"
#include "backends/cpu/streaming.h"

namespace tilewright::cpu {

class PrefetchLister {
 public:
  /// Where the list lies in a worker's scratch memory.
  struct Room {
    /// Makes room for tiles of about that size. More lines than half the cache has would only evict each other.
    Room(int64_t tile_bytes, const Target& target, Arena& arena)
        : Room(std::min(tile_bytes, target.l2_bytes / 2), arena) {}
    Room(int64_t bytes, Arena& arena)
        : lines(bytes / kLineBytes),
          offset(arena.add((lines + PrefetchList::kSpare) * int64_t{sizeof(std::uintptr_t)})) {}

    int64_t lines;
    int64_t offset;
  };

  PrefetchLister(const Room& room, std::byte* scratch)
      : first_(reinterpret_cast<std::uintptr_t*>(scratch + room.offset)),
        end_(first_),
        limit_(first_ + room.lines) {}

  /// Lists the lines from the byte at `address` to the byte `span` beyond it, as far as there is room.
  void add(const std::byte* address, int64_t span) {
    const auto first = reinterpret_cast<std::uintptr_t>(address);
    const int64_t beyond_first = static_cast<int64_t>(first % kLineBytes) + span;
    const int64_t lines = std::min(beyond_first / kLineBytes + 1, limit_ - end_);
    std::uintptr_t* const entries = std::exchange(end_, end_ + lines);
    const std::uintptr_t distance = first - reinterpret_cast<std::uintptr_t>(entries);
    for (int64_t line = 0; line < lines; ++line) entries[line] = distance + line * (kLineBytes - sizeof(*entries));
  }

  /// Does the same for `runs` addresses that lie `stride` bytes apart.
  void add_runs(const std::byte* address, int64_t span, int64_t runs, int64_t stride) {
    std::uintptr_t* const entries = end_;
    add(address, span);
    // Runs that start elsewhere in their lines may reach one line further.
    if (stride % kLineBytes != 0) add(address + span, 0);
    const int64_t per_run = end_ - entries;
    const int64_t total = std::min(per_run * runs, limit_ - entries);
    // Each round doubles the list in one vectorised loop. A loop for each run took 4% of a product of 128 rows.
    for (int64_t done = per_run, done_runs = 1; done < total; done *= 2, done_runs *= 2) {
      const auto shift = static_cast<std::uintptr_t>(done_runs * stride) - done * sizeof(*entries);
      std::transform(entries, entries + std::min(done, total - done), entries + done,
                     [shift](std::uintptr_t entry) { return entry + shift; });
    }
    end_ = entries + total;
  }

  PrefetchList finish() const {
    if (end_ == first_) return PrefetchList::empty();
    std::fill_n(end_, PrefetchList::kSpare, 0);
    return {first_, end_};
  }

 private:
  std::uintptr_t* first_;
  std::uintptr_t* end_;
  std::uintptr_t* limit_;
};

}  // namespace tilewright::cpu
