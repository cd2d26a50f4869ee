#include "backends/cpu/activation/functions.h"
#include "backends/cpu/group_norm/statistics.h"
#include "backends/cpu/lines/map_loops.h"
#include "backends/cpu/lines/reduce_loops.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <Centred centred>
TILEWRIGHT_INLINE auto deviation(const auto& cells) {
  if constexpr (centred == Centred::no) {
    return cells.x();
  } else {
    return hn::MulSub(cells.x(), cells.factor(Forward::kScale), cells.factor(Forward::kShift));
  }
}

template <class Stored, Centred centred>
struct Moments : LineFormula<Stored> {
  static constexpr std::size_t kFactors = centred == Centred::yes ? 2 : 0;
  static constexpr std::size_t kTotals = 2;
  using LineFormula<Stored>::LineFormula;

  TILEWRIGHT_INLINE void add(auto& totals, const auto& cells) const {
    const auto d = deviation<centred>(cells);
    totals[0] = totals[0] + d;
    totals[1] = hn::MulAdd(d, d, totals[1]);
  }
};

template <class Stored, Activation::Kind kind, LinesAre lines, Centred centred>
struct Normalise : LineFormula<Stored> {
  static constexpr bool kPerCell = lines == LinesAre::groups;
  static constexpr bool kWeighs = !kPerCell && centred == Centred::yes;
  static constexpr std::size_t kFactors = kWeighs ? Forward::kArrays : Forward::kFactors;
  static constexpr bool kLight = kind != Activation::Kind::silu;
  Activator<kind, Wide<Stored>> activate;

  TILEWRIGHT_INLINE explicit Normalise(const LineTile& tile) : activate(tile.factors.constant) {}

  TILEWRIGHT_INLINE auto map(const auto& cells) const {
    auto y = hn::MulAdd(deviation<centred>(cells), cells.factor(Forward::kGain), cells.factor(Forward::kOffset));
    if constexpr (kPerCell) y = hn::MulAdd(y, cells.cell_factor(0), cells.cell_factor(1));
    if constexpr (kWeighs) y = hn::MulAdd(y, cells.factor(Forward::kWeight), cells.factor(Forward::kBias));
    return activate(y);
  }
};

template <Centred centred>
GroupKernels kernels_of(DType dtype, Activation::Kind kind, LinesAre lines, LinesAs as) {
  return with_float_type(dtype, [&]<class Stored>(Stored) {
    return with_activation(kind, [&](auto tag) {
      return GroupKernels{reducer_of<Moments<Stored, centred>>(as),
                          lines == LinesAre::groups
                              ? mapper_of<Normalise<Stored, tag, LinesAre::groups, centred>>(as)
                              : mapper_of<Normalise<Stored, tag, LinesAre::channels, centred>>(as)};
    });
  });
}

GroupKernels find_kernels(DType dtype, Activation::Kind kind, LinesAre lines, LinesAs as, Centred centred) {
  return (centred == Centred::yes ? kernels_of<Centred::yes> : kernels_of<Centred::no>)(dtype, kind, lines, as);
}

StatisticsKernels find_statistics(DType sums) {
  return sums == DType::f64 ? GroupStatistics<double>::table() : GroupStatistics<float>::table();
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const GroupNormKernels& GroupNormKernels::compiled() {
  static constexpr GroupNormKernels kTable{find_kernels, find_statistics};
  return kTable;
}
template const GroupNormKernels& GroupNormKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
