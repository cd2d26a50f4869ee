#include "backends/cpu/pool/max/summer.h"

#include <cstring>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/pool/max/box_sizes.h"

namespace tilewright::cpu {
namespace {

int64_t wide_bytes(DType dtype) { return dtype == DType::f64 ? 8 : 4; }

int64_t windows_per_plane(const Pooling& pooling) {
  return pooling.axes[kDepth].windows * pooling.axes[kHeight].windows * pooling.axes[kWidth].windows;
}

bool needs_long_sums(const Pooling& pooling) {
  // Each plain addition may lose half an ulp, and this many keep the promised accuracy.
  constexpr int64_t kMostPlainTerms = 64;
  int64_t terms = 1;
  for (const WindowAxis& axis : pooling.axes) terms *= std::min(axis.most_windows_over(1), axis.kernel);
  return terms > kMostPlainTerms;
}

/// Whether it is quicker to round the winners' sums one by one than every cell's in vectors.
bool is_sparse(const Pooling& pooling) {
  constexpr int64_t kCellsPerWindow = 32;
  return sum_bytes(pooling) != size_of(pooling.dtype) &&
         pooling.plane_cells() / kCellsPerWindow >= windows_per_plane(pooling);
}

}  // namespace

int64_t sum_bytes(const Pooling& pooling) { return wide_bytes(pooling.dtype) * (needs_long_sums(pooling) ? 2 : 1); }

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
      piece_(indices.piece.value_or(most_windows_over(pooling, chunk))),
      has_one_piece_(piece_ == most_windows_over(pooling, chunk)),
      order_(order),
      sum_bytes_(sum_bytes(pooling)),
      spare_sums_(order == Order::planar ? kLineBytes / 4 : std::max(chunk[kChannel], kLineBytes / 4)),
      sums_bytes_(round_up((cells_in(chunk) + spare_sums_) * sum_bytes_, kLineBytes)),
      values_bytes_(has_one_piece_ && is_sparse(pooling)
                        ? round_up((cells_in(chunk) + spare_sums_) * size_of(pooling.dtype), kLineBytes)
                        : 0),
      full_channels_(chunk[kChannel]),
      lanes_(float_lanes(target)),
      kernels_(kernels_for<IndexKernelTable>(target).sum(pooling.dtype, indices.bytes, needs_long_sums(pooling))),
      grad_({each_axis(pooling, &WindowAxis::windows), grad, size_of(pooling.dtype), piece_, order}, target),
      dx_({each_axis(pooling, &WindowAxis::length), dx, size_of(pooling.dtype), chunk, order}, stream, target) {
  const int64_t size = size_of(pooling.dtype);
  if (order == Order::channels_last && grad[kChannel] == size && dx[kChannel] == size && has_one_piece_ &&
      gathering_pays(pooling)) {
    gather_ = kernels_for<SpreadKernelTable>(target).find(pooling.dtype, indices.bytes).gather;
  }
  run_.channel_step = order == Order::planar ? 0 : indices.steps.channel;
  run_.planes = 1;
  if (const int64_t windows = windows_per_plane(pooling);
      order == Order::planar && 2 * windows <= Scatter::kBatch) {
    for (int64_t i = 0; i < round_down(Scatter::kBatch, windows); ++i) planes_.push_back(i / windows);
  }
  run_.divider = ExactDivider(indices.steps.cell);

  const int64_t last_channels = (pooling.axes[kChannel].length - 1) % full_channels_ + 1;
  for (const int64_t channels : {full_channels_, last_channels}) {
    const int64_t lanes = order == Order::planar ? 1 : channels;
    std::vector<std::uint32_t>& table = channels_[channels == full_channels_ ? 0 : 1];
    table.resize(round_down(Scatter::kBatch, lanes));
    for (std::size_t i = 0; i < table.size(); ++i) table[i] = i % lanes;
  }
}

void Summer::write(const std::byte* grad, const IndicesOf& indices_of, std::byte* dx, const Box& cells,
                   std::byte* scratch, BufferedWriter& writer) const {
  const Box windows = windows_over(pooling_, cells);
  const bool any = cells_in(extent_of(windows)) > 0;
  if (gather_ != nullptr && cells[kChannel].count >= lanes_ && any)
    return gather(grad, windows, indices_of(windows), dx, cells);
  const int64_t size = size_of(pooling_.dtype);
  const int64_t count = cells_in(extent_of(cells));
  const auto covers = [&](PoolAxis axis) {
    const Range reached = pooling_.axes[axis].cells_of(windows[axis]);
    return reached.first >= cells[axis].first && reached.end() <= cells[axis].end();
  };
  Scatter run = run_;
  run.all_inside = indices_.are_trusted && any && covers(kDepth) && covers(kHeight) && covers(kWidth);
  const bool sums_are_values = sum_bytes_ == size;
  const bool in_place = run.all_inside && !dx_.streams() && dx_.is_dense();
  std::byte* const buffer = scratch + sums_bytes_ + values_bytes_;
  run.values = in_place ? dx_.corner(dx, cells) : scratch + (sums_are_values ? 0 : sums_bytes_);
  run.sums = sums_are_values ? run.values : scratch;

  const bool sparse = values_bytes_ > 0;
  BoxView terms{};
  BoxView indices{};
  const auto take = [&](Scatter::Step step) {
    run.step = step;
    for_each_part(windows, piece_, [&](const Box& piece) {
      // The three steps of a sparse sum share its one piece.
      if (!sparse || step == Scatter::Step::clear) {
        terms = grad_.read(grad, piece, buffer);
        indices = indices_of(piece);
      }
      scatter(run, terms, piece, indices, cells);
    });
  };
  sparse ? take(Scatter::Step::clear)
         : static_cast<void>(std::memset(run.sums, 0, (count + (run.all_inside ? 0 : spare_sums_)) * sum_bytes_));
  take(Scatter::Step::add);
  if (sparse) {
    std::memset(run.values, 0, count * size);
    take(Scatter::Step::round);
  }
  if (sparse || sums_are_values) {
    if (!in_place) dx_.copy(dx, cells, run.values, writer);
    return;
  }
  dx_.write(dx, cells, buffer, writer, [&](int64_t first, int64_t some, std::byte* to) {
    kernels_.sums_to_values(run.sums + first * sum_bytes_, to, some);
  });
}

void Summer::gather(const std::byte* grad, const Box& windows, const BoxView& indices, std::byte* dx,
                    const Box& cells) const {
  std::byte* const corner = dx_.corner(dx, cells);
  const int64_t vector_bytes = lanes_ * 4;
  const bool stream = dx_.streams() && dx_.is_dense() && bytes_to_line_start(corner) % vector_bytes == 0 &&
                      cells[kChannel].count % (2 * lanes_) == 0;
  gather_({pooling_.axes, cells, windows, grad_.read(grad, windows, nullptr), indices, indices_.steps, corner,
           dx_.strides(), stream});
}

void Summer::scatter(Scatter run, const BoxView& grad, const Box& windows, const BoxView& indices,
                     const Box& cells) const {
  std::byte* const sums = run.sums;
  std::byte* const values = run.values;
  const int64_t size = size_of(pooling_.dtype);
  const bool planar = order_ == Order::planar;
  const IndexSteps steps = indices_.steps;
  const int64_t channels = cells[kChannel].count;
  const std::vector<std::uint32_t>& table = channels_[channels == full_channels_ ? 0 : 1];
  const int64_t first_cell =
      (cells[kDepth].first * pooling_.axes[kHeight].length + cells[kHeight].first) * pooling_.axes[kWidth].length +
      cells[kWidth].first;
  const int64_t first_index =
      cells[kImage].first * steps.image + cells[kChannel].first * steps.channel + first_cell * steps.cell;
  run.cells = cells[kDepth].count * cells[kHeight].count * cells[kWidth].count;
  run.lanes = planar ? 1 : channels;
  run.channels = table.data();
  run.batch = std::ssize(table);

  const auto scatter_run = [&](const PoolIndex& at, int64_t count) {
    run.grad = grad.corner + dot(at, grad.strides);
    run.indices = indices.corner + dot(at, indices.strides);
    run.count = count;
    run.sums = sums + at[kChannel] * run.cells * sum_bytes_;
    run.values = values + at[kChannel] * run.cells * size;
    run.first_index = first_index + at[kChannel] * steps.channel;
    kernels_.scatter(run);
  };
  const PoolIndex extent = extent_of(windows);
  const std::size_t inner = std::min(axes_in_a_run(extent, grad.strides, order_, size),
                                     axes_in_a_run(extent, indices.strides, order_, indices_.bytes));
  const int64_t plane_windows = extent[kDepth] * extent[kHeight] * extent[kWidth];
  if (inner < BoxAxes{}.size() || planes_.empty() || plane_windows != windows_per_plane(pooling_)) {
    // A planar run stays within its plane.
    return for_each_run(extent, order_, std::min(inner, BoxAxes{}.size() - (planar ? 1 : 0)), scatter_run);
  }
  run.channels = planes_.data();
  run.channel_step = steps.channel;
  const int64_t most = std::ssize(planes_) / plane_windows;
  for (int64_t plane = 0; plane < channels; plane += most) {
    run.planes = std::min(most, channels - plane);
    scatter_run({0, plane}, run.planes * plane_windows);
  }
}

}  // namespace tilewright::cpu
