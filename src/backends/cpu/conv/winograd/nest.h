// Takes a tile's cells to the points of its patches, and the points' sums to its results, one axis at a time.
//
// A transform expands the data, so the axes are nested depth first. The first axis is transformed for the whole
// tile. Then for each of its points in turn, the next axis is transformed, multiplied and transformed back. So the
// largest form of the data never exists as a whole, and the last axis works in the first cache.
#pragma once

#include <functional>

#include "backends/cpu/conv/winograd/form.h"
#include "backends/cpu/gemm/panel_gemm.h"

namespace tilewright::cpu {

/// With a distance of an odd number of lines, the points of a patch fall into different cache sets.
inline int64_t odd_lines(int64_t bytes) { return round_up(bytes, kWorkspaceAlignment) | kWorkspaceAlignment; }

class Nest {
 public:
  /// A distance in bytes for the images, and for each axis.
  struct Strides {
    int64_t image;
    Spatial cell;
  };

  /// The cells or the sums of a tile.
  struct Side {
    Strides strides;  ///< From one cell to the next, or from one step's sums to the next one's.
    int64_t pitch;    ///< The room for the channels of one place in a buffer.
  };

  /// `images` and `steps` are those of the largest tile. If it `holds_all_points`, they may be multiplied in any
  /// order, but the buffers are larger.
  Nest(const Patch& patch, int64_t images, const Spatial& steps, const Side& cells, const Side& sums,
       bool holds_all_points);

  int64_t scratch_bytes() const { return arena_.bytes(); }
  /// From the cells of a patch's first block of taps to those of another.
  int64_t offset_of_block(const Spatial& block) const;

  /// The nest at work on one tile.
  class Run {
   public:
    /// The bytes are those of the input and of the output channels, in whole vectors.
    Run(const Nest& nest, int64_t images, const Spatial& steps, int64_t cell_bytes, int64_t sum_bytes,
        std::byte* scratch);

    /// The operands of one point's matrix product, without the weights.
    MicroGemm operands(int64_t point) const;

    /// Goes from the cells to the results, and on the way calls multiply(points, operands of the first one).
    using Multiply = std::function<void(const PanelGemm::Batch&, const MicroGemm&)>;
    void convolve(const std::byte* cells, std::byte* results, const Multiply& multiply) const {
      descend(0, 0, cells, results, multiply);
    }

    // The same in two halves, for a nest that holds all the points.
    void transform_cells(const std::byte* cells) const { descend(0, 0, cells, nullptr, {}); }
    void transform_sums(std::byte* results) const { descend(0, 0, nullptr, results, {}); }

   private:
    /// A transform with as many loops around it as it needs.
    struct Pass {
      Pass() = default;
      Pass(Method::Transform kernel, TransformPass::Loop along, BoxAxes loops, int64_t bytes);

      void operator()(const std::byte* in, std::byte* out) const {
        outer.for_each([&](const Offsets& at) { transform(inner, in + at[kIn], out + at[kOut]); });
      }

      Method::Transform transform = nullptr;
      TransformPass inner;
      BoxAxes outer;
    };

    /// `point` counts the points of the axes above that depth. Without `cells` or `sums`, that half is left out.
    void descend(std::size_t depth, int64_t point, const std::byte* cells, std::byte* sums,
                 const Multiply& multiply) const;
    void list_rows(int64_t images, const Spatial& steps);

    const Nest& nest_;
    std::byte* scratch_;
    int64_t rows_ = 0;
    std::array<Pass, kSpatialAxes> forward_;
    std::array<Pass, kSpatialAxes> backward_;
  };

 private:
  /// A place in the scratch memory for each of some points.
  struct Buffer {
    Strides strides;
    int64_t point_bytes;
    int64_t at = 0;
    bool holds_all = false;  ///< Otherwise it holds the points of its own axis, for one point of the outer axes.

    int64_t offset(int64_t point) const { return at + (holds_all ? point * point_bytes : 0); }
  };

  /// The data after one more axis is transformed.
  struct Level {
    std::size_t axis;
    int64_t points;
    Buffer cells;
    Buffer sums;
  };

  /// The places along each axis, once the axes up to that one are transformed.
  Spatial cell_places(std::size_t axis, const Spatial& steps) const;
  Spatial sum_places(std::size_t axis, const Spatial& steps) const;

  Patch patch_;
  Strides cells_;
  Strides results_;
  std::vector<Level> levels_;
  Arena arena_;
  int64_t rows_at_;
};

}  // namespace tilewright::cpu
