#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/copy/copy_kernel.h"
#include "backends/cpu/elementwise/kernel.h"
#include "backends/cpu/parallel.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {
namespace {

/// The nest's axes with one tensor's strides in one place of the offsets, and another's in another.
Axes axes_with(const Dims& lengths, const NestOperand& as_out, const NestOperand& as_in) {
  Axes axes;
  for (std::size_t axis = 0; axis < lengths.size(); ++axis)
    axes.push_back({lengths[axis], {as_out.strides[axis], as_in.strides[axis]}});
  return axes;
}

class Tiles final : public ElementwiseKernel {
 public:
  Tiles(const ElementwiseProblem& problem, const Target& target)
      : ElementwiseKernel(problem, target),
        grid_(axes_with(problem.lengths, problem.result, problem.result), choose_tile(target), {}),
        workers_(workers_for(grid_.tiles(), target)) {
    for (std::size_t index = 0; index < grid_.shapes(); ++index)
      shapes_.push_back(prepare(grid_.shape(index), target));
  }

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      Gathered gathered{};
      for (TileGrid::Cursor tile(grid_, begin); begin++ < end; tile.advance())
        run_tile(launch, tile, launch.workspace + worker * buffers_bytes(), gathered);
      if (traffic_ == Traffic::memory) finish_streaming();
    });
  }

  int64_t workspace_bytes() const override { return workers_ * buffers_bytes(); }
  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {{"steps", {evaluator_.steps()}},
            {"tile", grid_.tile()},
            {"tiles", {grid_.tiles()}},
            {"threads", {workers_}}};
  }

 private:
  /// One tensor's part of a tile: rows of columns in the tensor itself, or else in a buffer that a stage fills.
  struct Part {
    int64_t row_stride;
    int64_t column_stride;
    std::optional<TileStage> stage;
  };

  struct Shape {
    BlockShape block;
    Part result;
    std::vector<Part> operands;
  };

  /// What each operand's buffer holds. A broadcast operand is often the same for tile after tile.
  struct Source {
    const std::byte* origin;
    const Part* part;
    friend bool operator==(const Source&, const Source&) = default;
  };
  using Gathered = std::array<Source, Evaluator::kMaxOperands>;

  int64_t buffers_bytes() const { return buffer_bytes_ * (std::ssize(problem_.operands) + 1); }

  Lengths choose_tile(const Target& target) const {
    const int64_t cells = target.l1_bytes / 2 / size_of(problem_.working_dtype);
    const NestOperand* const transposed = transposed_operand(problem_);
    const Axes axes =
        axes_with(problem_.lengths, problem_.result, transposed != nullptr ? *transposed : problem_.result);
    return transposed != nullptr ? grow_tile(axes, Lengths(axes.size(), 1), cells) : innermost_tile(axes, cells);
  }

  Shape prepare(Axes tile, const Target& target) {
    // The columns are the innermost axes along which the result is dense, but at least two vectors' worth.
    std::size_t split = tile.size() - 1;
    const auto columns = [&](std::size_t first) { return std::span(tile).subspan(first); };
    const bool transposes = transposed_operand(problem_) != nullptr;
    while (split > 0 && (volume(columns(split)) < 2 * evaluator_.lanes() ||
                         (!transposes && even_stride(columns(split - 1), kOut))))
      --split;
    const BlockShape block{volume(std::span(tile).first(split)), volume(columns(split))};

    const auto part_of = [&](const NestOperand& tensor, std::size_t role) -> Part {
      const int64_t size = size_of(tensor.dtype);
      for (std::size_t axis = 0; axis < tile.size(); ++axis) tile[axis].stride[role] = tensor.strides[axis];
      const std::optional<int64_t> row_stride = even_stride(std::span(tile).first(split), role);
      const std::optional<int64_t> column_stride = even_stride(columns(split), role);
      if (row_stride && (column_stride == size || column_stride == 0)) return {*row_stride, *column_stride, {}};
      buffer_bytes_ = std::max(buffer_bytes_, round_up(volume(tile) * size, kWorkspaceAlignment));
      return {block.columns * size, size, TileStage(tile, role, size, target)};
    };
    Shape shape{block, part_of(problem_.result, kOut), {}};
    for (const NestOperand& operand : problem_.operands) shape.operands.push_back(part_of(operand, kIn));
    return shape;
  }

  void run_tile(const Launch& launch, const TileGrid::Cursor& tile, std::byte* buffers, Gathered& gathered) const {
    const auto& [block, result, parts] = shapes_[tile.shape()];
    std::array<BlockIn, Evaluator::kMaxOperands> operands;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Dims& strides = problem_.operands[i].strides;
      int64_t offset = 0;
      for (std::size_t axis = 0; axis < strides.size(); ++axis) offset += tile.along(axis).first * strides[axis];
      const Source source{launch.input(i) + offset, &parts[i]};
      operands[i] = {source.origin, parts[i].row_stride, parts[i].column_stride};
      if (!parts[i].stage) continue;
      std::byte* const buffer = buffers + (i + 1) * buffer_bytes_;
      if (std::exchange(gathered[i], source) != source) parts[i].stage->move(source.origin, buffer);
      operands[i].data = buffer;
    }
    std::byte* const out = launch.output(0) + tile.origin()[kOut];
    evaluator_.run({operands.data(), parts.size()},
                   {result.stage ? buffers : out, result.row_stride, result.column_stride}, block,
                   result.stage ? Traffic::cache : traffic_);
    if (result.stage) result.stage->move(buffers, out);
  }

  TileGrid grid_;
  int workers_;
  int64_t buffer_bytes_ = 0;
  std::vector<Shape> shapes_;
};

}  // namespace

std::unique_ptr<Kernel> build_tiles(const ElementwiseProblem& problem, const Target& target) {
  return std::make_unique<Tiles>(problem, target);
}

}  // namespace tilewright::cpu
