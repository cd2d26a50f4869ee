// How padding and its gradient cut up their output, and write it.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/buffered_writer.h"
#include "backends/cpu/parallel.h"
#include "ops/pad.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {

/// The innermost axes, taken whole, for which a pattern of vector moves is worked out once.
struct PadBlock {
  std::size_t axis;  ///< The outermost of them. It is never axis 0.
  int64_t group;     ///< If they are very short, one pattern covers this many blocks in a row.
};

/// A shape as the kernels see it. A plain last axis that is short and dense, such as the channels, has become part
/// of the cell, and there is an axis outside any block.
struct PadLayout {
  PadLayout(const PadShape& shape, int64_t element_bytes, std::size_t padded_operand, const Target& target);

  int64_t length(std::size_t axis, std::size_t operand) const {
    return operand == padded ? axes[axis].padded() : axes[axis].length;
  }
  /// Of the axes from this one on.
  int64_t bytes_from(std::size_t axis, std::size_t operand) const;
  /// The input's addresses that `count` blocks in a row span.
  ByteRange input_span(const PadBlock& block, int64_t count) const;
  /// Nothing if the rows are long, or not dense.
  std::optional<PadBlock> find_block() const;

  PadMode mode;
  std::vector<PadAxis> axes;
  Offsets origin;
  std::size_t padded;  ///< The operand that has the positions.
  int64_t cell_bytes;
  int64_t tile_bytes;
  std::size_t dense_from;  ///< The output is one run from this axis on.
};

/// Each tile is one position of the outer axes, some of the cut axis, and all of the inner ones.
class PadTiles {
 public:
  /// `overruns` says that a tile's stores may run past its end.
  PadTiles(const PadLayout& layout, const Target& target, std::optional<PadBlock> block, bool overruns);

  std::size_t cut() const { return cut_; }
  int workers() const { return workers_; }
  Tiling tiling() const;

  /// write(cursor, to, streaming) writes a tile there, with the output's strides, and returns where it began to
  /// read.
  template <class Write>
  void for_each(const Launch& launch, Write write) const {
    parallel_for(launch, workers_, grid_.tiles(), [&](int /*worker*/, int64_t begin, int64_t end) {
      BufferedWriter writer(copy_kernels_, stream_);
      TileGrid::Cursor cursor(grid_, begin);
      for (int64_t tile = begin; tile < end; ++tile, cursor.advance()) {
        std::byte* const out = launch.output(0) + origin_ + cursor.origin()[kOut];
        // In a dense output, an overrun lands on the next two tiles, one of which is full.
        if (!stream_ && (!overruns_ || (dense_ && tile + 2 < end))) {
          write(cursor, out, nullptr);
          continue;
        }
        std::byte* const to = writer.open(out);
        const std::byte* const read = write(cursor, to, writer.unwritten());
        // A kernel that streams does its own fetching.
        const bool streamed = stream_ && writer.unwritten()->buffer > to;
        writer.close(cursor.along(cut_).count * slice_bytes_,
                     {streamed ? nullptr : read, read_bytes_, read_bytes_});
      }
    });
  }

 private:
  const CopyKernels& copy_kernels_;
  TileGrid grid_;
  std::size_t cut_;
  int64_t origin_;
  int64_t slice_bytes_;  ///< Of one position of the cut axis.
  int64_t read_bytes_;   ///< About what a tile reads, if that is one run.
  int workers_;

  bool dense_;
  bool overruns_;
  bool stream_;
};

}  // namespace tilewright::cpu
