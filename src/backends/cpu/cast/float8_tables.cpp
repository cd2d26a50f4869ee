#include <bit>

#include "backends/cpu/cast/kernels.h"
#include "core/lazy.h"
#include "core/number_formats.h"

namespace tilewright::cpu {
namespace {

template <DType dtype>
const Float8Tables& tables_of() {
  static constinit Lazy<Float8Tables> lazy;
  return lazy.get([] {
    Float8Tables tables{};
    for (std::size_t bits = 0; bits < tables.decoded.size(); ++bits) {
      tables.decoded[bits] = static_cast<float>(decode_narrow_float(dtype, static_cast<std::uint16_t>(bits)));
    }
    for (std::uint32_t top = 0; top < tables.encoded.size(); ++top) {
      const auto value = std::bit_cast<float>(top << Float8Tables::kIgnoredBits);
      tables.encoded[top] = static_cast<std::uint8_t>(encode_narrow_float(dtype, value));
    }
    return tables;
  });
}

}  // namespace

const Float8Tables& float8_tables(DType dtype) {
  switch (dtype) {
    case DType::f8_e4m3fn: return tables_of<DType::f8_e4m3fn>();
    case DType::f8_e5m2: return tables_of<DType::f8_e5m2>();
    default: return tables_of<DType::hif8>();
  }
}

}  // namespace tilewright::cpu
