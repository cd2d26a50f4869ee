// Which kernels a convolution with adjacent channels runs, and on which tiles.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/conv/sliding/channel_kernels.h"
#include "backends/cpu/conv/sliding/lines.h"

namespace tilewright::cpu {

/// There is none if no kernel can gather such groups into a vector of that many lanes.
std::optional<LaneFeed> feed_for(const ConvProblem& problem, int64_t lanes);

/// This many groups fill whole vectors.
int64_t group_unit_of(const ConvProblem& problem, const Target& target);

struct ChannelDesign {
  ChannelDesign(const ConvProblem& problem, const Target& target);

  /// Some of a line's segments, which have equally many taps.
  struct Pass {
    SlidingChannelKernels::Entry kernel;
    int64_t taps;
    int64_t most_tap_rows;  ///< For one call, which must not add up more than kMaxKc terms.
    std::vector<TapSegment> segments;
  };

  struct Line {
    std::vector<Pass> passes;
    int64_t block_results;
  };

  bool has_bands() const { return block_axis == 1; }
  /// Tiles whose rows are a multiple of this have whole blocks.
  int64_t row_unit() const { return axes[1].count() * (has_bands() ? lines[0].block_results : 1); }

  int64_t lanes;
  LaneFeed feed;
  int64_t panel_bytes;
  /// A block's results follow each other along this axis: the last for row kernels, and the middle one for bands.
  std::size_t block_axis = 2;
  std::vector<AxisLines> axes;
  std::vector<Line> lines;  ///< Of the block's axis.
  int64_t group_unit;
  Extents tile;
};

}  // namespace tilewright::cpu
