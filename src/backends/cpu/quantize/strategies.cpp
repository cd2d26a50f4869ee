#include "backends/cpu/strategies.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/quantize/kernels.h"
#include "ops/quantize.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {
namespace {

constexpr int64_t kSumBytes = 4;

Axes with_two_axes(Axes axes) {
  while (axes.size() < 2) axes.insert(axes.begin(), Axis{});
  return axes;
}

/// A tile is some rows of the two innermost axes. Rows whose elements are not adjacent go through a buffer.
class Quantize final : public Kernel {
 public:
  Quantize(const QuantizeProblem& problem, const Target& target)
      : output_(problem.output),
        result_bytes_(size_of(output_.dtype)),
        axes_(with_two_axes(problem.axes)),
        grid_(axes_, tile_of(target), {}),
        buffer_bytes_(round_up(grid_.tile().end()[-2] * grid_.tile().back() * kSumBytes, kWorkspaceAlignment)),
        workers_(plan_workers(target, grid_.tiles(), volume(axes_) * (kSumBytes + result_bytes_))),
        gather_(kSumBytes, target),
        scatter_(result_bytes_, target),
        finish_(kernels_for<QuantizeKernels>(target).finisher(output_.dtype)) {}

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      for (TileGrid::Cursor tile(grid_, begin); begin++ < end; tile.advance())
        finish(tile, launch, launch.workspace + worker * 2 * buffer_bytes_);
    });
  }

  int64_t workspace_bytes() const override { return workers_ * 2 * buffer_bytes_; }
  int threads() const override { return workers_; }
  Tiling tiling() const override {
    return {{"tile", grid_.tile()}, {"tiles", {grid_.tiles()}}, {"threads", {workers_}}};
  }

 private:
  Lengths tile_of(const Target& target) const {
    Lengths tile = innermost_tile(axes_, target.l1_bytes / 2 / kSumBytes);
    std::fill(tile.begin(), tile.end() - 2, 1);
    return tile;
  }

  void finish(const TileGrid::Cursor& tile, const Launch& launch, std::byte* buffers) const {
    const Offsets& across = axes_.end()[-2].stride;
    const Offsets& along = axes_.back().stride;
    FinishedRows rows{.sums = launch.input(0) + tile.origin()[kIn],
                      .sum_pitch = across[kIn],
                      .out = launch.output(0) + tile.origin()[kOut],
                      .out_pitch = across[kOut],
                      .rows = tile.along(axes_.size() - 2).count,
                      .count = tile.along(axes_.size() - 1).count,
                      .channels_along_rows = along[QuantizeProblem::kChannel] != 0,
                      .first_channel = tile.origin()[QuantizeProblem::kChannel],
                      .channels_per_row = across[QuantizeProblem::kChannel],
                      .scale = output_.scale.data(),
                      .zero_point = output_.zero_point.data(),
                      .relu = output_.relu};
    if (along[kIn] != kSumBytes) {
      rows.sum_pitch = rows.count * kSumBytes;
      gather_.move(BoxAxes().add(rows.rows, rows.sum_pitch, across[kIn]).add(rows.count, kSumBytes, along[kIn]),
                   rows.sums, buffers);
      rows.sums = buffers;
    }
    if (along[kOut] == result_bytes_) return finish_(rows);
    std::byte* const out = std::exchange(rows.out, buffers + buffer_bytes_);
    rows.out_pitch = rows.count * result_bytes_;
    finish_(rows);
    scatter_.move(
        BoxAxes().add(rows.rows, across[kOut], rows.out_pitch).add(rows.count, along[kOut], result_bytes_),
        rows.out, out);
  }

  Output output_;
  int64_t result_bytes_;
  Axes axes_;
  TileGrid grid_;
  int64_t buffer_bytes_;
  int workers_;
  BoxMover gather_;
  BoxMover scatter_;
  Finisher finish_;
};

constexpr auto kStrategies = std::to_array<Strategy<QuantizeProblem>>({
    {"rows", takes_anything<QuantizeProblem>, build_as<Quantize, QuantizeProblem>},
});

}  // namespace

template <>
Strategies<QuantizeProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
