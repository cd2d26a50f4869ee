// What follows a float convolution's sums: the bias, the activation, the caller's expression, and the rounding to
// the result's type.
#pragma once

#include <optional>

#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/conv/kernels.h"
#include "backends/cpu/conv/lookahead.h"
#include "backends/cpu/expr/epilogue.h"
#include "backends/cpu/gemm/micro_kernels.h"

namespace tilewright::cpu {

class ConvEpilogue {
 public:
  /// Whether the kernel that makes the sums applies in_registers() to them, and where it then stores them. Only a
  /// kernel that stores into the result itself can add a residual, which it finds by the result's offsets.
  enum class Registers : std::uint8_t { unused, into_buffer, into_result };

  ConvEpilogue(const ConvProblem& problem, Registers registers, const Target& target);

  /// The part that the micro-kernel can do, for a tile that starts at this channel, counted through all the groups,
  /// and at this offset in bytes from the start of the result. The bias is given as a column bias.
  MicroEpilogue in_registers(const Launch& launch, int64_t channel, int64_t offset) const;

  /// Whether run() changes the numbers, other than by rounding them.
  bool has_work() const { return has_work_; }
  bool has_operands() const { return operands_ > 0; }

  /// Does all that in_registers() leaves, for a box of the results, and stores them. `sums` points to the box's
  /// first sum, and has those strides in bytes. It may be the result itself. This is fastest if the sums are
  /// adjacent along the same axis as the results.
  void run(const Launch& launch, const Box& box, const std::byte* sums, const DataStrides& strides) const;

  /// The same for sums that lie in a result whose planes are dense, for a range of the cells in each of some
  /// planes.
  void run_on_planes(const Launch& launch, int64_t image, Range channels, Range cells) const;

  /// Whether what is left to do depends on nothing but a sum's channel, so that run_on_rows() can be used.
  bool suits_any_rows() const { return finish_ != nullptr && operands_ == 0; }
  /// Does it for rows in any memory. The first row or column is that channel, and the others follow it.
  void run_on_rows(const Launch& launch, int64_t channel, SimpleRows rows) const;

  /// Lists for prefetching the box of each operand that is laid out as the result is.
  void foresee(const Launch& launch, const Box& box, Lookahead& lookahead) const;

  /// Whether run() takes its vectors along the channels, and not along the positions.
  bool has_channels_inside() const { return channels_inside_; }

 private:
  /// `from` and `to` have the channels as their rows, or else as their columns: see has_channels_inside().
  void run_block(const Launch& launch, Range channels, Range positions, BlockIn from, BlockOut to) const;

  Spatial lengths_;
  int64_t out_channels_;
  DataStrides result_;
  int64_t sum_bytes_;
  bool channels_inside_;
  int64_t operands_;
  std::vector<int64_t> operands_like_result_;
  bool bias_in_registers_ = false;
  bool simple_in_registers_ = false;
  std::optional<SimpleEpilogue> simple_;
  /// A single pass for a simple epilogue. Through `rest_`, a layer with a bias and a ReLU took 5% to 50% longer on
  /// Zen 5.
  ConvKernels::Finish finish_ = nullptr;
  int64_t result_bytes_;
  int64_t bias_bytes_ = 0;  ///< The size of an element of the bias, if that is left for after the registers.
  bool has_work_ = false;
  std::optional<TileEpilogue> rest_;  ///< There is none if the sums are the results as they are.
};

}  // namespace tilewright::cpu
