#include "backends/cpu/fft/row_kernels.h"

#include "backends/cpu/fft/fetcher.h"
#include "backends/cpu/fft/interleaved.h"
#include "backends/cpu/fft/last_butterfly.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

static_assert(RowKernels::kBlock == kBlockBytes);

template <class T>
TILEWRIGHT_INLINE Complex<T> load_from_rows(const std::byte* items, int64_t row_step) {
  const auto [re, im] = split_pairs_in_blocks(bits_as<T>(gather_blocks(items, row_step)),
                                              bits_as<T>(gather_blocks(items + kBlockBytes, row_step)));
  return {re, im};
}

template <class T>
TILEWRIGHT_INLINE void store_to_rows(const Complex<T>& value, std::byte* items, int64_t row_step) {
  const auto row = [&](int64_t offset) TILEWRIGHT_INLINE_LAMBDA {
    return [=](int block) TILEWRIGHT_INLINE_LAMBDA { return items + block * row_step + offset; };
  };
  scatter_blocks(hn::InterleaveLower(Tag<T>(), value.re, value.im), row(0));
  scatter_blocks(hn::InterleaveUpper(Tag<T>(), value.re, value.im), row(kBlockBytes));
}

template <class T>
TILEWRIGHT_INLINE Complex<T> in_every_block(const std::byte* point) {
  const auto* const numbers = reinterpret_cast<const T*>(point);
  return {hn::LoadDup128(Tag<T>(), numbers), hn::LoadDup128(Tag<T>(), numbers + kSide<T>)};
}

template <class T, int radix>
void first_pass(const ColumnPass& given_pass, const RowGroups& given_groups, Ahead& ahead) {
  constexpr int kPanels = radix / kSide<T>;
  const ColumnPass pass = given_pass;
  const RowGroups groups = given_groups;
  // An inverse transform is a forward one whose inputs after the first come in reverse.
  const int64_t line_bytes = pass.columns * 2 * kSize<T>;
  const int64_t line_step = pass.inverse ? -line_bytes : line_bytes;
  const int64_t second_line = pass.inverse ? (radix - 1) * line_bytes : line_bytes;
  Fetcher<4 * radix> fetcher(ahead);
  for (int64_t group = 0; group < groups.count; ++group) {
    const std::byte* twiddles = pass.twiddles;
    std::byte* const panels = groups.panels.data + group * kPanels * groups.panels.pitch;
    for (int64_t next = 0; next < pass.columns; next += kSide<T>, twiddles += (radix - 1) * 2 * kBlockBytes) {
      fetcher.step();
      const int64_t column = next < pass.columns - kSide<T> ? next : pass.columns - kSide<T>;
      const std::byte* const items = unoptimised(groups.memory + group * groups.group_step + column * 2 * kSize<T>);
      std::array<Complex<T>, radix> lines;
      butterfly<T, radix>(
          [&](int j) TILEWRIGHT_INLINE_LAMBDA {
            return load_from_rows<T>(j == 0 ? items : items + second_line + (j - 1) * line_step, groups.row_step);
          },
          [&](int k, const Complex<T>& value) TILEWRIGHT_INLINE_LAMBDA {
            lines[k] = k == 0 ? value : value * in_every_block<T>(twiddles + (k - 1) * 2 * kBlockBytes);
          });
      std::array<std::byte*, kSide<T>> points;
      unrolled<kSide<T>>([&](auto i)
                             TILEWRIGHT_INLINE_LAMBDA { points[i] = at_slot(panels, pass.slots[column + i]); });
      unrolled<2 * kPanels>([&](auto square) TILEWRIGHT_INLINE_LAMBDA {
        constexpr int kPanel = decltype(square)::value / 2;
        constexpr int kPart = decltype(square)::value % 2;
        std::array<Vec<T>, kSide<T>> vectors;
        unrolled<kSide<T>>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
          vectors[i] = kPart == 0 ? lines[kPanel * kSide<T> + i].re : lines[kPanel * kSide<T> + i].im;
        });
        transpose_squares(vectors);
        unrolled<kSide<T>>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
          store_bytes(vectors[i], points[i] + kPanel * groups.panels.pitch + kPart * kVectorBytes);
        });
      });
    }
  }
}

template <class T, int radix>
void last_pass(const EdgePass& given_pass, const RowGroups& given_groups, double scale, Ahead& ahead) {
  const EdgePass pass = given_pass;
  const RowGroups groups = given_groups;
  const Vec<T> factor = splat(static_cast<T>(scale));
  const int64_t item_step = groups.radix * 2 * kSize<T>;
  const int64_t apart = pass.places * item_step;
  Fetcher<4 * radix> fetcher(ahead);
  const auto finish = [&](std::byte* panels, std::byte* rows, int64_t place,
                          auto twiddled) TILEWRIGHT_INLINE_LAMBDA {
    const std::byte* points = at_slot(panels, pass.slots[2 * place]);
    for (int64_t lane = 0; lane < item_step; lane += 2 * kBlockBytes, points += groups.panels.pitch) {
      fetcher.step();
      std::byte* const items = unoptimised(rows + place * item_step + lane);
      last_butterfly<T, radix>(pass, unoptimised(points), place, twiddled,
                               [&](int k, const Complex<T>& value) TILEWRIGHT_INLINE_LAMBDA {
                                 store_to_rows(scaled(value, factor), items + k * apart, groups.row_step);
                               });
    }
  };
  for (int64_t group = 0; group < groups.count; ++group) {
    std::byte* const panels = groups.panels.data + group * (groups.radix / kSide<T>)*groups.panels.pitch;
    std::byte* const rows = groups.memory + group * groups.group_step;
    finish(panels, rows, 0, std::false_type{});
    for (int64_t place = 1; place < pass.places; ++place) finish(panels, rows, place, std::true_type{});
  }
}

RowKernels::First find_first(DType precision, int64_t radix) {
  constexpr auto kRadices = RowKernels::kFirstRadices;
  if (precision == DType::f64)
    return radix == kRadices[0] ? first_pass<double, kRadices[0]> : first_pass<double, kRadices[1]>;
  return radix == kRadices[0] ? first_pass<float, kRadices[0]> : first_pass<float, kRadices[1]>;
}

template <int radix = 16>
RowKernels::Last find_last(DType precision, int64_t wanted) {
  if constexpr (radix == 1) {
    return nullptr;
  } else {
    if constexpr (EdgeKernels::has_edge(radix)) {
      if (wanted == radix) return precision == DType::f64 ? last_pass<double, radix> : last_pass<float, radix>;
    }
    return find_last<radix - 1>(precision, wanted);
  }
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const RowKernels& RowKernels::compiled() {
  static constexpr RowKernels kTable{find_first, find_last<>};
  return kTable;
}
template const RowKernels& RowKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
