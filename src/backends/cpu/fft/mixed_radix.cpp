// Cooley and Tukey's method, decimating in time and in place. The inputs lie in digit-reversed order.

#include "backends/cpu/dispatch.h"
#include "backends/cpu/fft/lengths.h"
#include "backends/cpu/fft/panel_fft.h"
#include "backends/cpu/fft/radix_kernels.h"

namespace tilewright::cpu {
namespace {

/// Points a power of two apart would compete for a few cache sets, so a panel has a gap after each chunk of them.
int64_t chunk_of(int64_t n, int64_t point_bytes) {
  constexpr int64_t kCrowdedStride = 1024;
  int64_t span = 1;
  for (const int64_t radix : radices_of(n)) {
    if (span * point_bytes % kCrowdedStride == 0 && span >= 64) return span;
    span *= radix;
  }
  return n + 1;
}

class MixedRadix final : public PanelFft, public EdgePasses {
 public:
  MixedRadix(int64_t n, bool real, const PanelType& type)
      : point_bytes_(type.point_bytes), chunk_(chunk_of(n, point_bytes_)) {
    const Roots roots(n, type.precision);
    std::vector<Slot> places{0};
    for (const int64_t radix : radices_of(n)) {
      const int64_t span = std::ssize(places);
      const int64_t pairs = RadixKernels::has_butterfly(radix) ? 0 : radix / 2;
      const int64_t unit = n / span / radix;
      passes_.push_back({kernels_for<RadixKernels>(type.target).find(type.precision, radix, real), radix, span,
                         index_of(span) * point_bytes_, radix * span <= chunk_ ? chunk_ / (radix * span) : n,
                         Table::of_numbers(type, (real ? span / 2 : span - 1) * (radix - 1),
                                           [&](int64_t i) {
                                             return roots((i / (radix - 1) + 1) * (i % (radix - 1) + 1) * unit);
                                           }),
                         Table::of_numbers(type, pairs * pairs, [&](int64_t i) {
                           return roots((i / pairs + 1) * (i % pairs + 1) % radix * (n / radix));
                         })});
      table_bytes += passes_.back().twiddles.bytes() + passes_.back().roots.bytes();
      if (span * radix * point_bytes_ <= type.target.l1_bytes / 2 || passes_.size() == 1)
        cached_passes_ = passes_.size();

      std::vector<Slot> longer;
      longer.reserve(span * radix);
      for (const Slot place : places) {
        for (int64_t part = 0; part < radix; ++part) longer.push_back(static_cast<Slot>(place + part * span));
      }
      places = std::move(longer);
    }
    const auto slot_of = [&](int64_t point) { return static_cast<Slot>(2 * index_of(point)); };
    for (const Slot place : places) {
      in.push_back(slot_of(place));
      if (!real) in.push_back(slot_of(place) + 1);
    }
    for (int64_t k = 0; k < (real ? n / 2 + 1 : n); ++k) out.insert(out.end(), {slot_of(k), slot_of(k) + 1});
    unused = slot_of(n - 1) + 2;
    panel_bytes = (unused / 2 + 1) * point_bytes_;
    table_bytes += std::ssize(in) * 2 * int64_t{sizeof(Slot)};
    if (real || passes_.empty()) return;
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

std::unique_ptr<PanelFft> make_mixed_radix(int64_t n, bool real, const PanelType& type) {
  return std::make_unique<MixedRadix>(n, real, type);
}

}  // namespace tilewright::cpu
