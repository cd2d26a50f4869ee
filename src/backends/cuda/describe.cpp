#include "backends/cuda/describe.h"

#include <array>

#include "ops/activation.h"

namespace tilewright::cuda {
namespace {

struct Type {
  DType dtype;
  Number number;
  std::string_view suffix;
};

constexpr auto kTypes = std::to_array<Type>({
    {DType::f16, Number::f16, "f16"},
    {DType::bf16, Number::bf16, "bf16"},
    {DType::f32, Number::f32, "f32"},
    {DType::f64, Number::f64, "f64"},
    {DType::c64, Number::f32, "f32"},
    {DType::c128, Number::f64, "f64"},
    {DType::i8, Number::i8, "i8"},
    {DType::u8, Number::u8, "u8"},
    {DType::i16, Number::i16, "i16"},
    {DType::u16, Number::u16, "u16"},
    {DType::i32, Number::i32, "i32"},
    {DType::u32, Number::u32, "u32"},
    {DType::i64, Number::i64, "i64"},
    {DType::u64, Number::u64, "u64"},
});

Type type_of(DType dtype) {
  const auto* const found = std::ranges::find(kTypes, dtype, &Type::dtype);
  return found != kTypes.end() ? *found : Type{dtype, Number::none, {}};
}

}  // namespace

Divisor divisor_of(int64_t value) {
  if (value <= 1) return {};
  if (value > INT32_MAX) return {value, 0, 31};
  const auto by = static_cast<std::uint64_t>(value);
  const std::uint64_t power = std::bit_ceil(by);
  return {value, static_cast<uint32_t>(((power - by) << 32) / by + 1),
          static_cast<uint32_t>(std::countr_zero(power))};
}

Number number_of(DType dtype) { return type_of(dtype).number; }
std::string suffix_of(DType dtype) { return std::string(type_of(dtype).suffix); }

Nonlinearity nonlinearity_of(const Activation& activation) {
  require_basic("cuda", activation);
  if (activation.kind == Activation::Kind::none) return Nonlinearity::none;
  return activation.kind == Activation::Kind::relu ? Nonlinearity::relu : Nonlinearity::silu;
}

int64_t capped_product(std::initializer_list<int64_t> factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) product = bounded_product(product, factor).value_or(kMaxBytes);
  return product;
}

List list_of(Program& program, const std::optional<Strided>& values) {
  if (!values) return {};
  return {number_of(values->dtype()), nullptr, indexer_of<1>(program, values->axes())};
}

}  // namespace tilewright::cuda
