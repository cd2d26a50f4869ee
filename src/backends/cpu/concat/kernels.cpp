#include "backends/cpu/concat/kernels.h"

#include "backends/cpu/copy/run_copy.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

void join_rows(const RowPart* parts, int64_t count, int64_t rows, std::byte* out) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t index = 0; index < count; ++index) {
      const RowPart part = parts[index];
      copy_run(part.from + row * part.pitch, out, part.bytes);
      out += part.bytes;
    }
  }
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const ConcatKernels& ConcatKernels::compiled() {
  static constexpr ConcatKernels kTable{cpu::join_rows};
  return kTable;
}
template const ConcatKernels& ConcatKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
