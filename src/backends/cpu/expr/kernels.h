// The loops that an expression is made of: one for each primitive, on a block that lies in the first cache.
#pragma once

#include <array>
#include <cstddef>

#include "core/integers.h"
#include "tilewright/expr.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// A block of a tensor or a buffer: rows of columns, with strides in bytes.
template <class Byte>
struct BlockView {
  Byte* data;
  int64_t row_stride;
  int64_t column_stride;

  BlockView from_cell(int64_t row, int64_t column) const {
    return {data + (row * row_stride + column * column_stride), row_stride, column_stride};
  }
};
using BlockIn = BlockView<const std::byte>;
using BlockOut = BlockView<std::byte>;

struct BlockShape {
  int64_t rows;
  int64_t columns;
};

/// Where a step finds its arguments and puts its result, as indices into a table of views.
struct StepViews {
  std::array<std::uint16_t, 3> arguments;
  std::uint16_t result;
};

/// Applies a primitive to a block with at least a vector's worth of columns. The views hold the working type. A
/// column stride is the size of that type, or for an argument 0. The result may be one of the arguments.
using StepLoop = void (*)(const BlockIn* views, StepViews step, BlockShape shape);

/// The primitives that are no Expr::Op: mostly common runs of instructions, done in one pass.
enum class Fused : std::uint8_t {
  copy,
  mul_add,       ///< a * b + c
  mul_sub,       ///< a * b - c
  neg_mul_add,   ///< c - a * b
  add_add,       ///< a + b + c
  mul_mul,       ///< a * b * c
  add_mul,       ///< (a + b) * c
  sub_mul,       ///< (a - b) * c
  add_relu,      ///< relu(a + b)
  mul_add_relu,  ///< relu(a * b + c)
  add_add_relu,  ///< relu(a + b + c)
  bounded,       ///< clamp(a, b, c) for bounds that are not NaN
};

struct ExprKernels {
  /// For any Op from `neg` on, in f32 or f64.
  StepLoop (*of_op)(Expr::Op, DType);
  StepLoop (*of_fused)(Fused, DType);
  int64_t vector_bytes;

  template <InstructionSet>
  static const ExprKernels& compiled();
};

}  // namespace tilewright::cpu
