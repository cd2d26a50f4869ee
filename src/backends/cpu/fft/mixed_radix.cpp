// Cooley and Tukey's method, decimating in time and in place. The inputs lie in digit-reversed order.
#include <numeric>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/fft/lengths.h"
#include "backends/cpu/fft/panel_fft.h"
#include "backends/cpu/fft/radix_kernels.h"

namespace tilewright::cpu {
namespace {

/// Points a power of two apart would compete for a few cache sets, so a panel has a gap after each chunk of them.
int64_t chunk_of(const std::vector<int64_t>& lengths, int64_t point_bytes) {
  constexpr int64_t kCrowdedStride = 1024;
  int64_t span = 1;
  for (const int64_t length : lengths) {
    for (const int64_t radix : radices_of(length)) {
      if (span * point_bytes % kCrowdedStride == 0 && span >= 64) return span;
      span *= radix;
    }
  }
  return span + 1;
}

/// Every sum of a place from each list, times that list's step. The inner list varies fastest.
std::vector<Slot> nested(const std::vector<Slot>& outer, int64_t outer_step, const std::vector<Slot>& inner,
                         int64_t inner_step) {
  std::vector<Slot> places;
  places.reserve(outer.size() * inner.size());
  for (const Slot major : outer) {
    for (const Slot minor : inner) places.push_back(static_cast<Slot>(major * outer_step + minor * inner_step));
  }
  return places;
}

class MixedRadix final : public PanelFft, public EdgePasses {
 public:
  MixedRadix(const std::vector<int64_t>& lengths, bool real, const PanelType& type)
      : point_bytes_(type.point_bytes), chunk_(chunk_of(lengths, point_bytes_)) {
    std::vector<Slot> places{0};
    for (const int64_t length : lengths) {
      const int64_t inner = std::ssize(places);
      places = nested(add_passes(length, inner, real, type), inner, places, 1);
    }
    const int64_t n = std::ssize(places);
    const auto slot_of = [&](int64_t point) { return static_cast<Slot>(2 * index_of(point)); };
    for (const Slot place : places) {
      in.push_back(slot_of(place));
      if (!real) in.push_back(slot_of(place) + 1);
    }
    for (int64_t k = 0; k < (real ? n / 2 + 1 : n); ++k) out.insert(out.end(), {slot_of(k), slot_of(k) + 1});
    unused = slot_of(n - 1) + 2;
    panel_bytes = (unused / 2 + 1) * point_bytes_;
    table_bytes += std::ssize(in) * 2 * int64_t{sizeof(Slot)};
    if (real || passes_.empty() || lengths.size() > 1) return;
    const EdgeKernels& kernels = kernels_for<EdgeKernels>(type.target);
    const Pass& last = passes_.back();
    first_kernel_ = kernels.first(type.precision, passes_[0].radix);
    last_kernel_ = kernels.last(type.precision, last.radix);
    first_ = {n / passes_[0].radix, in.data(), point_bytes_, nullptr};
    last_ = {last.span, out.data(), last.stride, last.twiddles.data()};
  }

  std::byte* run(std::byte* panel, std::byte* /*spare*/, Ahead& ahead) const override {
    run_without({}, panel, ahead);
    return panel;
  }

  const EdgePasses* edge_passes() const override { return this; }

  Edges among(Edges wanted) const override {
    const bool first = wanted.first && first_kernel_ != nullptr;
    return {first, wanted.last && last_kernel_ != nullptr && (!first || passes_.size() > 1)};
  }
  void run_first(const PanelColumns& columns, Ahead& ahead) const override {
    first_kernel_(first_, columns, ahead);
  }
  void run_last(const PanelColumns& columns, Ahead& ahead) const override { last_kernel_(last_, columns, ahead); }

  const EdgePass& last_pass() const override { return last_; }

  void run_without(Edges edges, std::byte* panel, Ahead& ahead) const override {
    const std::size_t done = edges.first ? 1 : 0;
    if (passes_.size() <= done + (edges.last ? 1 : 0)) return;
    if (edges.last) return finish_parts(panel, done, passes_.size(), 1, ahead);
    finish_blocks(panel, done, passes_.size(), 1, ahead);
  }

 private:
  struct Pass {
    RadixKernels::Pass kernel;
    int64_t radix;
    int64_t span;
    int64_t stride;
    int64_t blocks_per_chunk;
    Table twiddles;
    Table roots;
  };

  /// Those of an axis, around transforms of `inner` points. Returns where along it each input must be.
  std::vector<Slot> add_passes(int64_t n, int64_t inner, bool real, const PanelType& type) {
    const Roots roots(n, type.precision);
    std::vector<Slot> places{0};
    for (const int64_t radix : radices_of(n)) {
      const int64_t done = std::ssize(places);
      const int64_t span = done * inner;
      const int64_t pairs = RadixKernels::has_butterfly(radix) ? 0 : radix / 2;
      const auto twiddle = [&](int64_t i) {
        return roots((i / (radix - 1) + 1) / inner * (i % (radix - 1) + 1) * (n / done / radix));
      };
      const auto root = [&](int64_t i) { return roots((i / pairs + 1) * (i % pairs + 1) % radix * (n / radix)); };
      passes_.push_back({kernels_for<RadixKernels>(type.target).find(type.precision, radix, real), radix, span,
                         index_of(span) * point_bytes_,
                         radix * span <= chunk_ ? chunk_ / (radix * span) : kMaxBytes,
                         Table::of_numbers(type, (real ? span / 2 : span - 1) * (radix - 1), twiddle),
                         Table::of_numbers(type, pairs * pairs, root)});
      table_bytes += passes_.back().twiddles.bytes() + passes_.back().roots.bytes();
      if (span * radix * point_bytes_ <= type.target.l1_bytes / 2 || passes_.size() == 1)
        cached_passes_ = passes_.size();

      std::vector<Slot> parts(radix);
      std::iota(parts.begin(), parts.end(), 0);
      places = nested(places, 1, parts, done);
    }
    return places;
  }

  int64_t index_of(int64_t point) const { return point + point / chunk_; }

  /// Takes some blocks through the passes from `done` up to the last of `count`: depth first, until they fit the
  /// first cache.
  void finish_parts(std::byte* points, std::size_t done, std::size_t count, int64_t blocks, Ahead& ahead) const {
    const Pass& pass = passes_[count - 1];
    if (count > cached_passes_ && count > done + 2) {
      for (int64_t part = 0; part < blocks * pass.radix; ++part)
        finish_blocks(points + index_of(part * pass.span) * point_bytes_, done, count - 1, 1, ahead);
    } else if (count > done + 1) {
      finish_blocks(points, done, count - 1, blocks * pass.radix, ahead);
    }
  }

  /// And through that one.
  void finish_blocks(std::byte* points, std::size_t done, std::size_t count, int64_t blocks, Ahead& ahead) const {
    const Pass& pass = passes_[count - 1];
    finish_parts(points, done, count, blocks, ahead);
    pass.kernel({points, blocks, pass.radix, pass.span, pass.stride, chunk_, pass.blocks_per_chunk,
                 pass.twiddles.data(), pass.roots.data(), &ahead});
  }

  int64_t point_bytes_;
  int64_t chunk_;
  std::vector<Pass> passes_;
  std::size_t cached_passes_ = 0;
  EdgeKernels::Pass first_kernel_ = nullptr;
  EdgeKernels::Pass last_kernel_ = nullptr;
  EdgePass first_{};
  EdgePass last_{};
};

}  // namespace

std::unique_ptr<PanelFft> make_mixed_radix(const std::vector<int64_t>& lengths, bool real, const PanelType& type) {
  return std::make_unique<MixedRadix>(lengths, real, type);
}

}  // namespace tilewright::cpu
