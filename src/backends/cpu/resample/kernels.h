// What the kernels of resampling execute. A kernel resamples lines along one axis. Each cell of a line is a run of
// adjacent elements: a pixel's channels, a plane's row, or a single element.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/pool/box.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// How a result is made of its cells.
enum class Blend : std::uint8_t {
  nearest,  ///< It is a copy of one.
  linear,   ///< The second of two has Taps::weight, and the first the rest. A single cell stands for both.
  average,  ///< Their sum is multiplied by Taps::weight.
};

/// The cells of one result along one axis.
struct Taps {
  int64_t first = 0;
  int64_t count = 1;
  double weight = 0;
  /// In a table: how many results from this one on have its count and weight, and lie evenly far apart.
  int64_t alike = 1;
};

/// An average adds this many terms plainly, and compensates beyond that. Each plain addition may lose half an ulp,
/// and three passes of them must stay within the promised bound. The loops over these terms forbid unrolling, as
/// GCC would write out all 16 steps.
inline constexpr int64_t kPlainTerms = 16;

/// A vector of results whose first cells all lie within one or two vectors of the line. Its other cells lie whole
/// cells further on, so one permutation serves all of its taps.
struct Patch {
  int64_t in;  ///< In elements of the lanes' type, from the line's start.
  std::int32_t out;
  std::int32_t fewest_taps;
  std::int32_t most_taps;
};

/// Heads a table of patches. The patches' vectors follow at kPatchVectorsOffset, and then the patches themselves.
/// The first vector has the 32-bit word (for elements that are moved as bytes, the byte) that each takes. Unless
/// the blend is `nearest`, vectors of the lanes' weights and of their counts of taps follow.
struct PatchTable {
  int64_t patches;
  int64_t patches_offset;
  int64_t last_in;    ///< The greatest of the patches'.
  int64_t most_taps;  ///< Likewise.
};
inline constexpr int64_t kPatchVectorsOffset = 64;

/// Patches that move bytes have this many, as few CPUs can permute more.
inline constexpr int64_t kBytePatchLanes = 16;

/// The same line in several rows of the input, for a pass that resamples outer axes at the same time.
struct SourceRows {
  int64_t count = 1;
  double factor = 1;                         ///< For an average.
  std::array<int64_t, kPlainTerms> offsets;  ///< In bytes.
  std::array<double, 2> weights{};  ///< For `linear`: Taps::weight along each outer axis, the nearest first.
};

/// Steps are in bytes.
struct ResampledLines {
  const std::byte* in;
  const std::byte* in_end;  ///< The end of the memory that may be loaded.
  std::byte* out;
  int64_t count;
  int64_t in_step;
  int64_t out_step;
  /// For patches of `nearest`: which line of the input each line comes from. If null, each comes from its own.
  const Taps* line_taps;
  const std::byte* table;  ///< A PatchTable, or else the Taps of each result.
  int64_t results;         ///< In each line.
  int64_t run;             ///< The elements of a cell; for `nearest`, its bytes.
  int64_t cell_step;
  int64_t result_step;
  const SourceRows* rows;
  int64_t last_results;  ///< For patches, whose last line may be cut short.
  bool streams;          ///< For Traversal::runs, whose results are then whole cache lines.
};

/// What a kernel has in the lanes of a vector.
enum class Traversal : std::uint8_t {
  runs,          ///< The elements of one cell.
  patches,       ///< Adjacent results, permuted from one vector.
  wide_patches,  ///< The same, from two vectors.
  byte_patches,  ///< The same for `nearest`, on elements that are not whole 32-bit words.
  singles,       ///< One result at a time, where results lie far apart. The lanes have an average's taps.
};

struct ResampleKernels {
  /// Returns whether an average may not be finite, in which case its sum may have overflowed.
  using Resample = bool (*)(const ResampledLines& lines);

  /// Averages one box of a plane with any strides, a cell at a time, and without overflowing on the way.
  using AverageBox = void (*)(const BoxView& x, const PoolIndex& extent, double factor, std::byte* y);

  /// Either type may be the buffers' in place of the tensors'.
  Resample (*resampler)(Blend blend, Traversal traversal, DType in, DType out);
  AverageBox (*box_averager)(DType dtype);

  template <InstructionSet>
  static const ResampleKernels& compiled();
};

}  // namespace tilewright::cpu
