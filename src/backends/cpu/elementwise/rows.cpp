#include <algorithm>

#include "backends/cpu/elementwise/kernel.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

/// A task is a stretch of cells in the nest's order, so that a thread's range of them is a few long calls.
class Rows final : public ElementwiseKernel {
 public:
  Rows(const ElementwiseProblem& problem, const Target& target)
      : ElementwiseKernel(problem, target),
        rank_(problem.lengths.size()),
        columns_(problem.lengths[rank_ - 1]),
        rows_(rank_ > 1 ? problem.lengths[rank_ - 2] : 1),
        grain_(grain_for(target.l1_bytes / size_of(problem.working_dtype) / 2)),
        workers_(workers_for(ceil_div(cells_, grain_), target)) {}

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, ceil_div(cells_, grain_), [&](int /*worker*/, int64_t begin, int64_t end) {
      const int64_t last = std::min(end * grain_, cells_);
      for (int64_t cell = begin * grain_; cell < last;) cell += run_from(launch, cell, last - cell);
      if (traffic_ == Traffic::memory) finish_streaming();
    });
  }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {{"steps", {evaluator_.steps()}},
            {"block", {evaluator_.block_elements()}},
            {"cells per task", {grain_}},
            {"threads", {workers_}},
            {"streaming stores", {traffic_ == Traffic::memory ? 1 : 0}}};
  }

 private:
  /// Short rows are not cut.
  int64_t grain_for(int64_t cells) const { return columns_ < cells ? round_down(cells, columns_) : cells; }

  /// Evaluates whole rows, or else a part of one, of at most `most` cells. Returns how many it took.
  int64_t run_from(const Launch& launch, int64_t cell, int64_t most) const {
    std::array<int64_t, kMaxRank> position;
    for (std::size_t axis = rank_; axis-- > 0; cell /= problem_.lengths[axis])
      position[axis] = cell % problem_.lengths[axis];
    const int64_t column = position[rank_ - 1];
    const int64_t row = rank_ > 1 ? position[rank_ - 2] : 0;
    const BlockShape shape = column == 0 && most >= columns_
                                 ? BlockShape{std::min(most / columns_, rows_ - row), columns_}
                                 : BlockShape{1, std::min(most, columns_ - column)};
    const auto view_of = [&]<class Byte>(Byte* data, const NestOperand& tensor) -> BlockView<Byte> {
      int64_t offset = 0;
      for (std::size_t axis = 0; axis < rank_; ++axis) offset += position[axis] * tensor.strides[axis];
      return {data + offset, rank_ > 1 ? tensor.strides[rank_ - 2] : 0, tensor.strides[rank_ - 1]};
    };
    std::array<BlockIn, Evaluator::kMaxOperands> operands;
    const std::size_t count = problem_.operands.size();
    for (std::size_t i = 0; i < count; ++i) operands[i] = view_of(launch.input(i), problem_.operands[i]);
    evaluator_.run({operands.data(), count}, view_of(launch.output(0), problem_.result), shape, traffic_);
    return shape.rows * shape.columns;
  }

  std::size_t rank_;
  int64_t columns_;
  int64_t rows_;
  int64_t grain_;
  int workers_;
};

}  // namespace

std::unique_ptr<Kernel> build_rows(const ElementwiseProblem& problem, const Target& target) {
  return std::make_unique<Rows>(problem, target);
}

}  // namespace tilewright::cpu
