// What the kernels of pooling execute. They compare keys: an element as it is, or widened so that it has the size
// of an index. A winner's index is its row-major place in the plane.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/streaming.h"
#include "ops/max_pool.h"

namespace tilewright::cpu {

/// Some of a tensor's cells, or of its windows.
using Box = std::array<Range, kPoolAxes>;

/// Whether a box has its rows or its channels innermost.
enum class Order : bool { planar, channels_last };

constexpr int64_t dot(const PoolIndex& at, const PoolIndex& strides) {
  int64_t sum = 0;
  for (std::size_t axis = 0; axis < kPoolAxes; ++axis) sum += at[axis] * strides[axis];
  return sum;
}

struct BoxView {
  const std::byte* corner;
  PoolIndex strides;  ///< In bytes.
};

/// Two dense buffers, each of which a vector may overrun.
struct Winners {
  std::byte* keys;
  std::byte* indices;
};

/// A first pass: from the tensor's `cells` to the winners of `windows`. An axis that a later pass will pool has
/// windows of one cell here.
struct FirstPass {
  std::array<WindowAxis, kPoolAxes> axes;
  Box windows;
  Box cells;
  BoxView x;
  Order order;         ///< Of the winners.
  std::byte* staging;  ///< For the rows kernel: `staged_rows` padded rows of keys, `pitch` keys apart.
  int64_t staged_rows;
  int64_t pitch;
  int64_t prefetch_bytes;  ///< How far ahead of its reads to fetch.

  static constexpr int64_t kMostStagedRows = 32;
};

/// A later pass pools the middle axis of winners shaped (outer, cells, inner).
struct LaterPass {
  WindowAxis axis;
  Range windows;
  Range cells;
  int64_t outer;
  int64_t inner;
};

struct FindKernels {
  using First = void (*)(const FirstPass&, Winners out);

  int64_t key_bytes;
  /// Pools along adjacent cells of the width alone, a window per lane.
  First rows;
  /// A channel per lane. With fewer channels than lanes it reads whole vectors all the same.
  First channels;
  /// A window at a time. It takes any strides and windows, and its indices have 64 bits.
  First scan;
  void (*later)(const LaterPass&, Winners in, Winners out);
  void (*keys_to_values)(const std::byte* keys, std::byte* values, int64_t count);
};

/// out[i] = in[i] * scale + first + i * step, but -1 stays.
struct IndexMap {
  int64_t first = 0;
  int64_t step = 0;
  int64_t scale = 1;
};

/// Adds a run of a gradient to the sums of its winners. The sums are those of `cells` cells in a row of the plane,
/// each with `lanes` channels.
struct Scatter {
  static constexpr int64_t kBatch = 256;

  const std::byte* grad;
  const std::byte* indices;
  int64_t count;
  std::byte* sums;
  int64_t cells;
  int64_t lanes;
  /// The channels of the run's first `batch` elements, which then repeat.
  const std::uint32_t* channels;
  int64_t batch;
  int64_t first_index;  ///< Of the first sum.
  int64_t channel_step;
  int64_t cell_step;
};

struct SumKernels {
  void (*scatter)(const Scatter&);
  /// A sum is one wide number, or if compensated two. Zeros clear it.
  void (*sums_to_values)(const std::byte* sums, std::byte* values, int64_t count);
};

struct FindKernelTable {
  /// Without indices, `narrow` asks for small integers as their own keys. Only `channels` takes those.
  FindKernels (*find)(DType dtype, bool indexed, bool narrow);

  template <InstructionSet>
  static const FindKernelTable& compiled();
};

struct IndexKernelTable {
  using MapIndices = void (*)(const std::byte* in, std::byte* out, int64_t count, IndexMap map);

  MapIndices (*map_indices)(int64_t in_bytes, int64_t out_bytes);
  SumKernels (*sum)(DType dtype, int64_t index_bytes, bool compensated);

  template <InstructionSet>
  static const IndexKernelTable& compiled();
};

}  // namespace tilewright::cpu
