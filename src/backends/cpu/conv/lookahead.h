// Staging and writing back would wait for memory, while the micro-kernels leave it idle. So these fetch the lines
// that those will need, one for each turn of their loops.
#pragma once

#include <cstdlib>

#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/conv/product_kernels.h"
#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/streaming.h"

namespace tilewright::cpu {

/// Lists the lines of some boxes.
class Lookahead {
 public:
  /// Where the list lies in a worker's scratch memory.
  struct Room {
    /// For tiles of about that size. More lines than half the cache has would only push each other out.
    Room(int64_t tile_bytes, const Target& target, Arena& arena)
        : lines(std::min(tile_bytes, target.l2_bytes / 2) / kLineBytes),
          offset(arena.add((lines + Fetches::kSpare) * int64_t{sizeof(std::uintptr_t)})) {}

    int64_t lines;
    int64_t offset;
  };

  Lookahead(const Room& room, std::byte* scratch)
      : first_(reinterpret_cast<std::uintptr_t*>(scratch + room.offset)),
        end_(first_),
        limit_(first_ + room.lines) {}

  void add(const std::byte* tensor, const DataStrides& strides, const Box& box) {
    BoxAxes axes;
    int64_t origin = box.offset(strides);
    const auto add_axis = [&](int64_t length, int64_t stride) {
      axes.add(length, std::abs(stride), std::abs(stride));
      origin += std::min<int64_t>((length - 1) * stride, 0);
    };
    add_axis(box.images.count, strides.image);
    add_axis(box.groups.count, strides.group);
    add_axis(box.channels.count, strides.channel);
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      origin += box.cells[i].first * strides.cell[i];
      add_axis(box.cells[i].count, strides.cell[i]);
    }
    const Axis inner = axes.take();
    if (inner.stride[kIn] > kLineBytes) return;
    axes.for_each([&](const Offsets& at) {
      const auto first = reinterpret_cast<std::uintptr_t>(tensor + origin + at[kIn]);
      const auto beyond_first = static_cast<int64_t>(first % kLineBytes) + (inner.length - 1) * inner.stride[kIn];
      const int64_t lines = std::min(beyond_first / kLineBytes + 1, limit_ - end_);
      std::uintptr_t* const entries = std::exchange(end_, end_ + lines);
      for (int64_t line = 0; line < lines; ++line) entries[line] = first + line * kLineBytes;
    });
  }

  Fetches finish() const {
    std::fill_n(end_, Fetches::kSpare, reinterpret_cast<std::uintptr_t>(end_));
    return {first_, end_};
  }

 private:
  std::uintptr_t* first_;
  std::uintptr_t* end_;
  std::uintptr_t* limit_;
};

}  // namespace tilewright::cpu
