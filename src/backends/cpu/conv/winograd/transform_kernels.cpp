#include "backends/cpu/conv/winograd/transform_kernels.h"

#include "backends/cpu/conv/winograd/fourier.h"
#include "backends/cpu/conv/winograd/toom_cook.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

enum class Operand : std::uint8_t { cells, weights, sums };

/// Calls transform(in, out) for each vector of each line. in(k) loads a value, and out(k, value) stores one.
template <class T, bool counts_inputs, bool counts_outputs, class Transform>
TILEWRIGHT_INLINE void for_each_vector(const TransformPass& given, const std::byte* in, std::byte* out,
                                       Transform transform) {
  const TransformPass pass = given;
  const auto& [outer, inner] = pass.lines;
  for (int64_t i = 0; i < outer.count; ++i, in += outer.in_step, out += outer.out_step) {
    for (int64_t j = 0; j < inner.count; ++j) {
      for (int64_t at = 0; at < pass.bytes; at += kVectorBytes) {
        const std::byte* const from = unoptimised(in + j * inner.in_step + at);
        std::byte* const to = unoptimised(out + j * inner.out_step + at);
        transform(
            [&](int k) TILEWRIGHT_INLINE_LAMBDA {
              return counts_inputs && k >= pass.along.count ? splat(T{0})
                                                            : load_once<T>(from + k * pass.along.in_step);
            },
            [&](int k, Vec<T> value) TILEWRIGHT_INLINE_LAMBDA {
              if (!counts_outputs || k < pass.along.count) store_bytes(value, to + k * pass.along.out_step);
            });
      }
    }
  }
}

/// The term that a row's sum starts from: one that needs no multiplication, if there is one.
constexpr int first_term(const toom_cook::Row& row) {
  int first = 0;
  for (int k = 0; k < toom_cook::kMostPoints; ++k) {
    if (row[k] == 1 || row[first] == 0) first = k;
  }
  return first;
}

template <class T, const toom_cook::Factors& factors, bool second, std::size_t count>
TILEWRIGHT_INLINE auto multiplied(const std::array<Vec<T>, count>& values) {
  static constexpr toom_cook::Matrix kMatrix = second ? factors.second : factors.first;
  std::array<Vec<T>, kMatrix.to> sums;
  unrolled<kMatrix.to>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
    constexpr int kRow = decltype(i)::value;
    constexpr int kFirst = first_term(kMatrix.rows[kRow]);
    constexpr auto kFirstFactor = static_cast<T>(kMatrix.rows[kRow][kFirst]);
    Vec<T> sum = kFirstFactor == 1 ? values[kFirst] : values[kFirst] * splat(kFirstFactor);
    unrolled<count>([&](auto k) TILEWRIGHT_INLINE_LAMBDA {
      constexpr auto kFactor = static_cast<T>(k == kFirst ? 0 : kMatrix.rows[kRow][decltype(k)::value]);
      if constexpr (kFactor == 1 || kFactor == -1) {
        sum = kFactor == 1 ? sum + values[k] : sum - values[k];
      } else if constexpr (kFactor != 0 && std::is_integral_v<T>) {
        sum += splat(kFactor) * values[k];
      } else if constexpr (kFactor != 0) {
        sum = hn::MulAdd(splat(kFactor), values[k], sum);
      }
    });
    sums[i] = sum;
  });
  return sums;
}

template <class T, Operand operand, int results, int taps, int stride>
constexpr toom_cook::Factors kFactors = [] {
  const auto [cells, weights, sums] = toom_cook::transforms(results, taps, stride, std::is_integral_v<T>);
  return operand == Operand::cells ? cells : operand == Operand::weights ? weights : sums;
}();

template <class T, Operand operand, int results, int taps, int stride>
void apply_toom_cook(const TransformPass& pass, const std::byte* in, std::byte* out) {
  static constexpr const toom_cook::Factors& kOwn = kFactors<T, operand, results, taps, stride>;
  constexpr bool kDivides = std::is_integral_v<T> && operand == Operand::sums;
  const int shift = pass.shift;
  for_each_vector<T, operand == Operand::weights, false>(
      pass, in, out, [shift](auto load, auto store) TILEWRIGHT_INLINE_LAMBDA {
        std::array<Vec<T>, kOwn.first.from> values;
        unrolled<kOwn.first.from>([&](auto k) TILEWRIGHT_INLINE_LAMBDA {
          values[k] = load(k);
          if constexpr (kDivides) {
            constexpr auto kScale = toom_cook::Points(kOwn.first.from, true).integer_scale(decltype(k)::value);
            values[k] *= splat(static_cast<T>(kScale));
          }
        });
        auto sums = multiplied<T, kOwn, true>(multiplied<T, kOwn, false>(values));
        unrolled<kOwn.second.to>([&](auto k) TILEWRIGHT_INLINE_LAMBDA {
          if constexpr (kDivides) sums[k] = hn::ShiftRightSame(sums[k], shift);
          store(k, sums[k]);
        });
      });
}

template <Operand operand, int n>
void apply_fourier(const TransformPass& pass, const std::byte* in, std::byte* out) {
  for_each_vector<float, operand == Operand::weights, operand == Operand::sums>(
      pass, in, out, [](auto load, auto store) TILEWRIGHT_INLINE_LAMBDA {
        if constexpr (operand == Operand::cells) fourier::transform_cells<n>(load, store);
        if constexpr (operand == Operand::weights) fourier::transform_weights<n>(load, store);
        if constexpr (operand == Operand::sums) fourier::transform_sums<n>(load, store);
      });
}

/// Each tap has a constant expression of its own, since Clang limits the steps of one.
template <int results, int taps, int stride, int tap>
constexpr toom_cook::Row kMagnifications = toom_cook::magnifications(results, taps, stride, tap);

/// F(results, taps), as the literature calls it.
template <int results, int taps, int stride = 1, class Element = float, class Sum = float>
constexpr Method kToomCook = [] {
  constexpr int kPoints = (results - 1) * stride + taps;
  // Dense methods with as many points transform their cells alike, and share that code.
  constexpr int kSameTaps = stride == 1 ? std::min(taps, 2) : taps;
  constexpr int kSameResults = stride == 1 ? kPoints + 1 - kSameTaps : results;
  Method method{.family = Method::Family::toom_cook,
                .stride = stride,
                .taps = taps,
                .results = results,
                .cells = kPoints,
                .points = kPoints,
                .transform_cells = apply_toom_cook<Element, Operand::cells, kSameResults, kSameTaps, stride>,
                .transform_weights = apply_toom_cook<Element, Operand::weights, results, taps, stride>,
                .transform_sums = apply_toom_cook<Sum, Operand::sums, results, taps, stride>};
  if constexpr (std::is_integral_v<Sum>) {
    method.lost_bits = toom_cook::Points(kPoints, true).lost_bits();
  } else {
    const auto by_tap = []<int... tap>(std::integer_sequence<int, tap...>) {
      return std::array<toom_cook::Row, taps>{kMagnifications<results, taps, stride, tap>...};
    }(std::make_integer_sequence<int, taps>());
    for (int tap = 0; tap < taps; ++tap) {
      const toom_cook::Row& factors = by_tap[tap];
      const double largest = std::ranges::max(factors);
      method.magnification[tap] = static_cast<float>(largest);
      for (int k = 0; k < results; ++k) {
        const auto slack = static_cast<float>(largest / factors[k]);
        method.slack[k] = tap == 0 ? slack : std::min(method.slack[k], slack);
      }
    }
  }
  return method;
}();

/// A cyclic convolution of n cells, of which the results that do not wrap around are kept.
template <int n>
constexpr Method by_fourier(int64_t taps, int64_t results = 0) {
  Method method{.family = Method::Family::fourier,
                .taps = taps,
                .results = results > 0 ? results : n + 1 - taps,
                .cells = n,
                .points = fourier::points_of(n),
                .transform_cells = apply_fourier<Operand::cells, n>,
                .transform_weights = apply_fourier<Operand::weights, n>,
                .transform_sums = apply_fourier<Operand::sums, n>};
  // The errors of independent taps grow about twice. Those of a smooth filter meet in a few frequencies and add up.
  method.magnification.fill(4);
  method.slack.fill(1);
  return method;
}

/// The planner chooses among these, so a new method needs no more than its entry. A method with as many taps as
/// results also serves longer filters, a block of taps at a time.
constexpr std::array kForFloats{
    kToomCook<2, 2>,        kToomCook<2, 3>,      kToomCook<2, 4>,    kToomCook<2, 5>,    kToomCook<3, 2>,
    kToomCook<3, 3>,        kToomCook<3, 4>,      kToomCook<3, 5>,    kToomCook<4, 2>,    kToomCook<4, 3>,
    kToomCook<4, 4>,        kToomCook<4, 5>,      kToomCook<6, 2>,    kToomCook<6, 3>,    kToomCook<2, 3, 2>,
    kToomCook<2, 4, 2>,     kToomCook<4, 3, 2>,   kToomCook<4, 4, 2>, by_fourier<16>(5),  by_fourier<16>(6),
    by_fourier<16>(7),      by_fourier<16>(8, 8), by_fourier<16>(9),  by_fourier<32>(5),  by_fourier<32>(7),
    by_fourier<32>(8),      by_fourier<32>(9),    by_fourier<32>(11), by_fourier<32>(13), by_fourier<32>(15),
    by_fourier<32>(16, 16), by_fourier<32>(17),   by_fourier<32>(19)};

constexpr std::array kForIntegers{kToomCook<4, 2, 1, std::int16_t, std::int32_t>,
                                  kToomCook<4, 3, 1, std::int16_t, std::int32_t>};

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const TransformKernels& TransformKernels::compiled() {
  static constexpr TransformKernels kTable{{kForFloats, kToomCook<1, 1>},
                                           {kForIntegers, kToomCook<1, 1, 1, std::int16_t, std::int32_t>}};
  return kTable;
}
template const TransformKernels& TransformKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
