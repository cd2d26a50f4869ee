#include "backends/cpu/lines/map_loops.h"
#include "backends/cpu/lines/reduce_loops.h"
#include "backends/cpu/norm/activator.h"
#include "backends/cpu/norm/moments.h"
#include "backends/cpu/norm/statistics.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

using Kind = Activation::Kind;

template <class Stored, class Out, Kind kind, LinesAre lines, Centred centred>
struct Normalise : LineFormula<Stored, Out> {
  static constexpr bool kPerCell = lines == LinesAre::groups;
  static constexpr bool kWeighs = !kPerCell && centred == Centred::yes;
  static constexpr std::size_t kFactors = kWeighs ? Forward::kArrays : Forward::kFactors;
  static constexpr bool kLight = kind != Kind::silu;
  Activator<kind, Wide<Stored>> activate;

  TILEWRIGHT_INLINE explicit Normalise(const LineTile& tile) : activate(tile.factors.constant) {}

  TILEWRIGHT_INLINE auto map(const auto& cells) const {
    auto y = hn::MulAdd(deviation<centred>(cells), cells.factor(Forward::kGain), cells.factor(Forward::kOffset));
    if constexpr (kPerCell) y = hn::MulAdd(y, cells.cell_factor(0), cells.cell_factor(1));
    if constexpr (kWeighs) y = hn::MulAdd(y, cells.factor(Forward::kWeight), cells.factor(Forward::kBias));
    return activate(y);
  }
};

template <class Stored, class Out, Kind kind>
Mapper results_of(LinesAre lines, LinesAs as, Centred centred) {
  if (lines == LinesAre::groups) {
    return centred == Centred::yes ? mapper_of<Normalise<Stored, Out, kind, LinesAre::groups, Centred::yes>>(as)
                                   : mapper_of<Normalise<Stored, Out, kind, LinesAre::groups, Centred::no>>(as);
  }
  return centred == Centred::yes ? mapper_of<Normalise<Stored, Out, kind, LinesAre::channels, Centred::yes>>(as)
                                 : mapper_of<Normalise<Stored, Out, kind, LinesAre::channels, Centred::no>>(as);
}

Mapper find_results(DType dtype, std::optional<Kind> kind, LinesAre lines, LinesAs as, Centred centred) {
  if (kind == Kind::leaky_relu) return results_of<float, float, Kind::leaky_relu>(lines, as, centred);
  return with_float_type(dtype, [&]<class Stored>(Stored) {
    if (!kind) return results_of<Stored, Wide<Stored>, Kind::none>(lines, as, centred);
    return with_activation(*kind, [&](auto tag) { return results_of<Stored, Stored, tag>(lines, as, centred); });
  });
}

Reducer find_sums(DType dtype, LinesAs as, Centred centred) {
  return with_float_type(dtype, [&]<class Stored>(Stored) {
    return centred == Centred::yes ? reducer_of<Moments<Stored, Centred::yes>>(as)
                                   : reducer_of<Moments<Stored, Centred::no>>(as);
  });
}

StatisticsKernels find_statistics(DType sums) {
  return sums == DType::f64 ? GroupStatistics<double>::table() : GroupStatistics<float>::table();
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const NormKernels& NormKernels::compiled() {
  static constexpr NormKernels kTable{find_sums, find_results, find_statistics};
  return kTable;
}
template const NormKernels& NormKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
