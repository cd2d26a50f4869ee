// The driver that every copy strategy shares: it cuts tiles, deals them to threads, and writes them out.
#pragma once

#include <algorithm>
#include <utility>

#include "backends/cpu/copy/copy_kernel.h"
#include "backends/cpu/copy/programs.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/streaming.h"

namespace tilewright::cpu {

/// How a strategy wants a copy cut.
struct CopyTiling {
  Axes axes;
  int64_t element_bytes = 1;
  Lengths block;  ///< The least that its kernel can work on.
  int64_t tile_bytes = 0;
  bool stream = false;
  /// Put each tile together in a buffer, then write it out in whole runs. Otherwise the kernel writes the output.
  bool buffered = false;

  /// Tiles follow the input, so that its prefetchers keep going and what is repeated is read from cache.
  TileGrid grid() const { return {axes, grow_tile(axes, block, tile_bytes / element_bytes), {block, kIn}}; }
};

template <class Program>
class TiledCopy final : public CopyKernel {
 public:
  /// `compile` makes the Program for a shape of tile, given its axes.
  template <class Compile>
  TiledCopy(const CopyProblem& problem, const Target& target, const CopyTiling& tiling,
            CopyKernels::Mover<Program> mover, Compile compile)
      : origin_(problem.origin),
        element_bytes_(tiling.element_bytes),
        stream_(tiling.stream),
        mover_(mover),
        flush_(kernels_for<CopyKernels>(target).flush),
        grid_(tiling.grid()),
        workers_(plan_workers(target, grid_.tiles(), 2 * problem.bytes())) {
    for (std::size_t shape = 0; shape < grid_.shapes(); ++shape) {
      Axes tile = grid_.shape(shape);
      if (tiling.buffered) {
        flushes_.push_back(make_flush_program(tile, element_bytes_, stream_));
        buffer_bytes_ = std::max(buffer_bytes_, round_up(flushes_.back().buffer_bytes(), kWorkspaceAlignment));
      }
      programs_.push_back(compile(tile));
    }
  }

  void copy(const std::byte* in, std::byte* out, const Launch& launch) const override {
    in += origin_[kIn];
    out += origin_[kOut];
    if (grid_.tiles() == 1 && flushes_.empty() && !stream_) return mover_(programs_[0], in, out);
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      copy_tiles(in, out, launch.workspace + worker * buffer_bytes_, begin, end);
    });
  }

  int64_t workspace_bytes() const override { return workers_ * buffer_bytes_; }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {{"element bytes", {element_bytes_}}, {"tile", grid_.tile()},
            {"last tile", grid_.tail()},         {"cut axes", {grid_.cut_axes()}},
            {"tiles", {grid_.tiles()}},          {"threads", {workers_}},
            {"buffer bytes", {buffer_bytes_}},   {"streaming stores", {stream_ ? 1 : 0}}};
  }

 private:
  void copy_tiles(const std::byte* in, std::byte* out, std::byte* buffer, int64_t begin, int64_t end) const {
    TileGrid::Cursor cursor(grid_, begin);
    for (int64_t tile = begin; tile < end; ++tile) {
      const Offsets at = cursor.origin();
      const std::size_t shape = cursor.shape();
      cursor.advance();
      if (flushes_.empty()) {
        mover_(programs_[shape], in + at[kIn], out + at[kOut]);
        continue;
      }
      mover_(programs_[shape], in + at[kIn], buffer);
      std::span<const int64_t> next_lines;
      if (tile + 1 < end) next_lines = flushes_[cursor.shape()].input_lines;
      flush_(flushes_[shape], buffer, out + at[kOut], in + cursor.origin()[kIn], next_lines);
    }
    if (stream_) finish_streaming();
  }

  Offsets origin_;
  int64_t element_bytes_;
  bool stream_;
  CopyKernels::Mover<Program> mover_;
  decltype(CopyKernels::flush) flush_;
  TileGrid grid_;
  int workers_;
  int64_t buffer_bytes_ = 0;
  // One per shape of tile.
  std::vector<Program> programs_;
  std::vector<FlushProgram> flushes_;
};

}  // namespace tilewright::cpu
