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
        workers_(workers_for(ceil_div(cells_, grain_), target)) {
    // Helping with a share that lies in another core's cache costs more than waiting for so little work, so each
    // worker gets one task. With the addresses by value, that took a ReLU of 400 KB from 4.2 to 2.7 us on two Zen 5
    // dies.
    if (cost_bytes() <= workers_ * target.l2_bytes)
      grain_ = round_up(ceil_div(cells_, int64_t{workers_}), grain_for(kLineBytes));
  }

  void run(const Launch& launch) const override {
    // The workers get the addresses by value. Reaching them through the launch would be two more misses in a row.
    Addresses data{launch.output(0), {}};
    for (std::size_t i = 0; i < problem_.operands.size(); ++i) data.operands[i] = launch.input(i);
    parallel_for(launch, workers_, ceil_div(cells_, grain_),
                 [this, data](int /*worker*/, int64_t begin, int64_t end) {
                   const int64_t last = std::min(end * grain_, cells_);
                   for (int64_t cell = begin * grain_; cell < last;) cell += run_from(data, cell, last - cell);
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
  struct Addresses {
    std::byte* result;
    std::array<const std::byte*, Evaluator::kMaxOperands> operands;
  };

  /// Short rows are not cut.
  int64_t grain_for(int64_t cells) const { return columns_ < cells ? round_down(cells, columns_) : cells; }

  /// Evaluates whole rows, or else a part of one, of at most `most` cells. Returns how many it took.
  int64_t run_from(const Addresses& data, int64_t cell, int64_t most) const {
    std::array<int64_t, kMaxRank> position;
    for (std::size_t axis = rank_; axis-- > 0; cell /= problem_.lengths[axis])
      position[axis] = cell % problem_.lengths[axis];
    const int64_t column = position[rank_ - 1];
    const int64_t row = rank_ > 1 ? position[rank_ - 2] : 0;
    const BlockShape shape = column == 0 && most >= columns_
                                 ? BlockShape{std::min(most / columns_, rows_ - row), columns_}
                                 : BlockShape{1, std::min(most, columns_ - column)};
    const auto view_of = [&]<class Byte>(Byte* first, const NestOperand& tensor) -> BlockView<Byte> {
      int64_t offset = 0;
      for (std::size_t axis = 0; axis < rank_; ++axis) offset += position[axis] * tensor.strides[axis];
      return {first + offset, rank_ > 1 ? tensor.strides[rank_ - 2] : 0, tensor.strides[rank_ - 1]};
    };
    std::array<BlockIn, Evaluator::kMaxOperands> operands;
    const std::size_t count = problem_.operands.size();
    for (std::size_t i = 0; i < count; ++i) operands[i] = view_of(data.operands[i], problem_.operands[i]);
    evaluator_.run({operands.data(), count}, view_of(data.result, problem_.result), shape, traffic_);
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
