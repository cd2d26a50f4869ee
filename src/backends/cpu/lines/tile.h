// What the line engine hands to a kernel: `count` lines of `length` cells.
#pragma once

#include <array>
#include <cstddef>

#include "core/axes.h"

namespace tilewright::cpu {

enum class LinesAs : bool {
  rows,     ///< A line's cells are adjacent, and lines are a pitch apart.
  columns,  ///< The other way round.
};

/// Equally long arrays of numbers in the type that sums are kept in. A vector may be read or written past each.
struct Arrays {
  std::byte* data = nullptr;
  int64_t pitch = 0;

  std::byte* operator[](std::size_t array) const { return data + static_cast<int64_t>(array) * pitch; }
  Arrays from_array(std::size_t array) const { return {(*this)[array], pitch}; }
  Arrays from_byte(int64_t byte) const { return {data + byte, pitch}; }
};

/// Two arrays in the type that sums are kept in, such as a weight and a bias.
using CellFactors = std::array<const std::byte*, 2>;

/// What a formula takes besides the tensors.
struct Factors {
  double constant = 0;
  Arrays per_line{};
  /// A number for each cell of `period` lines, after which they repeat.
  CellFactors per_cell{};
  int64_t period = 1;
  Arrays cell_sums{};  ///< Laid out likewise, for a formula to add to.
};

/// Unless columns are reduced or the kernel is fused, a run of adjacent elements fills a vector, or lies in a
/// buffer with one to spare.
struct LineTile {
  std::array<std::byte*, kMaxOperands> data{};
  Offsets pitch{};
  Offsets ahead{};                                    ///< From any element to one that is worth prefetching.
  std::array<const std::byte*, kMaxOperands> next{};  ///< Where the next tile starts. It is only ever prefetched.
  int64_t count = 0;
  int64_t length = 0;
  int64_t chain = 0;     ///< How many terms a row may add plainly in a lane, before it compensates.
  int64_t long_row = 0;  ///< From this length on, a row is read in quarters, and not beside three others.

  bool stream = false;  ///< Only if the runs of the output are whole cache lines.

  Factors factors;  ///< per_line starts at the tile's first line.
  // For per_cell: where the tile starts, and how long whole lines are.
  int64_t first_line = 0;
  int64_t first_cell = 0;
  int64_t line_cells = 0;

  // A fused kernel's scratch memory: kFusedArrays with an entry per line, and room for the terms that it keeps.
  Arrays scratch{};
  std::byte* kept = nullptr;
};

/// The factors of a fused formula, its totals and their rounding errors fit in this many arrays.
inline constexpr std::size_t kFusedArrays = 8;

/// Whether a tile is reduced and mapped by one kernel, while it is in the nearest cache. Such a tile has whole
/// lines.
enum class Fusion : std::uint8_t {
  none,
  lines,
  lane_groups,  ///< Rows without gaps between them, whose length divides a vector's.
};

/// A column is summed this many rows at a time: more would be more streams than prefetchers follow.
constexpr int64_t rows_per_block(std::size_t inputs) { return inputs == 1 ? 8 : 4; }

/// How terms are combined. `largest` and `smallest` are for magnitudes. NaN wins every comparison.
enum class Combine : std::uint8_t { add, largest, smallest, maximum, minimum };

/// A kernel that combines `totals` kinds of term along each line of a tile.
struct Reducer {
  void (*run)(const LineTile&, Arrays totals) = nullptr;
  std::size_t totals = 1;
  Combine combine = Combine::add;
  /// For totals that depend on each other: merges a tile's totals into those of the tiles before it. `errors` has
  /// an array for each total, and starts as zeros.
  void (*merge)(Arrays totals, Arrays errors, Arrays partial, int64_t count) = nullptr;
};

/// A kernel that writes each cell of the output.
using Mapper = void (*)(const LineTile&);

}  // namespace tilewright::cpu
