// An operator's epilogue, for a kernel to call on each tile of accumulators while it is in the cache.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/expr/evaluator.h"
#include "backends/cpu/expr/simple_epilogue.h"
#include "ops/epilogue.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

/// A bias that the epilogue adds first, unless the kernel has added it already.
enum class TileBias : std::uint8_t { none, per_row, per_column };

/// How a kernel's tiles lie in the result. Their rows count through some of the result's axes, the first slowest,
/// and their columns through others. The remaining axes, in their order, are the outer ones.
struct TileLayout {
  Dims row_axes;
  Dims column_axes;
  TileBias bias = TileBias::none;
};

/// Where one tile lies, by flat indices over those three groups of axes.
struct TilePlace {
  int64_t outer = 0;
  Range rows;
  Range columns;
  // The tile's neighbouring rows or columns are this many indices apart, as in a phase of a transposed convolution.
  int64_t row_step = 1;
  int64_t column_step = 1;
};

class TileEpilogue {
 public:
  TileEpilogue(const CheckedEpilogue& epilogue, const TileLayout& layout, const Target& target);

  /// Adds the bias to the accumulators, evaluates the epilogue and stores the result in its own type. All three
  /// pointers are those of the tile's first element, and the accumulators and the bias have the working type. `out`
  /// may be the very same view as `sums`. A call costs some tens of nanoseconds, so a tile should have several
  /// hundred elements or more.
  void run(const Launch& launch, const TilePlace& place, BlockIn sums, BlockOut out,
           const std::byte* bias = nullptr) const;

  /// The same epilogue, without the bias, if it is one that a kernel can apply in its registers.
  const std::optional<SimpleEpilogue>& simple() const { return simple_; }
  /// That one's residual for a tile. It has the working type, and its column stride is that type's size times the
  /// place's column step. Its row stride may be anything, 0 too.
  BlockIn residual(const Launch& launch, const TilePlace& place) const;

  /// Per element, in the units of plan_workers.
  int64_t cost() const { return evaluator_.cost(); }

 private:
  /// An operand's merged axes in each group, with its strides as those of kOut. None is empty.
  struct Operand {
    Axes outer;
    Axes rows;
    Axes columns;
  };

  BlockIn view_of(std::size_t operand, const Launch& launch, const TilePlace& place) const;
  std::optional<SimpleEpilogue> find_simple(const CheckedEpilogue& epilogue);

  std::vector<Operand> operands_;
  TileBias bias_;
  int64_t size_;  ///< Of the working type.
  Evaluator evaluator_;
  std::size_t residual_ = 0;
  std::optional<SimpleEpilogue> simple_;
};

}  // namespace tilewright::cpu
