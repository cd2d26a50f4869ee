#include "backends/cpu/cast/kernels.h"

#include <bit>
#include <limits>

#include "backends/cpu/simd/loops.h"
#include "backends/cpu/simd/words.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// Any byte but zero is true.
struct Bool {
  std::uint8_t byte;
};

template <class T>
struct Complex {
  T real;
  T imaginary;
};

/// An f32 whose last bit is set if anything was rounded away. Rounding it again, to fewer bits, gives what
/// rounding the original once would have.
struct OddRounded {
  float value;
};

template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, Complex<float>> || std::is_same_v<T, Complex<double>>;

template <class From>
TILEWRIGHT_INLINE OddRounded round_to_odd(From value) {
  if constexpr (std::is_integral_v<From> && sizeof(From) == 8) {
    // First to the 53 bits that a double holds, in the same way.
    constexpr From kLow = 0x7FF;
    const bool exact = value < From{1} << 53 && (std::is_unsigned_v<From> || value > -(From{1} << 53));
    value = exact || (value & kLow) == 0 ? value : (value & ~kLow) | (kLow + 1);
  }
  const auto wide = static_cast<double>(value);
  const auto nearest = static_cast<float>(wide);
  const std::uint32_t overshot = __builtin_fabs(nearest) > __builtin_fabs(wide) ? 1 : 0;
  return {std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - overshot) | (nearest != wide ? 1 : 0))};
}

/// Written as selections, which the compiler can vectorise.
template <class To, class From>
TILEWRIGHT_INLINE To truncate_and_clamp(From value) {
  constexpr To kMax = std::numeric_limits<To>::max();
  constexpr auto kMin = static_cast<From>(std::numeric_limits<To>::min());
  constexpr From kBeyond = 2 * static_cast<From>(To{1} << (std::numeric_limits<To>::digits - 1));
  const From number = __builtin_isnan(value) ? 0 : value;
  const From raised = number > kMin ? number : kMin;
  const From inside = raised < kBeyond ? raised : 0;
  return static_cast<To>(static_cast<To>(inside) | (raised < kBeyond ? To{0} : kMax));
}

template <class To, class From>
TILEWRIGHT_INLINE To convert(From value) {
  if constexpr (std::is_same_v<From, Bool>) {
    return value.byte != 0 ? 1 : 0;
  } else if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return {convert<decltype(To::real)>(value.real), convert<decltype(To::real)>(value.imaginary)};
  } else if constexpr (kIsComplex<From> && std::is_same_v<To, Bool>) {
    return {value.real != 0 || value.imaginary != 0};
  } else if constexpr (kIsComplex<From>) {
    return convert<To>(value.real);
  } else if constexpr (kIsComplex<To>) {
    return {convert<decltype(To::real)>(value), 0};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<To, OddRounded>) {
    return round_to_odd(value);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return truncate_and_clamp<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): an int8 is a number.
  }
}

template <class From, class To>
void convert_each(const std::byte* in, std::byte* out, int64_t count) {
  const From* __restrict from = reinterpret_cast<const From*>(in);
  To* __restrict to = reinterpret_cast<To*>(out);
  for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
}

/// Between f32 and a 16-bit float.
template <class From, class To>
void convert_vectors(const std::byte* in, std::byte* out, int64_t count) {
  for_each_vector<float>(count, [=](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
    store(load(reinterpret_cast<const From*>(in) + i, extent), reinterpret_cast<To*>(out) + i, extent);
  });
}

/// Two vectors share the work of rounding.
void round_to_bf16(const std::byte* in, std::byte* out, int64_t count) {
  constexpr int64_t kPair = 2 * kLanes<float>;
  const auto tidy_at = [&](int64_t i) TILEWRIGHT_INLINE_LAMBDA {
    const Vec<float> value = load(reinterpret_cast<const float*>(in) + i);
    return hn::IfThenElse(hn::IsNaN(value), bits_as<float>(splat(0x7FC00000)), value);
  };
  int64_t i = 0;
  for (; i + kPair <= count; i += kPair)
    store_tidy_pair<false>(tidy_at(i), tidy_at(i + kLanes<float>), reinterpret_cast<BF16*>(out) + i, false);
  if (i < count) convert_vectors<float, BF16>(in + i * kSize<float>, out + i * kSize<BF16>, count - i);
}

/// To an integer of 8 or 16 bits, whose whole range an f32 holds. Compilers make poor code of the plain loop.
template <class From, class Small>
void truncate_vectors(const std::byte* in, std::byte* out, int64_t count) {
  const auto* const from = reinterpret_cast<const From*>(in);
  auto* const to = reinterpret_cast<Small*>(out);
  const auto clamped_at = [&](int64_t i) TILEWRIGHT_INLINE_LAMBDA {
    const Vec<From> value = load(from + i);
    const Vec<From> low = splat<From>(std::numeric_limits<Small>::min());
    const Vec<From> high = splat<From>(std::numeric_limits<Small>::max());
    return hn::Min(hn::Max(hn::IfThenZeroElse(hn::IsNaN(value), value), low), high);
  };
  const auto words_at = [&](int64_t i) TILEWRIGHT_INLINE_LAMBDA {
    if constexpr (std::is_same_v<From, float>) {
      return truncate_in_range(clamped_at(i));
    } else {
      const Tag<std::int32_t, kVectorBytes / 2> half;
      return hn::Combine(Tag<std::int32_t>(), hn::DemoteTo(half, clamped_at(i + kLanes<From>)),
                         hn::DemoteTo(half, clamped_at(i)));
    }
  };
  int64_t i = 0;
  if constexpr (kSize<Small> == 1) {
    for (; i + kVectorBytes <= count; i += kVectorBytes) {
      std::array<Words, 4> words;
      unrolled<4>([&](auto v) TILEWRIGHT_INLINE_LAMBDA { words[v] = words_at(i + v * kLanes<float>); });
      store_clamped(words, to + i);
    }
  }
  for (; i + kLanes<float> <= count; i += kLanes<float>) store_clamped(words_at(i), to + i, Whole{});
  for (; i < count; ++i) to[i] = truncate_and_clamp<Small>(from[i]);
}

template <DType dtype>
void decode_float8(const std::byte* in, std::byte* out, int64_t count) {
  const float* const decoded = float8_tables(dtype).decoded.data();
  for (int64_t i = 0; i < count; ++i) reinterpret_cast<float*>(out)[i] = decoded[static_cast<std::uint8_t>(in[i])];
}

template <DType dtype>
void encode_float8(const std::byte* in, std::byte* out, int64_t count) {
  constexpr std::uint32_t kIgnored = (1U << Float8Tables::kIgnoredBits) - 1;
  const std::uint8_t* const encoded = float8_tables(dtype).encoded.data();
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<std::uint32_t>(reinterpret_cast<const float*>(in)[i]);
    // Any ignored bit carries into the lowest one that is kept.
    out[i] = std::byte{encoded[(bits | ((bits & kIgnored) + kIgnored)) >> Float8Tables::kIgnoredBits]};
  }
}

struct Widening {
  ConvertStep step;
  DType result;
};

/// An f32 holds an integer of up to 16 bits exactly, and is the shorter way to another float.
template <class Small>
Widening widening_of_small(bool towards_float) {
  return towards_float ? Widening{convert_each<Small, float>, DType::f32}
                       : Widening{convert_each<Small, std::int32_t>, DType::i32};
}

Widening widening_of(DType from, bool towards_float) {
  switch (from) {
    case DType::boolean: return widening_of_small<Bool>(towards_float);
    case DType::i8: return widening_of_small<std::int8_t>(towards_float);
    case DType::u8: return widening_of_small<std::uint8_t>(towards_float);
    case DType::i16: return widening_of_small<std::int16_t>(towards_float);
    case DType::u16: return widening_of_small<std::uint16_t>(towards_float);
    case DType::u32: return {convert_each<std::uint32_t, std::int64_t>, DType::i64};
    case DType::f16: return {convert_vectors<F16, float>, DType::f32};
    case DType::bf16: return {convert_vectors<BF16, float>, DType::f32};
    case DType::f8_e4m3fn: return {decode_float8<DType::f8_e4m3fn>, DType::f32};
    case DType::f8_e5m2: return {decode_float8<DType::f8_e5m2>, DType::f32};
    case DType::hif8: return {decode_float8<DType::hif8>, DType::f32};
    default: return {nullptr, from};
  }
}

ConvertStep narrowing_of(DType to) {
  switch (to) {
    case DType::f16: return convert_vectors<float, F16>;
    case DType::bf16: return round_to_bf16;
    case DType::f8_e4m3fn: return encode_float8<DType::f8_e4m3fn>;
    case DType::f8_e5m2: return encode_float8<DType::f8_e5m2>;
    case DType::hif8: return encode_float8<DType::hif8>;
    default: return nullptr;
  }
}

template <class From, class Small>
ConvertStep step_to_small() {
  if constexpr (std::is_floating_point_v<From>) {
    return truncate_vectors<From, Small>;
  } else {
    return convert_each<From, Small>;
  }
}

template <class From>
ConvertStep step_from(DType to) {
  switch (to) {
    case DType::boolean: return convert_each<From, Bool>;
    case DType::i8: return step_to_small<From, std::int8_t>();
    case DType::u8: return step_to_small<From, std::uint8_t>();
    case DType::i16: return step_to_small<From, std::int16_t>();
    case DType::u16: return step_to_small<From, std::uint16_t>();
    case DType::i32: return convert_each<From, std::int32_t>;
    case DType::u32: return convert_each<From, std::uint32_t>;
    case DType::i64: return convert_each<From, std::int64_t>;
    case DType::u64: return convert_each<From, std::uint64_t>;
    case DType::f32: return convert_each<From, float>;
    case DType::f64: return convert_each<From, double>;
    case DType::c64: return convert_each<From, Complex<float>>;
    case DType::c128: return convert_each<From, Complex<double>>;
    default: return convert_each<From, OddRounded>;
  }
}

ConvertStep step_between(DType wide, DType to) {
  switch (wide) {
    case DType::i32: return step_from<std::int32_t>(to);
    case DType::i64: return step_from<std::int64_t>(to);
    case DType::u64: return step_from<std::uint64_t>(to);
    case DType::f32: return step_from<float>(to);
    case DType::f64: return step_from<double>(to);
    case DType::c64: return step_from<Complex<float>>(to);
    default: return step_from<Complex<double>>(to);
  }
}

Conversion find_conversion(DType from, DType to) {
  Conversion conversion;
  const auto add = [&](ConvertStep step) {
    if (step != nullptr) conversion.steps[conversion.count++] = step;
  };
  const ConvertStep narrow_step = narrowing_of(to);
  const DType before_narrowing = narrow_step != nullptr ? DType::f32 : to;
  const auto [widen_step, wide] = widening_of(from, before_narrowing == DType::f32);
  add(widen_step);
  if (wide != before_narrowing) add(step_between(wide, to));
  add(narrow_step);
  return conversion;
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const CastKernels& CastKernels::compiled() {
  static constexpr CastKernels kTable{find_conversion};
  return kTable;
}
template const CastKernels& CastKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
