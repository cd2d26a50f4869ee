#include "backends/cpu/resample/kernels.h"

#include "backends/cpu/resample/patches.h"
#include "backends/cpu/resample/runs.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class Stored>
TILEWRIGHT_INLINE Wide<Stored> element_at(const std::byte* address) {
  if constexpr (std::is_floating_point_v<Stored>) {
    return *reinterpret_cast<const Stored*>(address);
  } else {
    return hn::GetLane(load(reinterpret_cast<const Stored*>(address), Part{1}));
  }
}

template <class Stored>
TILEWRIGHT_INLINE void set_element(std::byte* address, Wide<Stored> value) {
  if constexpr (std::is_floating_point_v<Stored>) {
    *reinterpret_cast<Stored*>(address) = value;
  } else {
    store(splat(value), reinterpret_cast<Stored*>(address), Part{1});
  }
}

template <int64_t bytes>
bool copy_singles(const ResampledLines& given) {
  const ResampledLines lines = given;
  const int64_t row = lines.rows->offsets[0];
  for_each_result(lines, [&](const Taps& /*taps*/, const std::byte* cell, std::byte* out)
                             TILEWRIGHT_INLINE_LAMBDA { std::memcpy(out, cell + row, bytes); });
  return false;
}

bool copy_any_singles(const ResampledLines& lines) {
  switch (lines.run) {
    case 1: return copy_singles<1>(lines);
    case 2: return copy_singles<2>(lines);
    case 4: return copy_singles<4>(lines);
    default: return copy_runs(lines);
  }
}

template <class In, class Out>
bool interpolate_singles(const ResampledLines& given) {
  using T = Wide<In>;
  const ResampledLines lines = given;
  for_each_result(lines, [&](const Taps& taps, const std::byte* cell, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    const auto weight = static_cast<T>(taps.weight);
    set_element<Out>(
        out, (1 - weight) * element_at<In>(cell) + weight * element_at<In>(cell + (taps.count - 1) * kSize<In>));
  });
  return false;
}

template <class In, class Out>
bool average_singles(const ResampledLines& given) {
  using T = Wide<In>;
  const ResampledLines lines = given;
  FiniteWatch<T> watch;
  for_each_result(lines, [&](const Taps& taps, const std::byte* cell, std::byte* out) TILEWRIGHT_INLINE_LAMBDA {
    const auto* const from = reinterpret_cast<const In*>(cell);
    const int64_t whole = taps.count / kLanes<T>;
    const Part rest{taps.count % kLanes<T>};
    const auto plain_sums = [&](int64_t vector, int64_t end) TILEWRIGHT_INLINE_LAMBDA {
      Vec<T> sum = splat<T>(0);
      for (; vector < end; ++vector) sum = sum + load(from + vector * kLanes<T>);
      return std::array{sum};
    };
    const auto [sum] = whole <= kPlainTerms ? plain_sums(0, whole) : compensated_sums<T, 1>(whole, plain_sums);
    const In* const tail = from + whole * kLanes<T>;
    const Vec<T> last = lines.in_end - reinterpret_cast<const std::byte*>(tail) >= kStoredBytes<In>
                            ? within(rest, load(tail), splat<T>(0))
                            : load(tail, rest);
    const Vec<T> mean = watch.means(hn::SumOfLanes(Tag<T>(), sum + last), splat(static_cast<T>(taps.weight)));
    set_element<Out>(out, hn::GetLane(mean));
  });
  return watch.has_seen_others();
}

/// The sum of a box's cells, each times `scale`.
template <class Stored>
double sum_of_box(const BoxView& x, const PoolIndex& extent, double scale) {
  CompensatedSum<double> sum;
  for (int64_t slice = 0; slice < extent[kDepth]; ++slice) {
    for (int64_t row = 0; row < extent[kHeight]; ++row) {
      const std::byte* const cells = x.corner + slice * x.strides[kDepth] + row * x.strides[kHeight];
      for (int64_t first = 0; first < extent[kWidth]; first += kPlainTerms) {
        double plain = 0;
        for (int64_t cell = first; cell < extent[kWidth] && cell < first + kPlainTerms; ++cell)
          plain += element_at<Stored>(cells + cell * x.strides[kWidth]) * scale;
        sum.add(splat(plain));
      }
    }
  }
  return hn::GetLane(sum.total());
}

template <class Stored>
void average_box(const BoxView& x, const PoolIndex& extent, double factor, std::byte* y) {
  // No box has so many cells that their sum overflows at this scale.
  constexpr double kShrink = 0x1p-64;
  double mean = sum_of_box<Stored>(x, extent, 1) * factor;
  if (std::is_same_v<Stored, double> && !__builtin_isfinite(mean)) {
    // Rounding alone must not carry the mean of the largest numbers past them.
    constexpr double kLargest = std::numeric_limits<double>::max() * kShrink;
    const double shrunk = sum_of_box<Stored>(x, extent, kShrink) * factor;
    const bool is_largest = __builtin_fabs(__builtin_fabs(shrunk) - kLargest) <= kLargest * 0x1p-48;
    mean = (is_largest ? __builtin_copysign(kLargest, shrunk) : shrunk) / kShrink;
  }
  set_element<Stored>(y, static_cast<Wide<Stored>>(mean));
}

template <class In, class Out>
ResampleKernels::Resample find_blender(Blend blend, Traversal traversal) {
  const bool averages = blend == Blend::average;
  switch (traversal) {
    case Traversal::runs: return averages ? average_runs<In, Out> : interpolate_runs<In, Out>;
    case Traversal::patches: return averages ? average_patches<In, Out, 1> : interpolate_patches<In, Out, 1>;
    case Traversal::wide_patches: return averages ? average_patches<In, Out, 2> : interpolate_patches<In, Out, 2>;
    default: return averages ? average_singles<In, Out> : interpolate_singles<In, Out>;
  }
}

ResampleKernels::Resample find_copier(Traversal traversal) {
  switch (traversal) {
    case Traversal::runs: return copy_runs;
    case Traversal::patches: return copy_patches<1>;
    case Traversal::wide_patches: return copy_patches<2>;
    case Traversal::byte_patches: return copy_byte_patches;
    default: return copy_any_singles;
  }
}

ResampleKernels::Resample find_resampler(Blend blend, Traversal traversal, DType in, DType out) {
  if (blend == Blend::nearest) return find_copier(traversal);
  return with_float_type(in == DType::f32 ? out : in, [&]<class Stored>(Stored) {
    if (in == out) return find_blender<Stored, Stored>(blend, traversal);
    return in == DType::f32 ? find_blender<Wide<Stored>, Stored>(blend, traversal)
                            : find_blender<Stored, Wide<Stored>>(blend, traversal);
  });
}

ResampleKernels::AverageBox find_box_averager(DType dtype) {
  return with_float_type(dtype, []<class Stored>(Stored) { return &average_box<Stored>; });
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const ResampleKernels& ResampleKernels::compiled() {
  static constexpr ResampleKernels kTable{find_resampler, find_box_averager};
  return kTable;
}
template const ResampleKernels& ResampleKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
