#include "plan/tile_grid.h"

#include <algorithm>

#include "core/layout.h"
#include "support/plans.h"

namespace tilewright::testing {
namespace {

TEST(TileGrid, TilesCoverEachCellOnceWithinTheBudget) {
  for_random_cases(500, [](Random& random) {
    const Dims shape = random.shape(random.between(1, 5), 5000);
    const Dims in_strides = random_strides(random, shape, Role::input);
    Axes axes;
    Lengths block;
    int64_t block_cells = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      axes.push_back({shape[axis], {row_major_strides(shape)[axis], in_strides[axis]}});
      block.push_back(std::min(shape[axis], random.pick<int64_t>({1, 1, 3, 4})));
      block_cells *= block.back();
    }
    const int64_t budget = random.between(1, 600);
    const Lengths tile = grow_tile(axes, block, budget);
    int64_t tile_cells = 1;
    for (const int64_t length : tile) tile_cells *= length;
    EXPECT_LE(tile_cells, std::max(budget, block_cells));

    const TileGrid grid(axes, tile, {.block = block, .follow = kIn});
    std::vector<int> visits(volume(axes));
    TileGrid::Cursor walking(grid, 0);
    for (int64_t index = 0; index < grid.tiles(); ++index, walking.advance()) {
      const TileGrid::Cursor jumped(grid, index);
      ASSERT_TRUE(jumped.origin() == walking.origin() && jumped.shape() == walking.shape());
      const Axes cells = grid.shape(walking.shape());
      for (std::size_t axis = 0; axis < cells.size(); ++axis) ASSERT_GE(cells[axis].length, block[axis]);
      for_each_cell(cells, [&](const Offsets& at) { ++visits.at(at[kOut]); }, walking.origin());
    }
    EXPECT_EQ(visits, std::vector<int>(visits.size(), 1));
  });
}

TEST(TileGrid, ABroadcastTileFollowsTheOutput) {
  EXPECT_EQ(grow_tile({{1000, {1000, 1}}, {1000, {1, 0}}}, {1, 1}, 4096), (Lengths{4, 1000}));
}

TEST(TileGrid, ATransposedTileIsLongOnBothSides) {
  const Axes matrix{{1000, {1000, 1}}, {1000, {1, 1000}}};
  const TileGrid grid(matrix, grow_tile(matrix, {1, 1}, 4096), {});
  EXPECT_EQ(grid.tile(), (Lengths{64, 64}));
  EXPECT_EQ(grid.tail(), (Lengths{40, 40}));
  EXPECT_EQ(grid.shapes(), 4U);
}

}  // namespace
}  // namespace tilewright::testing
