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
  std::array<std::uint16_t, 6> arguments;
  std::uint16_t result;
};

/// Applies a primitive to a block with at least a vector's worth of columns. The views hold the working type. A
/// column stride is the size of that type, or for an argument 0. The result may be one of the arguments. To
/// stream it, each of its rows must be whole cache lines.
using StepLoop = void (*)(const BlockIn* views, StepViews step, BlockShape shape, bool stream);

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
  silu,          ///< silu(a, 1)
  add_silu,      ///< silu(a + b, 1), as after a bias
  add_gelu,      ///< gelu(a + b)
  at_least,      ///< maximum(a, b) for a b that is not NaN
  at_most,       ///< minimum(a, b), likewise
  bounded,       ///< clamp(a, b, c) for bounds that are not NaN
  // A norm whose statistics are known, alone and with an activation.
  normalise,             ///< (a * b - c) * d + e
  normalise_relu,        ///< relu of that
  normalise_leaky_relu,  ///< leaky_relu of that, with the slope f
  normalise_silu,        ///< silu of that, with the slope 1
};

/// The traffic with memory that goes on between one block's steps.
struct Transfers {
  struct Fetch {
    std::uintptr_t start;  ///< Any address may be prefetched.
    int64_t bytes;
  };

  std::array<Fetch, Expr::kMaxOperands> fetches;  ///< Of the blocks to come.
  std::size_t fetch_count = 0;
  // The results of the block before: whole lines, to be streamed from a buffer.
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  int64_t bytes = 0;
};

struct ExprKernels {
  /// For any Op from `neg` on, in f32 or f64.
  StepLoop (*of_op)(Expr::Op, DType);
  StepLoop (*of_fused)(Fused, DType);
  /// Takes that many lines of each transfer, from the first on, or as many as there are.
  void (*transfer)(const Transfers&, int64_t first, int64_t lines);
  int64_t vector_bytes;

  template <InstructionSet>
  static const ExprKernels& compiled();
};

}  // namespace tilewright::cpu
