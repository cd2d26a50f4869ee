// Evaluates an expression on rows of columns, a block at a time in the first cache.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/cast/kernels.h"
#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/expr/program.h"
#include "backends/cpu/streaming.h"

namespace tilewright::cpu {

/// Where a run expects its tensors to be.
enum class Traffic : bool {
  cache,
  memory,  ///< Operands are prefetched, and the result is streamed. The caller must call finish_streaming
           ///< afterwards.
};

/// Steps compute in the working type, or in integers of its size. They read such an operand where it lies if its
/// columns are adjacent or repeated, and the last one writes such a result in place. Any other type or stride goes
/// through a buffer, which is on the stack.
class Evaluator {
 public:
  static constexpr std::size_t kMaxOperands = Expr::kMaxOperands;

  /// The working type is the one that ExprTypes gives.
  Evaluator(const Expr& expr, DType working_dtype, std::span<const DType> operands, DType result,
            const Target& target);

  /// On the calling thread. The result may be the very same view as an operand.
  void run(std::span<const BlockIn> operands, const BlockOut& result, BlockShape shape,
           Traffic traffic = Traffic::cache) const;

  int64_t steps() const { return std::ssize(program_.steps); }
  int64_t block_elements() const { return block_; }
  int64_t lanes() const { return lanes_; }
  /// Per element, in the units of plan_workers.
  int64_t cost() const { return program_.cost; }

 private:
  /// The way between a tensor's elements and those that steps read or write.
  struct Port {
    int64_t element_bytes;
    Conversion conversion;  ///< Without steps if those have the same type.
    BoxMover mover;
  };
  struct RoundTrip {
    Conversion there;
    Conversion back;
  };
  struct Frame;
  struct Blocks;

  bool is_unbuffered(const Frame& frame) const;
  bool is_readable(const Port& port, int64_t column_stride) const;
  int64_t rows_to_join(const Frame& frame, BlockShape shape) const;
  void run_joined_rows(Frame& frame, BlockShape shape, int64_t count) const;
  void run_shape(Frame& frame, BlockShape shape) const;
  void run_short_rows(Frame& frame, BlockShape shape) const;
  void run_rows(Frame& frame, BlockShape shape) const;
  void run_long_row(Frame& frame, int64_t row, int64_t columns, int64_t block) const;
  void run_blocks(Frame& frame, const Blocks& blocks) const;
  void place_buffers(Frame& frame, BlockShape shape) const;
  void run_steps(Frame& frame, BlockShape shape, bool stream, Transfers* transfers) const;
  void cast(Frame& frame, StepViews step, const RoundTrip& trip, BlockShape shape) const;
  void load(const Port& port, const BlockIn& from, BlockShape shape, std::byte* buffer, std::byte* spare,
            BlockIn& view) const;
  void store(const BlockIn& from, const BlockOut& to, BlockShape shape, bool stream, std::byte* spare) const;

  ExprProgram program_;
  StepLoop copy_;
  int64_t size_;  ///< Of the working type.
  int64_t lanes_;
  int64_t block_;  ///< The most elements in a block, which is two vectors or more.
  std::vector<Port> operands_;
  Port result_;
  std::vector<RoundTrip> casts_;  ///< For the steps that are casts, in their order.
  void (*transfer_)(const Transfers&, int64_t, int64_t);
  void (*stream_run_)(const std::byte*, std::byte*, int64_t, Prefetch);
};

}  // namespace tilewright::cpu
