#include "backends/cpu/conv/kernels.h"

#include "backends/cpu/simd/activations.h"
#include "backends/cpu/simd/loops.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class From, class To, class Function>
TILEWRIGHT_INLINE void map_each(const std::byte* in, std::byte* out, int64_t count, Function function) {
  const From* __restrict from = reinterpret_cast<const From*>(in);
  To* __restrict to = reinterpret_cast<To*>(out);
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(function(from[i]));
}

template <class From, class To>
void widen_bytes(const std::byte* in, std::byte* out, int64_t count, std::int32_t zero_point) {
  map_each<From, To>(in, out, count, [=](From value) TILEWRIGHT_INLINE_LAMBDA { return value - zero_point; });
}

ConvKernels::Widen find_widen_bytes(DType from, DType to) {
  if (from == DType::i8)
    return to == DType::i16 ? widen_bytes<std::int8_t, std::int16_t> : widen_bytes<std::int8_t, std::int32_t>;
  return to == DType::i16 ? widen_bytes<std::uint8_t, std::int16_t> : widen_bytes<std::uint8_t, std::int32_t>;
}

void flip_each_sign(const std::byte* in, std::byte* out, int64_t count, std::int32_t /*zero_point*/) {
  map_each<std::uint8_t, std::uint8_t>(in, out, count,
                                       [](std::uint8_t bits) TILEWRIGHT_INLINE_LAMBDA { return bits ^ 0x80; });
}

void round_each_to_hf32(const std::byte* in, std::byte* out, int64_t count, std::int32_t /*zero_point*/) {
  map_each<std::uint32_t, std::uint32_t>(in, out, count, [](std::uint32_t bits) TILEWRIGHT_INLINE_LAMBDA {
    const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
    return is_nan ? bits : (bits + 0x1000U) & ~0x1FFFU;
  });
}

template <class From, int depth>
void interleave(const std::byte* in, std::byte* out, int64_t word_rows, int64_t lanes) {
  constexpr int kBits = 32 / depth;
  for (int64_t row = 0; row < word_rows; ++row) {
    const From* const from = reinterpret_cast<const From*>(in) + row * depth * lanes;
    // A panel's rows are whole vectors.
    for (int64_t lane = 0; lane < lanes; lane += kLanes<std::int32_t>) {
      auto words = splat(0);
      unrolled<depth>([&](auto d) TILEWRIGHT_INLINE_LAMBDA {
        const Tag<std::int32_t> tag;
        const auto part = hn::PromoteTo(tag, hn::LoadU(hn::Rebind<From, decltype(tag)>(), from + d * lanes + lane));
        words |= hn::ShiftLeft<d * kBits>(part & splat((1 << kBits) - 1));
      });
      store_bytes(words, out + (row * lanes + lane) * 4);
    }
  }
}

/// Adds fewer than 2 * unit bytes. Masked stores would stall the next run's loads.
template <class T, int64_t unit>
TILEWRIGHT_INLINE void add_few(const std::byte* terms, std::byte* sums, int64_t bytes) {
  if ((bytes & unit) != 0)
    store_bytes(bits_as<T>(load_bytes<unit>(sums)) + bits_as<T>(load_bytes<unit>(terms)), sums);
  if constexpr (unit > kSize<T>) add_few<T, unit / 2>(terms + (bytes & unit), sums + (bytes & unit), bytes);
}

template <class T>
void add_each_element(const Runs& given) {
  const Runs runs = given;  // What is stored could alias the original.
  T* const line = reinterpret_cast<T*>(runs.line);
  for (int64_t run = 0, start = runs.first; run < runs.run_count; ++run, start += runs.step) {
    const T* const terms = reinterpret_cast<const T*>(runs.runs + run * runs.pitch);
    for (int64_t i = 0, at = start; i < runs.length && at < runs.line_length; ++i, at += runs.spacing) {
      if (at >= 0) line[at] += terms[i];
    }
  }
}

template <class T>
void add_each_run(const Runs& given) {
  if (given.spacing > 1) return add_each_element<T>(given);
  const Runs runs = given;
  for (int64_t run = 0, start = runs.first; run < runs.run_count; ++run, start += runs.step) {
    const int64_t skipped = start < 0 ? -start : 0;
    const int64_t end = start + runs.length < runs.line_length ? runs.length : runs.line_length - start;
    const std::byte* terms = runs.runs + run * runs.pitch + skipped * kSize<T>;
    std::byte* sums = runs.line + (start + skipped) * kSize<T>;
    int64_t bytes = (end - skipped) * kSize<T>;
    for (; bytes >= kVectorBytes; bytes -= kVectorBytes, terms += kVectorBytes, sums += kVectorBytes)
      store_bytes(bits_as<T>(load_bytes(sums)) + bits_as<T>(load_bytes(terms)), sums);
    if (bytes > 0) add_few<T, kVectorBytes / 2>(terms, sums, bytes);
  }
}

ConvKernels::AddRuns find_add_runs(DType sums) {
  if (sums == DType::i32) return add_each_run<std::uint32_t>;  // They wrap around.
  return sums == DType::f64 ? add_each_run<double> : add_each_run<float>;
}

template <class Stored>
void finish_rows(const SimpleRows& given) {
  using T = Wide<Stored>;
  using Function = SimpleEpilogue::Function;
  const SimpleRows rows = given;  // What is stored could alias the original.
  const Function function = rows.function.function;
  const Vec<T> slope = splat(static_cast<T>(rows.function.slope));
  const Vec<T> low = splat(static_cast<T>(rows.function.low));
  const Vec<T> high = splat(static_cast<T>(rows.function.high));
  const auto bias_at = [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
    return rows.bias_is_narrow ? load(reinterpret_cast<const Stored*>(rows.bias) + i, extent)
                               : load(reinterpret_cast<const T*>(rows.bias) + i, extent);
  };
  for (int64_t row = 0; row < rows.rows; ++row) {
    const T* const sums = reinterpret_cast<const T*>(rows.sums + row * rows.sum_stride);
    const int64_t offset = row * rows.out_stride;
    const Vec<T> row_bias =
        splat(rows.bias != nullptr && rows.bias_per_row ? hn::GetLane(bias_at(row, Part{1})) : T{0});
    // The branches are the same for every vector, and cost less than the loads and the store.
    for_each_vector<T>(rows.columns, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
      Vec<T> y = load(sums + i, extent);
      if (rows.bias != nullptr) y += rows.bias_per_row ? row_bias : bias_at(i, extent);
      if (rows.residual != nullptr) y += load(reinterpret_cast<const Stored*>(rows.residual + offset) + i, extent);
      if (function == Function::relu) {
        y = math::relu(y);
      } else if (function != Function::none) {
        y = function == Function::clamp ? math::minimum(math::maximum(y, low), high) : math::leaky_relu(y, slope);
      }
      store(y, reinterpret_cast<Stored*>(rows.out + offset) + i, extent);
    });
  }
}

ConvKernels::Finish find_finish(DType result) {
  return with_float_type(result, []<class Stored>(Stored) { return &finish_rows<Stored>; });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const ConvKernels& ConvKernels::compiled() {
  static constexpr ConvKernels kTable{find_widen_bytes,
                                      flip_each_sign,
                                      round_each_to_hf32,
                                      interleave<std::int8_t, 2>,
                                      interleave<std::uint8_t, 4>,
                                      interleave<std::uint16_t, 2>,
                                      find_add_runs,
                                      find_finish};
  return kTable;
}
template const ConvKernels& ConvKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
