#include "backends/cpu/attention/kernels.h"

#include "backends/cpu/simd/math.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class T>
TILEWRIGHT_INLINE T* row_of(Rows rows, int64_t row) {
  return reinterpret_cast<T*>(rows.data + row * rows.pitch);
}

template <class T>
TILEWRIGHT_INLINE const T* row_of(ConstRows rows, int64_t row) {
  return reinterpret_cast<const T*>(rows.data + row * rows.pitch);
}

/// The bias of a hidden key wins over a score that is NaN or +inf.
template <class V>
TILEWRIGHT_INLINE V biased(V score, V bias) {
  return hn::IfThenElse(bias == splat(-kInfinity<hn::TFromV<V>>), bias, score + bias);
}

/// A shift is raised only by more than 1. Each rescaling then shrinks all the earlier weights, so that the rounding
/// errors of its factors cannot pile up, however slowly the scores rise. And most blocks rescale nothing.
template <class V>
TILEWRIGHT_INLINE auto outgrows(V highest, V shift) {
  return highest - shift > splat<hn::TFromV<V>>(1);
}

/// Each lane is a query, so maxima and sums run down the rows, with no reduction across lanes.
template <class T>
struct QueryLanes {
  /// The highest of score_of(key) in each lane. It passes over NaN, which the exponential will pass on.
  template <class ScoreOf>
  static TILEWRIGHT_INLINE Vec<T> highest_of(int64_t keys, ScoreOf score_of) {
    constexpr int kChains = 4;
    std::array<Vec<T>, kChains> highest;
    unrolled<kChains>([&](auto i) TILEWRIGHT_INLINE_LAMBDA { highest[i] = splat(kLowest<T>); });
    int64_t key = 0;
    for (; key + kChains <= keys; key += kChains) {
      unrolled<kChains>(
          [&](auto i) TILEWRIGHT_INLINE_LAMBDA { highest[i] = max_or_second(score_of(key + i), highest[i]); });
    }
    for (; key < keys; ++key) highest[0] = max_or_second(score_of(key), highest[0]);
    return hn::Max(hn::Max(highest[0], highest[1]), hn::Max(highest[2], highest[3]));
  }

  /// Masks one vector's queries, and returns their highest scores.
  static TILEWRIGHT_INLINE Vec<T> mask(const ScoreBlock block, int64_t query) {
    const auto at = [&](int64_t key) TILEWRIGHT_INLINE_LAMBDA { return row_of<T>(block.scores, key) + query; };
    const int64_t diagonal = block.diagonal + query;
    const int64_t keys = block.keys_seen_before(query + kLanes<T>);
    const Vec<T> scale = splat(static_cast<T>(block.scale));
    if (block.bias.data == nullptr && diagonal >= keys && block.scale == 1)
      return highest_of(keys, [&](int64_t key) TILEWRIGHT_INLINE_LAMBDA { return load(at(key)); });
    return highest_of(keys, [&](int64_t key) TILEWRIGHT_INLINE_LAMBDA {
      Vec<T> score = load(at(key)) * scale;
      if (block.bias.data != nullptr) {
        const T* const bias = row_of<T>(block.bias, key);
        score = biased(score, block.bias.pitch == 0 ? splat(bias[key]) : load(bias + query));
      }
      if (key >= diagonal) score = within(Part{key - diagonal + 1}, splat(-kInfinity<T>), score);
      store(score, at(key));
      return score;
    });
  }

  static bool raise_shifts(const ScoreBlock& block, std::byte* factors) {
    bool raised = false;
    for (int64_t query = 0; query < block.queries; query += kLanes<T>) {
      T* const shifts = reinterpret_cast<T*>(block.shifts) + query;
      const Vec<T> highest = mask(block, query);
      const Vec<T> before = load(shifts);
      const auto raises = outgrows(highest, before);
      const Vec<T> shift = hn::IfThenElse(raises, highest, before);
      raised |= !hn::AllFalse(Tag<T>(), raises);
      store(shift, shifts);
      store(exp_without_overflow(before - shift), reinterpret_cast<T*>(factors) + query);
    }
    return raised;
  }

  static void exponentiate(const ScoreBlock& block, double /*unit*/, std::byte* totals) {
    const Rows scores = block.scores;
    for (int64_t query = 0; query < block.queries; query += kLanes<T>) {
      const int64_t keys = block.keys_seen_before(query + kLanes<T>);
      const Vec<T> shift = load(reinterpret_cast<const T*>(block.shifts) + query);
      Vec<T> sum = splat<T>(0);
#pragma GCC unroll 4
      for (int64_t key = 0; key < keys; ++key) {
        T* const at = row_of<T>(scores, key) + query;
        const Vec<T> weight = exp_without_overflow(load(at) - shift);
        store(weight, at);
        sum = sum + weight;
      }
      T* const total = reinterpret_cast<T*>(totals) + query;
      store(load(total) + sum, total);
    }
  }
};

/// Each row is a query. Masking fills its last vector with -inf, so later loops need no tail.
template <class T>
struct KeyLanes {
  static bool raise_shifts(const ScoreBlock& block, std::byte* factors) {
    const Vec<T> hidden = splat(-kInfinity<T>);
    bool raised = false;
    for (int64_t query = 0; query < block.queries; ++query) {
      T* const scores = row_of<T>(block.scores, query);
      const T* const bias = block.bias.data != nullptr ? row_of<T>(block.bias, query) : nullptr;
      const int64_t seen = block.keys_seen_before(query + 1);
      Vec<T> highest = splat(kLowest<T>);
      for_each_vector<T>(seen, [&](int64_t key, auto extent) TILEWRIGHT_INLINE_LAMBDA {
        Vec<T> score = load(scores + key);
        if (bias != nullptr) score = biased(score, load(bias + key, extent));
        score = within(extent, score, hidden);
        store(score, scores + key);
        highest = max_or_second(score, highest);
      });
      for (int64_t key = (seen + kLanes<T> - 1) / kLanes<T> * kLanes<T>; key < block.keys; key += kLanes<T>)
        store(hidden, scores + key);

      T& shift = reinterpret_cast<T*>(block.shifts)[query];
      const Vec<T> before = splat(shift);
      highest = hn::MaxOfLanes(Tag<T>(), highest);
      const bool raises = !hn::AllFalse(Tag<T>(), outgrows(highest, before));
      if (raises) shift = hn::GetLane(highest);
      reinterpret_cast<T*>(factors)[query] = raises ? hn::GetLane(exp_without_overflow(before - highest)) : 1;
      raised |= raises;
    }
    return raised;
  }

  static void exponentiate(const ScoreBlock& block, double unit, std::byte* totals) {
    const int64_t keys = block.keys;
    for (int64_t query = 0; query < block.queries; ++query) {
      T* const scores = row_of<T>(block.scores, query);
      const Vec<T> shift = splat(reinterpret_cast<const T*>(block.shifts)[query]);
      Vec<T> sum = splat<T>(0);
      for (int64_t key = 0; key < keys; key += kLanes<T>) {
        const Vec<T> weight = exp_without_overflow(load(scores + key) - shift) * splat(static_cast<T>(unit));
        store(weight, scores + key);
        sum = sum + weight;
      }
      reinterpret_cast<T*>(totals)[query] += hn::GetLane(hn::SumOfLanes(Tag<T>(), sum));
    }
  }
};

/// A PackKernels::Pack for the masks that GEMM has no use for.
template <class Stored, class T>
void pack_mask(const BlockIn& view, int64_t rows, int64_t columns, std::byte* to, int64_t pitch) {
  const BlockIn from = view;
  const auto convert = [&](int64_t step) TILEWRIGHT_INLINE_LAMBDA {
    for (int64_t row = 0; row < rows; ++row) {
      const auto* __restrict const in = reinterpret_cast<const Stored*>(from.data + row * from.row_stride);
      auto* __restrict const out = reinterpret_cast<T*>(to + row * pitch);
      store(splat<T>(0), out + (columns - 1) / kLanes<T> * kLanes<T>);
      for (int64_t i = 0; i < columns; ++i) {
        if constexpr (std::is_integral_v<Stored>) {
          out[i] = in[i * step] != 0 ? 0 : -kInfinity<T>;
        } else {
          out[i] = in[i * step];
        }
      }
    }
  };
  // With a constant step the compiler vectorises the loop.
  from.column_stride == kSize<Stored> ? convert(1) : convert(from.column_stride / kSize<Stored>);
}

template <class T>
void scale(std::byte* numbers, int64_t bytes, double factor) {
  T* const first = reinterpret_cast<T*>(numbers);
  for (int64_t i = 0; i < bytes / kSize<T>; i += kLanes<T>)
    store(load(first + i) * splat(static_cast<T>(factor)), first + i);
}

template <class Stored>
bool finish_rows(const Accumulators& accumulators, int64_t columns, Rows out) {
  using T = Wide<Stored>;
  const Accumulators sums = accumulators;
  // Zero times a value is NaN just if that is not finite.
  std::array<Vec<T>, 2> probes{splat<T>(0), splat<T>(0)};
  bool has_weights = true;
  for (int64_t query = 0; query < sums.queries; ++query) {
    const T total = reinterpret_cast<const T*>(sums.totals)[query];
    has_weights &= total != 0;
    const Vec<T> factor = splat<T>(total == 0 ? 0 : 1 / total);
    const T* const values = row_of<T>(sums.values, query);
    Stored* const results = row_of<Stored>(out, query);
    for_each_group<T>(columns, [&](auto group) TILEWRIGHT_INLINE_LAMBDA {
      group.each([&](int slot, int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
        const Vec<T> value = within(extent, load(values + i), splat<T>(0));
        probes[slot] = hn::MulAdd(value, splat<T>(0), probes[slot]);
        // A mean of finite values is finite, however its quotient was rounded.
        const Vec<T> most = hn::Max(hn::Abs(value), splat(-kLowest<T>));
        store(min_or_second(most, max_or_second(hn::Neg(most), value * factor)), results + i, extent);
      });
    });
  }
  return has_weights && hn::AllFalse(Tag<T>(), either_is_nan(probes[0], probes[1]));
}

AttentionKernels::Finish find_finish(DType to) {
  return with_float_type(to, [](auto stored) { return &finish_rows<decltype(stored)>; });
}

template <class T>
MaskSurvey survey(ConstRows bias, int64_t rows, int64_t keys) {
  const Tag<T> tag;
  const auto hidden = bits_as<hwy::MakeSigned<T>>(splat(-kInfinity<T>));
  const auto none = splat(hwy::MakeSigned<T>{0});
  auto bits = none;
  int64_t first = keys;
  int64_t last = -1;
  for_each_vector<T>(keys, [&](int64_t key, auto extent) TILEWRIGHT_INLINE_LAMBDA {
    auto differs = none;
    for (int64_t row = 0; row < rows; ++row) {
      const auto own = bits_as<hwy::MakeSigned<T>>(load(row_of<T>(bias, row) + key, extent));
      differs = differs | (own ^ hidden);
      bits = bits | own;
    }
    const auto seen = hn::RebindMask(tag, within(extent, differs, none) != none);
    if (hn::AllFalse(tag, seen)) return;
    if (last < 0) first = key + hn::FindFirstTrue(tag, seen);
    last = key + static_cast<int64_t>(hn::GetLane(hn::MaxOfLanes(tag, hn::IfThenElseZero(seen, hn::Iota(tag, 0)))));
  });
  // A mask made as (1 - visible) times a negative number has -0 for its zeros.
  const bool is_all_zeros = hn::AllTrue(hn::DFromV<decltype(bits)>(), hn::ShiftLeft<1>(bits) == none);
  return {{last < 0 ? 0 : first, last < 0 ? 0 : last + 1 - first}, is_all_zeros};
}

/// The lowest finite number, since -inf would turn the weight of a hidden key into NaN.
template <class T>
void clear_shifts(std::byte* shifts, int64_t queries) {
  for (int64_t query = 0; query < queries; query += kLanes<T>)
    store(splat(kLowest<T>), reinterpret_cast<T*>(shifts) + query);
}

template <class T>
void rescale(const Accumulators& accumulators, const std::byte* factors) {
  const Accumulators sums = accumulators;
  for (int64_t query = 0; query < sums.queries; ++query) {
    const T factor = reinterpret_cast<const T*>(factors)[query];
    if (factor == 1) continue;
    reinterpret_cast<T*>(sums.totals)[query] *= factor;
    scale<T>(sums.values.data + query * sums.values.pitch, sums.values.pitch, factor);
  }
}

template <class T>
void unite_shifts(std::byte* shifts, const std::byte* others, int64_t queries, std::byte* factors,
                  std::byte* other_factors) {
  for (int64_t query = 0; query < queries; query += kLanes<T>) {
    const Vec<T> own = load(reinterpret_cast<const T*>(shifts) + query);
    const Vec<T> other = load(reinterpret_cast<const T*>(others) + query);
    const Vec<T> shift = hn::IfThenElse(outgrows(other, own), other, own);
    store(shift, reinterpret_cast<T*>(shifts) + query);
    store(exp_without_overflow(own - shift), reinterpret_cast<T*>(factors) + query);
    store(exp_without_overflow(other - shift), reinterpret_cast<T*>(other_factors) + query);
  }
}

bool are_moderate_bf16(const std::byte* numbers, int64_t count) {
  constexpr std::uint16_t kSmallestNormal = 1 << 7;
  constexpr std::uint16_t kLimit = (127 + 60) << 7;
  std::uint16_t faults = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto magnitude = static_cast<std::uint16_t>(reinterpret_cast<const std::uint16_t*>(numbers)[i] & 0x7FFF);
    faults |= static_cast<std::uint16_t>(magnitude - kSmallestNormal) < kLimit - kSmallestNormal ? 0 : magnitude;
  }
  return faults == 0;
}

template <class T>
constexpr AttentionKernels::Loops kLoops{{QueryLanes<T>::raise_shifts, QueryLanes<T>::exponentiate},
                                         {KeyLanes<T>::raise_shifts, KeyLanes<T>::exponentiate},
                                         pack_mask<std::uint8_t, T>,
                                         scale<T>,
                                         find_finish,
                                         survey<T>,
                                         clear_shifts<T>,
                                         rescale<T>,
                                         unite_shifts<T>};

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const AttentionKernels& AttentionKernels::compiled() {
  static constexpr AttentionKernels kTable{kLoops<float>, kLoops<double>, pack_mask<float, double>,
                                           cpu::are_moderate_bf16};
  return kTable;
}
template const AttentionKernels& AttentionKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
