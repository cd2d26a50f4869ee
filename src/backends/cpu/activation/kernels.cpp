#include "backends/cpu/activation/kernels.h"

#include "backends/cpu/activation/functions.h"
#include "backends/cpu/lines/map_loops.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class Stored, Activation::Kind kind>
struct Activate : LineFormula<Stored> {
  Activator<kind, Wide<Stored>> activate;

  TILEWRIGHT_INLINE explicit Activate(const LineTile& tile) : activate(tile.factors.constant) {}
  TILEWRIGHT_INLINE auto map(const auto& cells) const { return activate(cells.x()); }
};

Mapper find_mapper(Activation::Kind kind, DType dtype) {
  return with_float_type(dtype, [&]<class Stored>(Stored) {
    return with_activation(kind, [](auto tag) { return &MapLoops<Activate<Stored, tag>>::rows; });
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const ActivationKernels& ActivationKernels::compiled() {
  static constexpr ActivationKernels kTable{find_mapper};
  return kTable;
}
template const ActivationKernels& ActivationKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
