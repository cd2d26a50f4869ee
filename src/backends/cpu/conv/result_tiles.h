// The grid of tiles that covers a convolution's results.
#pragma once

#include "backends/cpu/conv/buffers.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {

/// Tiles that differ only in their output channels follow each other, as they read the same cells. A last tile of
/// fewer than `least_groups` joins the one before it.
inline TileGrid grid_of_results(const ConvProblem& problem, const Extents& tile, int64_t least_groups = 1) {
  return {{{problem.groups},
           {problem.images},
           {problem.out_length(0)},
           {problem.out_length(1)},
           {problem.out_length(2)},
           {problem.out_channels}},
          {tile.groups, tile.images, tile.cells[0], tile.cells[1], tile.cells[2], tile.channels},
          {.block = {least_groups, 1, 1, 1, 1, 1}}};
}

inline Box results_at(const TileGrid::Cursor& tile) {
  return {.images = tile.along(1),
          .groups = tile.along(0),
          .channels = tile.along(5),
          .cells = {tile.along(2), tile.along(3), tile.along(4)}};
}

}  // namespace tilewright::cpu
