// Cutting a loop nest into tiles, and walking over them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/axes.h"

namespace tilewright {

/// One number per axis of a loop nest.
using Lengths = std::vector<int64_t>;

/// The axes along which an operand moves, its shortest stride first.
std::vector<std::size_t> memory_order(const Axes& axes, std::size_t operand);

/// Grows `block` into a tile of at most `max_cells` cells that is long both in the input's and in the output's
/// innermost axes. Every length that is not a whole axis is a multiple of the block's, and at most two axes are cut
/// beyond those that the block cuts.
Lengths grow_tile(const Axes& axes, const Lengths& block, int64_t max_cells);

/// A tile of about `max_cells` cells that takes the innermost axes whole, and cuts one.
Lengths innermost_tile(const Axes& axes, int64_t max_cells);

/// The tiles that cover a loop nest. The last tile along an axis may differ from the others, so tiles come in a few
/// shapes (full, one tail, the other, both): a kernel prepares each shape once, and looks it up per tile.
class TileGrid {
 public:
  struct Options {
    Lengths block{};                      ///< A tail shorter than this joins the tile before it.
    std::optional<std::size_t> follow{};  ///< Walk in this operand's memory order, not in the axes' order.
  };

  TileGrid(Axes axes, Lengths tile, const Options& options);

  int64_t tiles() const { return tiles_; }
  std::size_t shapes() const { return shapes_; }
  /// The axes with that shape's lengths. Shape 0 is the full tile.
  Axes shape(std::size_t index) const;
  const Lengths& tile() const { return tile_; }
  /// The last tile's lengths.
  const Lengths& tail() const { return tail_; }
  int64_t cut_axes() const;

  class Cursor {
   public:
    Cursor(const TileGrid& grid, int64_t tile);
    const Offsets& origin() const { return origin_; }
    std::size_t shape() const { return shape_; }
    /// The tile's cells on one axis.
    Range along(std::size_t axis) const;
    /// After the last tile comes the first.
    void advance();

   private:
    // Every level at least doubles the tiles, so there are fewer than this.
    static constexpr std::size_t kMaxLevels = 64;

    const TileGrid& grid_;
    Offsets origin_{};
    std::size_t shape_ = 0;
    std::array<int64_t, kMaxLevels> position_;
  };

 private:
  /// An axis with more than one tile.
  struct Level {
    std::size_t axis;
    int64_t count;
    Offsets stride;
    std::size_t tail_bit;  ///< What its last tile adds to the shape's index; 0 if that tile is like the others.
  };

  Axes axes_;
  Lengths tile_;
  Lengths tail_;
  std::vector<Level> levels_;                         ///< The fastest first.
  std::vector<std::optional<std::size_t>> level_of_;  ///< Per axis.
  int64_t tiles_ = 1;
  std::size_t shapes_ = 1;
};

inline TileGrid::Cursor::Cursor(const TileGrid& grid, int64_t tile) : grid_(grid) {
  for (std::size_t i = 0; i < grid.levels_.size(); ++i) {
    const Level& level = grid.levels_[i];
    position_[i] = tile % level.count;
    tile /= level.count;
    origin_ = advanced(origin_, level.stride, position_[i]);
    if (position_[i] == level.count - 1) shape_ |= level.tail_bit;
  }
}

inline Range TileGrid::Cursor::along(std::size_t axis) const {
  const std::optional<std::size_t> level = grid_.level_of_[axis];
  if (!level) return {0, grid_.tile_[axis]};
  const bool last = position_[*level] == grid_.levels_[*level].count - 1;
  return {position_[*level] * grid_.tile_[axis], (last ? grid_.tail_ : grid_.tile_)[axis]};
}

inline void TileGrid::Cursor::advance() {
  for (std::size_t i = 0; i < grid_.levels_.size(); ++i) {
    const Level& level = grid_.levels_[i];
    if (++position_[i] < level.count) {
      origin_ = advanced(origin_, level.stride, 1);
      if (position_[i] == level.count - 1) shape_ |= level.tail_bit;
      return;
    }
    position_[i] = 0;
    origin_ = advanced(origin_, level.stride, 1 - level.count);
    shape_ &= ~level.tail_bit;
  }
}

}  // namespace tilewright
