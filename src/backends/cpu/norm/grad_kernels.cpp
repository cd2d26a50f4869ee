#include "backends/cpu/lines/map_loops.h"
#include "backends/cpu/lines/reduce_loops.h"
#include "backends/cpu/norm/activator.h"
#include "backends/cpu/norm/kernels.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class Stored, Activation::Kind kind, LinesAre lines>
struct Gradient : LineFormula<Stored> {
  using T = Wide<Stored>;
  using V = Vec<T>;
  static constexpr std::size_t kInputs = 2;
  static constexpr std::size_t kFactors = Backward::kArrays;
  static constexpr bool kPerCell = lines == LinesAre::groups;
  static constexpr std::size_t kTotals = 2;
  static constexpr bool kLight = kind == Activation::Kind::none && !kPerCell;
  Activator<kind, T> activate;
  V per_cell;

  TILEWRIGHT_INLINE explicit Gradient(const LineTile& tile)
      : activate(tile.factors.constant), per_cell(splat(1 / static_cast<T>(tile.line_cells))) {}

  struct Cell {
    V normalised;
    V weight;
    V grad;  ///< Before the activation.
  };

  TILEWRIGHT_INLINE Cell read(const auto& cells) const {
    const V normalised = hn::MulSub(cells.x(), splat<T>(0.5), cells.factor(Backward::kHalfMean)) *
                         cells.factor(Backward::kTwiceRstd);
    const V weight = kPerCell ? cells.cell_factor(0) : cells.factor(Backward::kWeight);
    const V bias = kPerCell ? cells.cell_factor(1) : cells.factor(Backward::kBias);
    return {normalised, weight, activate.backward(hn::MulAdd(normalised, weight, bias), cells.grad())};
  }

  TILEWRIGHT_INLINE void add(auto& totals, const auto& cells) const {
    auto [normalised, weight, grad] = read(cells);
    if constexpr (kPerCell) {
      cells.add_to_cell_sum(0, grad * normalised);
      cells.add_to_cell_sum(1, grad);
      // Means fit the type where sums may not.
      grad = grad * per_cell * weight;
    }
    totals[0] = hn::MulAdd(grad, normalised, totals[0]);
    totals[1] = totals[1] + grad;
  }

  TILEWRIGHT_INLINE V map(const auto& cells) const {
    const auto [normalised, weight, grad] = read(cells);
    const V shared = hn::MulAdd(normalised, cells.factor(Backward::kSlope), cells.factor(Backward::kOffset));
    return hn::MulSub(grad, weight, shared) * cells.factor(Backward::kRstd);
  }
};

template <class F>
GroupKernels kernels_of(LinesAs as) {
  return {reducer_of<F>(as), mapper_of<F>(as)};
}

GroupKernels find_kernels(DType dtype, Activation::Kind kind, LinesAre lines, LinesAs as) {
  return with_float_type(dtype, [&]<class Stored>(Stored) {
    return with_activation(kind, [&](auto tag) {
      return lines == LinesAre::groups ? kernels_of<Gradient<Stored, tag, LinesAre::groups>>(as)
                                       : kernels_of<Gradient<Stored, tag, LinesAre::channels>>(as);
    });
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const GroupNormGradKernels& GroupNormGradKernels::compiled() {
  static constexpr GroupNormGradKernels kTable{find_kernels};
  return kTable;
}
template const GroupNormGradKernels& GroupNormGradKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
