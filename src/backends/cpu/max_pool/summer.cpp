#include "backends/cpu/max_pool/summer.h"

#include <cstring>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/max_pool/box_sizes.h"

namespace tilewright::cpu {
namespace {

int64_t wide_bytes(DType dtype) { return dtype == DType::f64 ? 8 : 4; }

bool is_compensated(const Pooling& pooling) {
  // Each plain addition may lose half an ulp, and this many keep the promised accuracy.
  constexpr int64_t kMostPlainTerms = 64;
  int64_t terms = 1;
  for (const WindowAxis& axis : pooling.axes) terms *= std::min(axis.most_windows_over(1), axis.kernel);
  return terms > kMostPlainTerms;
}

}  // namespace

int64_t sum_bytes(const Pooling& pooling) { return wide_bytes(pooling.dtype) * (is_compensated(pooling) ? 2 : 1); }

Box windows_over(const Pooling& pooling, const Box& cells) {
  Box windows = cells;
  for (const PoolAxis axis : {kDepth, kHeight, kWidth})
    windows[axis] = pooling.axes[axis].windows_over(cells[axis]);
  return windows;
}

Summer::Summer(const Pooling& pooling, const PoolIndex& grad, const PoolIndex& dx, Indices indices,
               const PoolIndex& chunk, Order order, bool stream, const Target& target)
    : pooling_(pooling),
      indices_(indices),
      order_(order),
      sum_bytes_(sum_bytes(pooling)),
      sums_bytes_(round_up(cells_in(chunk) * sum_bytes_, kLineBytes)),
      full_channels_(chunk[kChannel]),
      kernels_(kernels_for<IndexKernelTable>(target).sum(pooling.dtype, indices.bytes, is_compensated(pooling))),
      grad_({each_axis(pooling, &WindowAxis::windows), grad, size_of(pooling.dtype),
             most_windows_over(pooling, chunk), order},
            target),
      dx_({each_axis(pooling, &WindowAxis::length), dx, size_of(pooling.dtype), chunk, order}, stream, target),
      dx_strides_(dx),
      in_place_(sum_bytes_ == size_of(pooling.dtype) && !dx_.streams()) {
  const int64_t last_channels = (pooling.axes[kChannel].length - 1) % full_channels_ + 1;
  for (const int64_t channels : {full_channels_, last_channels}) {
    const int64_t lanes = order == Order::planar ? 1 : channels;
    std::vector<std::uint32_t>& table = channels_[channels == full_channels_ ? 0 : 1];
    table.resize(round_down(Scatter::kBatch, lanes));
    for (std::size_t i = 0; i < table.size(); ++i) table[i] = i % lanes;
  }
}

void Summer::write(const std::byte* grad, const Box& windows, const BoxView& indices, std::byte* dx,
                   const Box& cells, std::byte* scratch, BufferedWriter& writer) const {
  const PoolIndex extent = extent_of(cells);
  const bool in_place = in_place_ && axes_in_a_run(extent, dx_strides_, order_, sum_bytes_) == BoxAxes{}.size();
  std::byte* const sums = in_place ? dx + offset_of(cells, dx_strides_) : scratch;
  std::byte* const buffer = scratch + sums_bytes_;
  std::memset(sums, 0, cells_in(extent) * sum_bytes_);
  if (cells_in(extent_of(windows)) > 0) add(grad_.read(grad, windows, buffer), windows, indices, cells, sums);
  if (in_place) return;
  dx_.write(dx, cells, buffer, writer, [&](int64_t first, int64_t count, std::byte* to) {
    kernels_.sums_to_values(sums + first * sum_bytes_, to, count);
  });
}

void Summer::add(const BoxView& grad, const Box& windows, const BoxView& indices, const Box& cells,
                 std::byte* sums) const {
  const bool planar = order_ == Order::planar;
  const IndexSteps steps = indices_.steps;
  const int64_t channels = cells[kChannel].count;
  const std::vector<std::uint32_t>& table = channels_[channels == full_channels_ ? 0 : 1];
  const int64_t first_cell =
      (cells[kDepth].first * pooling_.axes[kHeight].length + cells[kHeight].first) * pooling_.axes[kWidth].length +
      cells[kWidth].first;
  const int64_t first_index =
      cells[kImage].first * steps.image + cells[kChannel].first * steps.channel + first_cell * steps.cell;
  Scatter run{};
  run.cells = cells[kDepth].count * cells[kHeight].count * cells[kWidth].count;
  run.lanes = planar ? 1 : channels;
  run.channels = table.data();
  run.batch = std::ssize(table);
  run.channel_step = planar ? 0 : steps.channel;
  run.cell_step = steps.cell;

  const PoolIndex extent = extent_of(windows);
  // A planar run stays within its plane.
  const std::size_t inner = std::min({axes_in_a_run(extent, grad.strides, order_, size_of(pooling_.dtype)),
                                      axes_in_a_run(extent, indices.strides, order_, indices_.bytes),
                                      BoxAxes{}.size() - (planar ? 1 : 0)});
  for_each_run(extent, order_, inner, [&](const PoolIndex& at, int64_t count) {
    run.grad = grad.corner + dot(at, grad.strides);
    run.indices = indices.corner + dot(at, indices.strides);
    run.count = count;
    run.sums = sums + at[kChannel] * run.cells * sum_bytes_;
    run.first_index = first_index + at[kChannel] * steps.channel;
    kernels_.scatter(run);
  });
}

}  // namespace tilewright::cpu
