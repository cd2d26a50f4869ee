// A convolution's prologue, which is applied to each tile of x as it is staged.
#pragma once

#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/expr/evaluator.h"

namespace tilewright::cpu {

class ConvPrologue {
 public:
  /// The problem must have a prologue. `order` is the staged buffer's.
  ConvPrologue(const ConvProblem& problem, Lanes order, const Target& target);

  /// Whether it is quicker to evaluate a box straight from x than to copy the box and then evaluate it in place.
  /// Both give the same bits.
  bool should_read_x(const Box& box, BoxAxes cells, const DataStrides& x) const;

  /// Evaluates it for the images, groups and channels of `box`, at the cells that the axes of `cells` span. `from`
  /// and `to` point to the first element, and may be the same. The strides count bytes.
  void run(const Launch& launch, const Box& box, BoxAxes cells, const std::byte* from,
           const DataStrides& from_strides, std::byte* to, const DataStrides& to_strides) const;

 private:
  int64_t element_bytes_;
  std::vector<DataStrides> operands_;
  std::size_t later_inputs_;  ///< Those of a launch that follow the operands.
  /// The evaluator takes a line of cells as its rows, and their channels or else their groups as its columns.
  bool groups_are_columns_;
  Evaluator evaluator_;
};

}  // namespace tilewright::cpu
