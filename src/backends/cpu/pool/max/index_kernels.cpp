// Kernels that read winners' indices: to count them from another base, and to scatter gradients.

#include "backends/cpu/pool/max/kernels.h"
#include "backends/cpu/simd/loops.h"
#include "backends/cpu/simd/transpose.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class In, class Out>
void map_indices(const std::byte* __restrict in, std::byte* __restrict out, int64_t count, IndexMap map) {
  const auto* const from = reinterpret_cast<const In*>(in);
  auto* const to = reinterpret_cast<Out*>(out);
  if (map.first == 0 && map.step == 0 && map.scale == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Out>(from[i]);
  } else {
    for (int64_t i = 0; i < count; ++i)
      to[i] = static_cast<Out>(from[i] < 0 ? -1 : from[i] * map.scale + map.first + i * map.step);
  }
}

IndexKernelTable::MapIndices find_map(int64_t in_bytes, int64_t out_bytes) {
  if (in_bytes == 4)
    return out_bytes == 4 ? map_indices<std::int32_t, std::int32_t> : map_indices<std::int32_t, int64_t>;
  return out_bytes == 4 ? map_indices<int64_t, std::int32_t> : map_indices<int64_t, int64_t>;
}

/// A sum that does not stall, in twice the size of a T.
template <class T>
struct LongSum;

template <>
struct LongSum<float> {
  double sum;

  TILEWRIGHT_INLINE void operator+=(float term) { sum += term; }
  TILEWRIGHT_INLINE explicit operator float() const { return static_cast<float>(sum); }
};

template <>
struct LongSum<double> {
  double rounded;
  double error;

  TILEWRIGHT_INLINE void operator+=(double term) {
    const double sum = rounded + term;
    const double added = sum - rounded;
    const double lost = error + ((rounded - (sum - added)) + (term - added));
    // An infinite sum makes the error NaN, and must stay infinite.
    rounded = sum + (__builtin_isnan(lost) != 0 ? 0 : lost);
    error = lost - (rounded - sum);
  }
  TILEWRIGHT_INLINE explicit operator double() const { return rounded; }
};

/// The cells of a vector of winners, counted from the first sum's. One that is not among the sums lies beyond them.
template <class Index>
TILEWRIGHT_INLINE Vec<std::uint32_t> cells_of(const Index* indices, int64_t first_index) {
  const auto from_first = [&](int64_t i) TILEWRIGHT_INLINE_LAMBDA {
    using Unsigned = std::make_unsigned_t<Index>;
    return bits_as<std::uint32_t>(bits_as<Unsigned>(load_bytes(indices + i)) -
                                  splat(static_cast<Unsigned>(first_index)));
  };
  if constexpr (kSize<Index> == 4) {
    return from_first(0);
  } else {
    const auto [low, high] = split_pairs(from_first(0), from_first(kLanes<Index>));
    return in_order_after_split(low | hn::VecFromMask(Tag<std::uint32_t>(), high != splat(0U)));
  }
}

/// Which sum each of a batch of winners has. Clamping to the spare sums saves a branch that could not be predicted.
template <class Index>
TILEWRIGHT_INLINE void find_places(const Scatter& run, const Index* indices, int64_t count, std::uint32_t* places) {
  constexpr int64_t kStep = kLanes<std::uint32_t>;
  const auto cells = static_cast<std::uint32_t>(run.cells);
  if (!run.divider.is_by_one() || run.channel_step != 0 || count < kStep) {
    for (int64_t i = 0; i < count; ++i) {
      const std::uint64_t cell = run.divider(static_cast<std::uint64_t>(int64_t{indices[i]}) -
                                             (run.first_index + run.channels[i] * run.channel_step));
      *unoptimised(places + i) = run.planes == 1 ? (cell < cells ? cell : cells) * run.lanes + run.channels[i]
                                 : cell < cells  ? run.channels[i] * cells + cell
                                                 : run.planes * cells;
    }
    return;
  }
  const auto place_with = [&](auto place) TILEWRIGHT_INLINE_LAMBDA {
    const auto place_at = [&](int64_t i) TILEWRIGHT_INLINE_LAMBDA {
      // Indices of this size are mostly the caller's, and not in cache.
      for (int64_t line = 0; kSize<Index> == 8 && line < kStep * kSize<Index>; line += kLineBytes)
        prefetch(indices + i, kPrefetchWindows * kSize<Index> + line);
      store_bytes(place(cells_of(indices + i, run.first_index), i), places + i);
    };
#pragma GCC unroll 4
    for (int64_t i = 0; i < count - kStep; i += kStep) place_at(i);
    place_at(count - kStep);
  };
  // A spare sum per lane, so that they do not wait for each other.
  const auto spare = hn::Iota(Tag<std::uint32_t>(), 0) + splat(static_cast<std::uint32_t>(run.planes * cells));
  const auto channels_at = [&](int64_t i) TILEWRIGHT_INLINE_LAMBDA {
    return bits_as<std::uint32_t>(load_bytes(run.channels + i));
  };
  if (run.planes > 1) {
    place_with([&](auto cell, int64_t i) TILEWRIGHT_INLINE_LAMBDA {
      return hn::IfThenElse(cell < splat(cells), channels_at(i) * splat(cells) + cell, spare);
    });
  } else if (run.lanes == 1) {
    place_with([&](auto cell, int64_t /*i*/) TILEWRIGHT_INLINE_LAMBDA { return hn::Min(cell, spare); });
  } else {
    place_with([&](auto cell, int64_t i) TILEWRIGHT_INLINE_LAMBDA {
      return hn::Min(cell, splat(cells)) * splat(static_cast<std::uint32_t>(run.lanes)) + channels_at(i);
    });
  }
}

/// The additions are scalar, in the windows' order.
template <class Stored, class Sum>
TILEWRIGHT_INLINE void add_terms(Sum* sums, const std::uint32_t* places, const Stored* grad, int64_t count) {
  using T = Wide<Stored>;
  constexpr int64_t kUnrolled = 16;
  std::array<T, Scatter::kBatch> widened;
  const T* terms = widened.data();
  if constexpr (std::is_same_v<T, Stored>) {
    terms = grad;
  } else {
    for_each_vector<T>(count, [&](int64_t i, auto extent)
                                  TILEWRIGHT_INLINE_LAMBDA { store(load(grad + i, extent), widened.data() + i); });
  }
  int64_t i = 0;
  for (; i + kUnrolled <= count; i += kUnrolled) {
    prefetch(grad + i, kPrefetchWindows * kSize<Stored>);
#pragma GCC unroll 16
    for (int64_t j = 0; j < kUnrolled; ++j) sums[places[i + j]] += terms[i + j];
  }
  for (; i < count; ++i) sums[places[i]] += terms[i];
}

template <class Stored, class Index, class Sum>
void scatter(const Scatter& given) {
  const Scatter run = given;
  auto* const sums = reinterpret_cast<Sum*>(run.sums);
  auto* const values = reinterpret_cast<Stored*>(run.values);
  const bool indices_are_places =
      kSize<Index> == 4 && run.all_inside && run.lanes == 1 && run.planes == 1 && run.first_index == 0;
  alignas(kVectorBytes) std::array<std::uint32_t, Scatter::kBatch> found;
  for (int64_t done = 0; done < run.count; done += run.batch) {
    const int64_t count = run.count - done < run.batch ? run.count - done : run.batch;
    const Index* const indices = reinterpret_cast<const Index*>(run.indices) + done;
    const std::uint32_t* const places =
        indices_are_places ? reinterpret_cast<const std::uint32_t*>(indices) : found.data();
    if (!indices_are_places) find_places(run, indices, count, found.data());
    if (run.step == Scatter::Step::add)
      add_terms(sums, places, reinterpret_cast<const Stored*>(run.grad) + done, count);
    for (int64_t i = 0; run.step == Scatter::Step::clear && i < count; ++i) sums[places[i]] = {};
    for (int64_t i = 0; run.step == Scatter::Step::round && i < count; ++i)
      store(splat(static_cast<Wide<Stored>>(sums[places[i]])), values + places[i], Part{1});
  }
  // They may be the first of the next plane's, whose turn is still to come.
  if (run.all_inside || run.lanes > 1) return;
  constexpr int64_t kSpare = kLanes<std::uint32_t>;
  run.step == Scatter::Step::round ? std::memset(values + run.planes * run.cells, 0, kSpare * sizeof(Stored))
                                   : std::memset(sums + run.planes * run.cells, 0, kSpare * sizeof(Sum));
}

template <class Stored>
void sums_to_values(const std::byte* sums, std::byte* values, int64_t count) {
  using T = Wide<Stored>;
  const T* from = reinterpret_cast<const T*>(sums);
  auto* to = reinterpret_cast<Stored*>(values);
  if constexpr (std::is_same_v<Stored, BF16>) {
    for (; count >= 2 * kLanes<T>; count -= 2 * kLanes<T>, from += 2 * kLanes<T>, to += 2 * kLanes<T>) {
      const auto [even, odd] = split_pairs(load(from), load(from + kLanes<T>));
      store_bytes(in_order_after_split(round_pairs(even, odd)), to);
    }
  }
  for_each_vector<T>(count, [&](int64_t i, auto extent)
                                TILEWRIGHT_INLINE_LAMBDA { store(load(from + i, extent), to + i, extent); });
}

template <class Stored>
void long_sums_to_values(const std::byte* sums, std::byte* values, int64_t count) {
  using T = Wide<Stored>;
  std::array<T, Scatter::kBatch> totals;
  for (int64_t done = 0; done < count; done += Scatter::kBatch) {
    const int64_t batch = count - done < Scatter::kBatch ? count - done : Scatter::kBatch;
    for (int64_t i = 0; i < batch; ++i)
      totals[i] = static_cast<T>(reinterpret_cast<const LongSum<T>*>(sums)[done + i]);
    sums_to_values<Stored>(reinterpret_cast<const std::byte*>(totals.data()), values + done * kSize<Stored>, batch);
  }
}

template <class Stored, class Sum>
auto find_scatter(int64_t index_bytes) {
  return index_bytes == 4 ? scatter<Stored, std::int32_t, Sum> : scatter<Stored, int64_t, Sum>;
}

SumKernels find_sum(DType dtype, int64_t index_bytes, bool long_sums) {
  return with_float_type(dtype, [&]<class Stored>(Stored) -> SumKernels {
    if (long_sums) return {find_scatter<Stored, LongSum<Wide<Stored>>>(index_bytes), long_sums_to_values<Stored>};
    return {find_scatter<Stored, Wide<Stored>>(index_bytes), sums_to_values<Stored>};
  });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const IndexKernelTable& IndexKernelTable::compiled() {
  static constexpr IndexKernelTable kTable{find_map, find_sum};
  return kTable;
}
template const IndexKernelTable& IndexKernelTable::compiled<kIsa>();

}  // namespace tilewright::cpu
