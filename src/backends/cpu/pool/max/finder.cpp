#include "backends/cpu/pool/max/finder.h"

#include "backends/cpu/pool/max/channel_walk.h"

namespace tilewright::cpu {

namespace {

int64_t prefetch_distance(const Search& search, const BoxedTensor& x, const Target& target) {
  if (search.method() != Method::channels) return 2 * kPrefetchBytes;
  // That kernel reads several rows at once, so what it needs next is a row of windows on, if the cache can hold
  // that.
  const WindowAxis& height = search.pooling().axes[kHeight];
  const int64_t next_row = height.windows > 1 ? bounded_product(height.stride, x.strides[kHeight]).value_or(0) : 0;
  return next_row > kPrefetchBytes && next_row <= target.l2_bytes / 8 && !search.is_separable() ? next_row
                                                                                                : kPrefetchBytes;
}

}  // namespace

Finder::Finder(const Search& search, const PoolIndex& most_windows, const Target& target)
    : search_(search),
      reader_(search.input(most_windows), search.gathers(most_windows), target),
      scratch_(search.scratch(most_windows)) {
  first_pass_.axes = search.pooling().axes;
  first_pass_.indexed = search.is_indexed();
  first_pass_.order = search.order();
  first_pass_.prefetch_bytes = prefetch_distance(search, search.input(most_windows), target);
  if (search.method() == Method::rows) {
    rows_.emplace(
        search.pooling().axes[kWidth],
        RowWalk::Sizes{most_windows[kWidth], search.staged_rows(most_windows), search.margin(),
                       size_of(search.pooling().dtype), search.kernels().key_bytes, search.index_bytes()});
  }
  for (const PoolAxis axis : kLaterAxes) {
    const int64_t length = first_pass_.axes[axis].length;
    if (!search.is_separable()) continue;
    if (is_pooled(first_pass_.axes[axis])) later_axes_.push_back(axis);
    first_pass_.axes[axis] = {length, length};
  }
}

int64_t Finder::exact_run(const PoolIndex& windows) const {
  if (later_axes_.empty() && search_.method() != Method::channels) return 0;
  const int64_t run =
      later_axes_.empty() ? windows[kChannel] : dense_strides(windows, search_.order(), 1)[later_axes_.back()];
  return run >= search_.lanes() ? run : 0;
}

Winners Finder::find(const std::byte* x, const Box& windows, std::byte* scratch, std::optional<Sink> sink) const {
  const auto& axes = search_.pooling().axes;
  const auto buffer = [&](std::size_t turn) {
    return sink && turn == later_axes_.size()
               ? *sink
               : Sink{{scratch + scratch_.keys[turn % 2], scratch + scratch_.indices[turn % 2]}};
  };
  FirstPass pass = first_pass_;
  pass.windows = pass.cells = windows;
  for (const PoolAxis axis : {kDepth, kHeight, kWidth}) {
    pass.cells[axis] = search_.method() == Method::scan ? Range{} : axes[axis].cells_of(windows[axis]);
    if (search_.is_separable() && axis != kWidth) pass.windows[axis] = pass.cells[axis];
  }
  pass.x = reader_.read(x, pass.cells, scratch);
  pass.staging = scratch + scratch_.staging;
  const FindKernels& kernels = search_.kernels();
  const auto first_pass = [&](const Passes& passes) {
    return rows_ ? rows_->pool(passes, pass, buffer(0)) : pool_channels(passes, kernels.key_bytes, pass, buffer(0));
  };
  if (search_.method() == Method::scan) {
    kernels.scan(pass, buffer(0));
    return buffer(0);
  }
  const bool has_nan = first_pass(kernels.quick);
  if (has_nan) first_pass(kernels.minding_nan);

  std::size_t turn = 0;
  PoolIndex extent = extent_of(pass.windows);
  for (const PoolAxis axis : later_axes_) {
    const int64_t outer =
        (axis == kHeight ? extent[kDepth] : 1) * (pass.order == Order::planar ? extent[kChannel] : 1);
    const LaterPass later{axes[axis], windows[axis], pass.cells[axis], outer,
                          dense_strides(extent, pass.order, 1)[axis]};
    (has_nan ? kernels.minding_nan : kernels.quick).later(later, buffer(turn), buffer(turn + 1));
    extent[axis] = windows[axis].count;
    ++turn;
  }
  return buffer(turn);
}

}  // namespace tilewright::cpu
