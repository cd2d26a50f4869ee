#include "backends/cpu/strategies.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <optional>

#include "backends/cpu/copy/tiled_copy.h"

namespace tilewright::cpu {
namespace {

/// The narrowest vector, and the unit that shuffles work in.
constexpr int64_t kBlockBytes = ShuffleProgram::kBytes;

// From this length on, a run streams by itself, as the lines that it fills only in part are few.
constexpr int64_t kLongRunBytes = 4096;

bool is_power_of_two_up_to(int64_t value, int64_t limit) {
  return value <= limit && std::has_single_bit(static_cast<std::uint64_t>(value));
}

std::size_t log2(int64_t power_of_two) { return std::countr_zero(static_cast<std::uint64_t>(power_of_two)); }

/// Blocks of one cell, and tiles whose input, buffer and output all stay in the first cache.
CopyTiling default_tiling(const CopyProblem& problem, const Target& target) {
  int64_t bytes_read = problem.run_bytes;
  for (const Axis& axis : problem.axes) bytes_read *= axis.stride[kIn] != 0 ? axis.length : 1;
  const bool stream = should_stream(target, bytes_read + problem.bytes());
  return {problem.axes, problem.run_bytes, Lengths(problem.axes.size(), 1), target.l1_bytes / 4, stream, stream};
}

/// For the kernels whose block is the innermost axis: all of it, unless it is long.
std::unique_ptr<CopyKernel> build_runs(const CopyProblem& problem, const Target& target, CopyTiling tiling,
                                       CopyKernels::Mover<RunProgram> mover) {
  const int64_t element_bytes = tiling.element_bytes;
  const int64_t run_bytes = tiling.axes.back().length * element_bytes;
  tiling.block.back() = std::min(run_bytes, 4 * kLineBytes) / element_bytes;
  tiling.buffered &= run_bytes < kLongRunBytes || !is_power_of_two_up_to(element_bytes, kBlockBytes);
  const bool stream = tiling.stream && !tiling.buffered;
  // Without a buffer nothing has to stay in cache, and a larger tile spreads the cost of starting one.
  if (!tiling.buffered && run_bytes >= 4 * kLineBytes) tiling.tile_bytes = 2 * target.l1_bytes;
  return std::make_unique<TiledCopy<RunProgram>>(problem, target, tiling, mover, [&](const Axes& tile) {
    Lengths block(tile.size(), 1);
    block.back() = tile.back().length;
    return RunProgram{make_sweep(tile, block), tile.back().length * element_bytes, element_bytes, stream};
  });
}

// contiguous, rows and elements: one run of bytes after another.

Verdict consider_contiguous(const CopyProblem& problem, const Target& /*target*/) {
  return problem.axes.empty() ? Verdict::takes() : Verdict::cannot("the data is not one run on both sides");
}

Verdict consider_rows(const CopyProblem& problem, const Target& /*target*/) {
  return problem.run_bytes >= kBlockBytes ? Verdict::takes()
                                          : Verdict::cannot("no last axis of 16 bytes or more is kept");
}

/// Runs of whole lines can be streamed without a buffer, but only a run of the plan shows whether they start on
/// one.
class ByAlignment final : public CopyKernel {
 public:
  ByAlignment(std::unique_ptr<CopyKernel> aligned, std::unique_ptr<CopyKernel> general)
      : aligned_(std::move(aligned)), general_(std::move(general)) {}

  void copy(const std::byte* in, std::byte* out, const Launch& launch) const override {
    (bytes_to_line_start(out) == 0 ? aligned_ : general_)->copy(in, out, launch);
  }
  int64_t workspace_bytes() const override { return general_->workspace_bytes(); }
  int threads() const override { return general_->threads(); }
  Tiling tiling() const override { return general_->tiling(); }

 private:
  std::unique_ptr<CopyKernel> aligned_;
  std::unique_ptr<CopyKernel> general_;
};

std::unique_ptr<Kernel> build_rows(const CopyProblem& problem, const Target& target) {
  // As an axis of bytes, a long run can be cut like any other.
  CopyTiling tiling = default_tiling(problem, target);
  tiling.axes.push_back({problem.run_bytes, {1, 1}});
  tiling.block.push_back(1);
  tiling.element_bytes = 1;
  const auto mover = kernels_for<CopyKernels>(target).copy_runs;
  const auto whole_lines = [](const Axis& axis) { return axis.stride[kOut] % kLineBytes == 0; };
  auto general = build_runs(problem, target, tiling, mover);
  if (general->workspace_bytes() == 0 || problem.run_bytes % kLineBytes != 0 ||
      !std::ranges::all_of(problem.axes, whole_lines)) {
    return general;
  }
  tiling.buffered = false;
  return std::make_unique<ByAlignment>(build_runs(problem, target, tiling, mover), std::move(general));
}

// repeat: one element is spread over a register and stored along the last axis; one of an odd size is doubled.

Verdict consider_repeat(const CopyProblem& problem, const Target& /*target*/) {
  if (problem.axes.empty() || problem.axes.back().stride != Offsets{problem.run_bytes, 0}) {
    return Verdict::cannot("the output's last axis does not repeat one element");
  }
  if (problem.run_bytes >= kLineBytes) return Verdict::cannot("what repeats is a long run");
  // Doubling waits for its own stores at each step, which only many repeats make up for.
  constexpr int64_t kRepeatsForDoubling = 64;
  if (!is_power_of_two_up_to(problem.run_bytes, kBlockBytes)) {
    return problem.axes.back().length >= kRepeatsForDoubling
               ? Verdict::takes()
               : Verdict::passes("there are few repeats of an odd size");
  }
  if (problem.axes.back().length * problem.run_bytes < kBlockBytes)
    return Verdict::cannot("the repeats do not fill a vector");
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_repeat(const CopyProblem& problem, const Target& target) {
  const CopyKernels& kernels = kernels_for<CopyKernels>(target);
  const bool fits_register = is_power_of_two_up_to(problem.run_bytes, kBlockBytes);
  return build_runs(problem, target, default_tiling(problem, target),
                    fits_register ? kernels.fill_runs[log2(problem.run_bytes)] : kernels.fill_runs_by_doubling);
}

// tiles: a matrix is transposed in registers.

/// One side of the matrix: axes that follow each other densely in one operand, the innermost first.
struct Side {
  std::size_t operand;
  std::vector<std::size_t> axes{};
  int64_t cells = 1;
};

/// The input's side, then the output's. An axis that would continue both goes to the shorter.
std::array<Side, 2> find_sides(const CopyProblem& problem) {
  std::array<Side, 2> sides{{{kIn}, {kOut}}};
  std::vector<bool> taken(problem.axes.size());
  const auto extend = [&](Side& side) {
    for (std::size_t axis = 0; axis < problem.axes.size(); ++axis) {
      if (taken[axis] || problem.axes[axis].stride[side.operand] != side.cells * problem.run_bytes) continue;
      taken[axis] = true;
      side.axes.push_back(axis);
      side.cells *= problem.axes[axis].length;
      return true;
    }
    return false;
  };
  for (bool extended = true; extended;) {
    const std::size_t shorter = sides[1].cells < sides[0].cells ? 1 : 0;
    extended = extend(sides[shorter]) || extend(sides[1 - shorter]);
  }
  return sides;
}

Verdict consider_tiles(const CopyProblem& problem, const Target& /*target*/) {
  if (!is_power_of_two_up_to(problem.run_bytes, 8))
    return Verdict::cannot("the elements are not of 1, 2, 4 or 8 bytes");
  const auto [in, out] = find_sides(problem);
  if (in.cells * problem.run_bytes < kBlockBytes)
    return Verdict::cannot("the input's inner axes do not fill a vector");
  if (out.cells * problem.run_bytes < kBlockBytes)
    return Verdict::cannot("the output's inner axes do not fill a vector");
  return Verdict::takes();
}

/// Where the cells of one side of a tile's matrix are in the `other` operand. Adds the side to `matrix`.
std::vector<int64_t> side_offsets(const Side& side, std::size_t other, const Axes& whole, const Axes& tile,
                                  Lengths& matrix) {
  Axes axes;
  for (const std::size_t axis : side.axes) {
    axes.insert(axes.begin(), tile[axis]);
    matrix[axis] = tile[axis].length;
    if (tile[axis].length < whole[axis].length) break;
  }
  std::vector<int64_t> offsets;
  for_each_cell(axes, [&](const Offsets& at) { offsets.push_back(at[other]); });
  return offsets;
}

/// The kernel writes 16 bytes to each column of a tile in turn. Columns about a power of two apart crowd into a few
/// sets of the first cache, and each line is then fetched four times; otherwise a buffer only adds a copy.
bool columns_evict_each_other(const Side& columns, const CopyTiling& tiling) {
  constexpr int64_t kSets = 64;  // A page's worth, on nearly every CPU.
  constexpr int64_t kWays = 8;
  const Axes tile = tiling.grid().shape(0);
  Lengths matrix(tile.size());
  std::array<int64_t, kSets> crowd{};
  return std::ranges::any_of(side_offsets(columns, kOut, tiling.axes, tile, matrix),
                             [&](int64_t offset) { return ++crowd[offset / kLineBytes % kSets] > kWays; });
}

std::unique_ptr<Kernel> build_tiles(const CopyProblem& problem, const Target& target) {
  const std::array<Side, 2> sides = find_sides(problem);
  CopyTiling tiling = default_tiling(problem, target);
  // Scattered plain stores pay more for each miss than a run does, so streaming starts sooner.
  tiling.stream = tiling.buffered = tiling.stream || should_stream(target, 3 * problem.bytes());

  // Each side gets a whole cache line, if it has one.
  for (const Side& side : sides) {
    int64_t wanted = kLineBytes / problem.run_bytes;
    for (const std::size_t axis : side.axes) {
      tiling.block[axis] = std::min(wanted, problem.axes[axis].length);
      wanted = ceil_div(wanted, tiling.block[axis]);
    }
  }
  // Memory wants runs of several hundred bytes on both sides, which takes a tile in the second cache.
  tiling.tile_bytes = tiling.stream ? std::min(target.l2_bytes / 4, 4 * target.l1_bytes) : target.l1_bytes / 2;
  const bool stores_lines = MatrixProgram::turns_lines(problem.run_bytes, target.vector_bytes()) &&
                            std::min(sides[0].cells, sides[1].cells) * problem.run_bytes >= kLineBytes;
  if (!tiling.stream && stores_lines) {
    // A line is finished at once, so it need not stay in the first cache.
    tiling.tile_bytes = target.l1_bytes;
  } else if (!tiling.stream && columns_evict_each_other(sides[0], tiling)) {
    // While the second cache holds the data, fewer columns are the cheaper cure.
    tiling.buffered = problem.bytes() > target.l2_bytes / 2;
    tiling.tile_bytes = tiling.buffered ? target.l1_bytes : target.l1_bytes / 4;
  }
  const auto mover = kernels_for<CopyKernels>(target).transpose[log2(problem.run_bytes)];
  return std::make_unique<TiledCopy<MatrixProgram>>(problem, target, tiling, mover, [&](const Axes& tile) {
    Lengths matrix(tile.size(), 1);
    MatrixProgram program;
    program.column_starts = side_offsets(sides[0], kOut, problem.axes, tile, matrix);
    program.row_starts = side_offsets(sides[1], kIn, problem.axes, tile, matrix);
    program.sweep = make_sweep(tile, matrix);
    return program;
  });
}

// short_axes: each vector of the output is shuffled together out of the few that hold its bytes. That covers
// channels being interleaved or split, pixel shuffles, small matrices, short repeats, reversed and stepped axes.

/// The output's innermost cells, enough of them to store whole vectors, and to load one without leaving them.
std::optional<Lengths> find_shuffle_block(const CopyProblem& problem) {
  // Each vector of the block costs a pass over the tile.
  constexpr int64_t kMaxBlockBytes = 512;
  Lengths block(problem.axes.size(), 1);
  int64_t written = problem.run_bytes;
  int64_t spanned = problem.run_bytes;
  for (std::size_t index = problem.axes.size(); index-- > 0;) {
    const Axis& axis = problem.axes[index];
    if (axis.stride[kOut] != written || written > kMaxBlockBytes) return std::nullopt;
    const int64_t stride = std::abs(axis.stride[kIn]);
    const int64_t to_span = spanned >= kBlockBytes ? 1
                            : stride == 0          ? axis.length
                                                   : 1 + ceil_div(kBlockBytes - spanned, stride);
    block[index] = std::min(axis.length, round_up(to_span, kBlockBytes / std::gcd(written, kBlockBytes)));
    written *= block[index];
    spanned += stride * (block[index] - 1);
    if (written >= kBlockBytes && spanned >= kBlockBytes) {
      return written <= kMaxBlockBytes ? std::optional(block) : std::nullopt;
    }
  }
  return std::nullopt;
}

Verdict consider_short_axes(const CopyProblem& problem, const Target& /*target*/) {
  // Below this, setting up the patterns takes longer than moving the elements.
  constexpr int64_t kMinElements = 64;
  if (problem.run_bytes >= kBlockBytes) return Verdict::cannot("an element fills a vector");
  if (!find_shuffle_block(problem)) return Verdict::cannot("no dense piece of the output is made of whole vectors");
  return volume(problem.axes) < kMinElements ? Verdict::passes("there are too few elements") : Verdict::takes();
}

std::unique_ptr<Kernel> build_short_axes(const CopyProblem& problem, const Target& target) {
  CopyTiling tiling = default_tiling(problem, target);
  tiling.block = find_shuffle_block(problem).value_or(Lengths{});

  const auto compile = [&](const Axes& tile) {
    return make_shuffle_program(tile, tiling.block, problem.run_bytes, tiling.stream && !tiling.buffered);
  };
  const auto mover = kernels_for<CopyKernels>(target).shuffle;
  auto general = std::make_unique<TiledCopy<ShuffleProgram>>(problem, target, tiling, mover, compile);
  if (!tiling.stream) return general;
  tiling.buffered = false;

  if (!compile(tiling.grid().shape(0)).stream) return general;
  return std::make_unique<ByAlignment>(
      std::make_unique<TiledCopy<ShuffleProgram>>(problem, target, tiling, mover, compile), std::move(general));
}

constexpr auto kStrategies = std::to_array<Strategy<CopyProblem>>({
    {"contiguous", consider_contiguous, build_rows},
    {"repeat", consider_repeat, build_repeat},
    {"rows", consider_rows, build_rows},
    {"tiles", consider_tiles, build_tiles},
    {kShuffles, consider_short_axes, build_short_axes},
    {"elements", takes_anything<CopyProblem>, build_rows},
});

}  // namespace

template <>
Strategies<CopyProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
