#include "backends/cpu/conv/sliding/transposer.h"

#include "backends/cpu/conv/methods.h"

namespace tilewright::cpu {
namespace {

constexpr int64_t kSumBytes = sizeof(float);

/// The cells that so many adjacent windows span, with any padding.
int64_t reach_of(const WindowAxis& axis, int64_t windows) {
  return (windows - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

/// The rows of x that some rows of results read.
Range rows_read_by(const ConvProblem& problem, Range results) {
  const WindowAxis& axis = problem.axes[1];
  const int64_t top = results.first * axis.stride - axis.before;
  const int64_t first = std::clamp<int64_t>(top, 0, axis.length);
  return {first, std::clamp(top + reach_of(axis, results.count), first, axis.length) - first};
}

/// As many as keep small planes in the first cache, in whole vectors.
int64_t groups_per_tile(const ConvProblem& problem, const Target& target) {
  const int64_t unit = group_unit_of(problem, target);
  const int64_t elements = problem.in_channels * problem.in_length(1) * problem.in_length(2) +
                           problem.out_channels * problem.out_length(1) * problem.out_length(2);
  const int64_t units = target.l1_bytes / kSumBytes / unit / elements;
  return std::min(even_share(ceil_div(problem.groups, unit), units) * unit, problem.groups);
}

DataStrides adjacent_channels(int64_t groups, int64_t channels, int64_t columns, int64_t element_bytes) {
  const int64_t cell = groups * channels * element_bytes;
  return {.group = channels * element_bytes, .channel = element_bytes, .cell = {0, columns * cell, cell}};
}

void move_rows(const BoxMover& mover, const Extents& box, const std::byte* from, const DataStrides& from_strides,
               std::byte* to, const DataStrides& to_strides) {
  BoxAxes axes;
  axes.add(box.groups, to_strides.group, from_strides.group)
      .add(box.channels, to_strides.channel, from_strides.channel);
  for (const std::size_t i : {1, 2}) axes.add(box.cells[i], to_strides.cell[i], from_strides.cell[i]);
  mover.move(axes, from, to);
}

}  // namespace

Verdict consider_transposing(const ConvProblem& problem, const Target& target) {
  if (problem.transposed) return Verdict::cannot("the convolution is transposed");
  if (problem.in_length(0) != 1 || problem.out_length(0) != 1) return Verdict::cannot("there are several slices");
  const int64_t most_elements = target.l2_bytes / 2 / kSumBytes / group_unit_of(problem, target);
  const int64_t rows = std::min(reach_of(problem.axes[1], 2), problem.in_length(1));
  if (rows * problem.in_channels * problem.in_length(2) > most_elements ||
      problem.out_channels * problem.out_length(2) > most_elements)
    return Verdict::passes("a row of windows would overflow the cache");

  // A tile has one image. On Zen 5, 32 images of 32 results took three times as long as in tiles of many.
  constexpr int64_t kManyImages = 8;
  constexpr int64_t kFewResults = 512;
  if (problem.images >= kManyImages &&
      problem.groups * problem.out_channels * problem.out_length(1) * problem.out_length(2) <= kFewResults)
    return Verdict::passes("the images are many and tiny");
  const int64_t lanes = target.vector_bytes() / kSumBytes;
  if (problem.out_channels >= 2 * lanes || consider_winograd(problem, target).reason.empty())
    return Verdict::passes("the groups are wide enough for a GEMM");
  const bool has_narrow_groups = problem.in_channels <= 2;
  const bool has_short_rows = problem.out_length(1) == 1
                                  ? problem.out_length(2) < kFewestLineVectors * lanes
                                  : problem.out_length(2) <= (problem.axes[2].stride > 1 ? lanes : lanes / 2);
  if (has_short_rows || problem.out_channels >= lanes ||
      (has_narrow_groups ? problem.taps() >= kFewestTapsToTranspose : problem.dtype != DType::f32))
    return Verdict::takes();
  return Verdict::passes("positions fill the lanes, with no transposition");
}

ConvProblem with_transposed_x(ConvProblem problem, const Target& target) {
  // The last tile also takes any groups that would not fill a vector.
  const int64_t groups =
      std::min(groups_per_tile(problem, target) + problem.groups % group_unit_of(problem, target), problem.groups);
  problem.x = adjacent_channels(groups, problem.in_channels, problem.in_length(2), size_of(problem.dtype));
  return problem;
}

Extents transposed_tile(const ConvProblem& problem, const ChannelDesign& design, const Target& target) {
  const int64_t groups = groups_per_tile(problem, target);
  const int64_t unit = design.row_unit();
  const int64_t units = ceil_div(problem.out_length(1), unit);
  const int64_t new_rows = std::min(problem.axes[1].stride, problem.in_length(1));
  const int64_t row_elements =
      problem.in_channels * new_rows * problem.in_length(2) + problem.out_channels * problem.out_length(2);
  const int64_t unit_bytes = memory_product(unit * groups * kSumBytes, row_elements);
  const int64_t pieces = ceil_div(target.cores, problem.images * ceil_div(problem.groups, groups));
  const int64_t rows = even_share(units, std::min(target.l2_bytes / 4 / unit_bytes, ceil_div(units, pieces)));
  return {
      1, groups, problem.out_channels, {1, std::min(rows * unit, problem.out_length(1)), problem.out_length(2)}};
}

Transposer::Transposer(const ConvProblem& problem, const Extents& most, int64_t result_bytes, const Target& target,
                       Arena& arena)
    : problem_(problem),
      cell_strides_(with_transposed_x(problem, target).x),
      result_strides_(adjacent_channels(cell_strides_.cell[2] / cell_strides_.group, problem.out_channels,
                                        most.cells[2], result_bytes)),
      cell_mover_(size_of(problem.dtype), target),
      result_mover_(result_bytes, target),
      // A kernel that permutes its lanes loads up to a vector beyond a cell's last channel.
      cells_at_(arena.add(memory_product(std::min(reach_of(problem.axes[1], most.cells[1]), problem.in_length(1)),
                                         cell_strides_.cell[1]) +
                          target.vector_bytes())),
      results_at_(arena.add(memory_product(most.cells[1], result_strides_.cell[1]))) {}

const std::byte* Transposer::read(const Box& tile, const std::byte* x, std::byte* scratch) const {
  const Range rows = rows_read_by(problem_, tile.cells[1]);
  move_rows(cell_mover_, {1, tile.groups.count, problem_.in_channels, {1, rows.count, problem_.in_length(2)}},
            x + (tile.offset(problem_.x) + rows.first * problem_.x.cell[1]), problem_.x, scratch + cells_at_,
            cell_strides_);
  return scratch + (cells_at_ - tile.offset(cell_strides_) - rows.first * cell_strides_.cell[1]);
}

void Transposer::write(const Box& tile, std::byte* scratch, std::byte* to, const DataStrides& strides) const {
  move_rows(result_mover_,
            {1, tile.groups.count, tile.channels.count, {1, tile.cells[1].count, tile.cells[2].count}},
            results(scratch), result_strides_, to, strides);
}

}  // namespace tilewright::cpu
