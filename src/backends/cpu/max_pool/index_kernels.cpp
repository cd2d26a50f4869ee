// Kernels that read winners' indices. The compiler vectorises their plain loops.
#include <bit>

#include "backends/cpu/max_pool/kernels.h"
#include "backends/cpu/simd/loops.h"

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

/// Divides a multiple of the divisor, and makes anything else larger than every such quotient.
class ExactDivider {
 public:
  TILEWRIGHT_INLINE explicit ExactDivider(std::uint64_t divisor)
      : twos_(__builtin_ctzll(divisor)), inverse_(divisor >> twos_) {
    // Newton's iteration doubles the right bits of the odd part's inverse, from three.
    for (int round = 0; round < 5; ++round) inverse_ *= 2 - (divisor >> twos_) * inverse_;
  }

  TILEWRIGHT_INLINE std::uint64_t operator()(std::uint64_t value) const {
    value *= inverse_;
    return value >> twos_ | value << (-twos_ & 63);
  }

 private:
  int twos_;
  std::uint64_t inverse_;
};

template <class T>
struct Compensated {
  T rounded;
  T error;

  TILEWRIGHT_INLINE void operator+=(T term) {
    const T sum = rounded + term;
    const T added = sum - rounded;
    error += (rounded - (sum - added)) + (term - added);
    rounded = sum;
  }
};

/// Vectors work out a batch of places and terms; the additions are scalar, in the windows' order. A winner that is
/// not among the sums adds zero to one of them, which saves a branch that could not be predicted.
template <class Stored, class Index, class Sum>
void scatter(const Scatter& given) {
  using T = Wide<Stored>;
  using Unsigned = std::make_unsigned_t<Index>;
  const Scatter run = given;
  const auto lanes = static_cast<std::uint32_t>(run.lanes);
  const std::uint32_t* __restrict const channels = run.channels;
  // Spread out, so that they do not wait for each other.
  const std::uint32_t anywhere = (1U << (63 - __builtin_clzll(run.cells * run.lanes))) - 1;
  const bool counts_cells = run.cell_step == 1 && run.channel_step == 0;
  auto* const sums = reinterpret_cast<Sum*>(run.sums);

  std::array<std::uint32_t, Scatter::kBatch> places;
  std::array<T, Scatter::kBatch> terms;
  std::array<T, std::is_same_v<T, Stored> ? 1 : Scatter::kBatch> widened;
  for (int64_t done = 0; done < run.count; done += run.batch) {
    const auto count = static_cast<std::uint32_t>(run.count - done < run.batch ? run.count - done : run.batch);
    const Index* __restrict const indices = reinterpret_cast<const Index*>(run.indices) + done;
    const Stored* const stored = reinterpret_cast<const Stored*>(run.grad) + done;
    const T* grad = widened.data();
    if constexpr (std::is_same_v<T, Stored>) {
      grad = stored;
    } else {
      for_each_vector<T>(count, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
        store(load(stored + i, extent), widened.data() + i);
      });
    }
    const auto place_each = [&](auto cell_of) TILEWRIGHT_INLINE_LAMBDA {
      for (std::uint32_t i = 0; i < count; ++i) {
        const auto cell = cell_of(i);
        const bool inside = cell < static_cast<decltype(cell)>(run.cells);
        const std::uint32_t place = static_cast<std::uint32_t>(cell) * lanes + channels[i];
        const T term = grad[i];
        places[i] = inside ? place : i & anywhere;
        terms[i] = inside ? term : 0;
      }
    };
    if (counts_cells) {
      place_each([&](std::uint32_t i) TILEWRIGHT_INLINE_LAMBDA {
        return static_cast<Unsigned>(indices[i]) - static_cast<Unsigned>(run.first_index);
      });
    } else {
      const ExactDivider divide(run.cell_step);
      place_each([&](std::uint32_t i) TILEWRIGHT_INLINE_LAMBDA {
        return divide(static_cast<std::uint64_t>(int64_t{indices[i]}) -
                      (run.first_index + channels[i] * run.channel_step));
      });
    }
#pragma GCC unroll 4
    for (std::uint32_t i = 0; i < count; ++i) sums[places[i]] += terms[i];
  }
}

template <class Stored>
void sums_to_values(const std::byte* sums, std::byte* values, int64_t count) {
  using T = Wide<Stored>;
  constexpr LaneOrder kOrder = LaneOrder::natural;
  for_each_vector<T, kOrder>(count, [&](int64_t i, auto extent) TILEWRIGHT_INLINE_LAMBDA {
    store(load(reinterpret_cast<const T*>(sums) + i, extent), reinterpret_cast<Stored*>(values) + i, extent);
  });
}

template <class Stored>
void compensated_sums_to_values(const std::byte* sums, std::byte* values, int64_t count) {
  using T = Wide<Stored>;
  std::array<T, Scatter::kBatch> totals;
  for (int64_t done = 0; done < count; done += Scatter::kBatch) {
    const int64_t batch = count - done < Scatter::kBatch ? count - done : Scatter::kBatch;
    for (int64_t i = 0; i < batch; ++i) {
      const auto [rounded, error] = reinterpret_cast<const Compensated<T>*>(sums)[done + i];
      // An infinite sum makes the error NaN, and must stay infinite.
      totals[i] = rounded + (__builtin_isnan(error) != 0 ? 0 : error);
    }
    sums_to_values<Stored>(reinterpret_cast<const std::byte*>(totals.data()), values + done * kSize<Stored>, batch);
  }
}

template <class Stored, class Sum>
auto find_scatter(int64_t index_bytes) {
  return index_bytes == 4 ? scatter<Stored, std::int32_t, Sum> : scatter<Stored, int64_t, Sum>;
}

SumKernels find_sum(DType dtype, int64_t index_bytes, bool compensated) {
  return with_float_type(dtype, [&]<class Stored>(Stored) -> SumKernels {
    if (compensated)
      return {find_scatter<Stored, Compensated<Wide<Stored>>>(index_bytes), compensated_sums_to_values<Stored>};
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
