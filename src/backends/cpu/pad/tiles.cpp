#include "backends/cpu/pad/tiles.h"

#include <algorithm>

#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

// A block shorter than this does not pay for the start of its pattern.
constexpr int64_t kShortBlockBytes = 256;

TileGrid make_grid(const PadLayout& layout, std::optional<PadBlock> block) {
  Axes axes;
  for (std::size_t axis = 0; axis < layout.axes.size(); ++axis) {
    axes.push_back({layout.length(axis, kOut), {layout.axes[axis].stride[kOut]}});
  }
  // A tile that may go through a buffer must be dense.
  const bool buffered = block || layout.bytes_from(layout.dense_from, kOut) >= layout.tile_bytes;
  const int64_t bytes =
      buffered ? std::min(layout.tile_bytes, layout.bytes_from(layout.dense_from, kOut)) : layout.tile_bytes;
  Lengths tile = innermost_tile(axes, bytes / layout.cell_bytes);
  if (block && block->group > 1 && tile[block->axis - 1] < axes[block->axis - 1].length) {
    tile[block->axis - 1] = round_down(tile[block->axis - 1], block->group);
  }
  return {std::move(axes), std::move(tile), {}};
}

}  // namespace

PadLayout::PadLayout(const PadShape& shape, int64_t element_bytes, std::size_t padded_operand, const Target& target)
    : mode(shape.mode),
      axes(shape.axes),
      origin(shape.origin),
      padded(padded_operand),
      cell_bytes(element_bytes),
      tile_bytes(std::clamp(target.l1_bytes / 4, 2 * kShortBlockBytes, BufferedWriter::kCapacity)) {
  const PadAxis last = axes.back();
  if (axes.size() > 1 && last.is_plain() && last.stride == Offsets{element_bytes, element_bytes} &&
      last.length * element_bytes <= tile_bytes / 8) {
    cell_bytes *= last.length;
    axes.pop_back();
  }
  axes.insert(axes.begin(), PadAxis{});
  for (dense_from = axes.size(); dense_from > 0; --dense_from) {
    int64_t& stride = axes[dense_from - 1].stride[kOut];
    if (length(dense_from - 1, kOut) == 1) stride = bytes_from(dense_from, kOut);
    if (stride != bytes_from(dense_from, kOut)) break;
  }
}

int64_t PadLayout::bytes_from(std::size_t axis, std::size_t operand) const {
  int64_t bytes = cell_bytes;
  for (; axis < axes.size(); ++axis) bytes *= length(axis, operand);
  return bytes;
}

ByteRange PadLayout::input_span(const PadBlock& block, int64_t count) const {
  if (bytes_from(block.axis, kIn) == 0) return {};
  ByteRange span{0, cell_bytes};
  for (std::size_t axis = block.axis - 1; axis < axes.size(); ++axis) {
    const int64_t reach = ((axis < block.axis ? count : length(axis, kIn)) - 1) * axes[axis].stride[kIn];
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

std::optional<PadBlock> PadLayout::find_block() const {
  const auto fits = [&](std::size_t axis) {
    return axis > 0 && axis >= dense_from && bytes_from(axis, kOut) <= tile_bytes;
  };
  PadBlock block{axes.size() - 1, 1};
  if (!fits(block.axis) || bytes_from(0, kIn) == 0) return std::nullopt;
  while (bytes_from(block.axis, kOut) < kShortBlockBytes && fits(block.axis - 1)) --block.axis;
  const int64_t bytes = bytes_from(block.axis, kOut);
  if (block.axis > dense_from && bytes < kShortBlockBytes) {
    block.group =
        std::min({2 * kShortBlockBytes / bytes, length(block.axis - 1, kOut), length(block.axis - 1, kIn)});
  }
  return block;
}

PadTiles::PadTiles(const PadLayout& layout, const Target& target, std::optional<PadBlock> block, bool overruns)
    : copy_kernels_(kernels_for<CopyKernels>(target)),
      grid_(make_grid(layout, block)),
      cut_(layout.axes.size() - 1),
      origin_(layout.origin[kOut]),
      dense_(layout.dense_from == 0),
      overruns_(overruns) {
  while (cut_ > 0 && grid_.tile()[cut_] == layout.length(cut_, kOut)) --cut_;
  slice_bytes_ = layout.bytes_from(cut_ + 1, kOut);
  const int64_t read_slice = layout.bytes_from(cut_ + 1, kIn);
  const bool reads_a_run =
      layout.axes[cut_].stride[kIn] == read_slice && read_slice <= 2 * BufferedWriter::kCapacity;
  read_bytes_ = reads_a_run ? grid_.tile()[cut_] * read_slice : 0;

  const int64_t touched = layout.bytes_from(0, kOut) + layout.bytes_from(0, kIn);
  workers_ = plan_workers(target, grid_.tiles(), touched);
  stream_ = should_stream(target, touched) && layout.cell_bytes <= layout.tile_bytes &&
            layout.bytes_from(layout.dense_from, kOut) >= layout.tile_bytes;
}

Tiling PadTiles::tiling() const {
  // Axis 0 is not the caller's.
  const auto shown = [](const Lengths& lengths) { return Lengths(lengths.begin() + 1, lengths.end()); };
  return {{"tile", shown(grid_.tile())},
          {"last tile", shown(grid_.tail())},
          {"tiles", {grid_.tiles()}},
          {"threads", {workers_}},
          {"streaming stores", {stream_ ? 1 : 0}}};
}

}  // namespace tilewright::cpu
