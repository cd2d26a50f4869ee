// A fast convolution's error follows the largest cell that its whole patch reads, while the promise for a result
// follows the largest cell of its own window. This guard admits a result only if the two are close.
// WeightGuard, its other half, says how close.
#pragma once

#include <bit>

#include "backends/cpu/conv/winograd/nest.h"
#include "backends/cpu/conv/winograd/weight_guard.h"

namespace tilewright::cpu {

class PatchGuard {
 public:
  /// The staged buffer has that many cells, with those strides. Each starts with `cell_bytes` of float32 channels,
  /// padded with zeros to whole vectors.
  PatchGuard(int64_t cells, const Nest::Strides& strides, int64_t cell_bytes, const Target& target, Arena& arena);

  /// Once for each tile: finds each cell's largest magnitude over the channels.
  void measure_cells(const std::byte* staged, std::byte* scratch) const;

  /// Then once for each phase, whose first cell lies at that offset in the staged buffer: calls refuse(image, step)
  /// for each result that needs the direct formula. Only the first `steps` give results, and the others overhang
  /// the output. The verdicts do not depend on the tile.
  template <class Refuse>
  void screen(const Patch& patch, int64_t offset, int64_t images, const Spatial& steps, const Allowance& allowance,
              std::byte* scratch, Refuse refuse) const {
    measure_patches(patch, offset, steps, scratch);
    const auto at = [&](int64_t buffer, int64_t image, const Spatial& step) {
      int64_t cell = image * strides_.image;
      for (std::size_t i = 0; i < kSpatialAxes; ++i) cell += step[i] * patch.axes[i].stride * strides_.cell[i];
      return std::bit_cast<float>(reinterpret_cast<const Magnitude*>(scratch + buffer)[cell]);
    };
    for (int64_t image = 0; image < images; ++image) {
      patch.for_each_first_step(steps, [&](const Spatial& first) {
        // A patch of zeros is exact, and a NaN fails every comparison.
        const float high = at(highest_at_, image, first);
        const float low = at(lowest_at_, image, first);
        const bool is_in_range = high <= allowance.most && (low >= allowance.least || high == 0);
        if (is_in_range && high <= allowance.ratio * low) return;
        for_each_index(patch.results_from(first, steps), [&](Spatial step) {
          float ratio = allowance.ratio;
          for (std::size_t i = 0; i < kSpatialAxes; ++i) {
            ratio *= patch.axes[i].method->slack[step[i]];
            step[i] = first[i] + step[i] * patch.axes[i].spacing;
          }
          if (!is_in_range || high > ratio * at(windows_at_, image, step)) refuse(image, step);
        });
      });
    }
  }

 private:
  /// Finds the largest cell in each window. For a patch that starts at any cell, it also finds the largest cell
  /// that the patch reads, and the least of its windows'.
  void measure_patches(const Patch& patch, int64_t offset, const Spatial& steps, std::byte* scratch) const;

  const GuardKernels* kernels_;
  int64_t cells_;
  int64_t pitch_;
  int64_t cell_bytes_;
  Nest::Strides strides_;  ///< In cells.
  // In the scratch memory.
  int64_t cells_at_;
  int64_t windows_at_;
  int64_t highest_at_;
  int64_t lowest_at_;
};

}  // namespace tilewright::cpu
