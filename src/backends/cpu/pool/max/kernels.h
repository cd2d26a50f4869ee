// What the kernels of pooling execute. They compare keys: an element as it is, or widened so that it has the size
// of an index. A winner's index is its row-major place in the plane.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/pool/box.h"
#include "backends/cpu/streaming.h"
#include "ops/pool.h"

namespace tilewright::cpu {

// How far ahead of its reads a kernel fetches. Half or twice as far made little difference.
inline constexpr int64_t kPrefetchBytes = 4096;
inline constexpr int64_t kPrefetchWindows = 1024;

/// Two dense buffers, each of which a vector may overrun.
struct Winners {
  std::byte* keys;
  std::byte* indices;
};

/// Where a pass puts its winners, which may be the outputs themselves.
struct Sink : Winners {
  bool widens_indices = false;  ///< From 32 to 64 bits.
  bool streams = false;         ///< Then every vector is aligned.
};

/// A first pass: from the tensor's `cells` to the winners of `windows`. An axis that a later pass will pool has
/// windows of one cell here.
struct FirstPass {
  std::array<WindowAxis, kPoolAxes> axes{};
  Box windows{};
  Box cells{};
  BoxView x{};
  Order order = Order::planar;  ///< Of the winners.
  bool indexed = true;
  int64_t prefetch_bytes = 0;  ///< How far ahead of its reads to fetch.
  std::byte* staging = nullptr;
};

/// A first pass along the width alone, over runs of adjacent cells: each a row, or several.
struct RowPass {
  WindowAxis axis;
  const std::byte* first_cell;
  int64_t runs;
  int64_t step;  ///< In bytes.
  int64_t run_cells;
  int64_t run_windows;
  int64_t first_index;  ///< Of the first cell.
  int64_t index_step;

  // A window starts at column first_column + columns[its place in the run], which have the size of a key. Only the
  // taps that are not `inside` can miss the row.
  const std::byte* columns;
  int64_t first_column;
  int64_t row_cells;
  Range inside;

  std::span<const std::byte> readable;
  int64_t margin;      ///< The keys that may be read beyond either end of a run.
  std::byte* staging;  ///< Has room for the runs, and for both margins.
  int64_t prefetch_bytes;
};

/// Some of a window's taps, counted from its first inside the tensor.
struct TapList {
  // A 3 x 3 x 3 window fits. With more at once, the lines of a long window would evict each other.
  static constexpr int64_t kCapacity = 27;

  std::array<int64_t, kCapacity> offsets;
  std::array<int64_t, kCapacity> indices;
  int64_t count = 0;
  /// The offsets of those that no earlier window has.
  std::array<int64_t, kCapacity> fresh;
  int64_t fresh_count = 0;
};

/// Windows in a row that have the same taps, over adjacent channels.
struct TapRun {
  const std::byte* first_tap = nullptr;
  int64_t channels = 0;
  int64_t windows = 1;
  int64_t step = 0;  ///< In bytes.
  int64_t first_index = 0;
  int64_t index_step = 0;
  int64_t first_out = 0;  ///< The winners' place in the sink.
  int64_t ahead = 0;      ///< How far ahead of the fresh taps to fetch, if at all.
  Winners carried{};      ///< Of a lone window's earlier taps, if it has any.
};

/// A later pass pools the middle axis of winners shaped (outer, cells, inner).
struct LaterPass {
  WindowAxis axis;
  Range windows;
  Range cells;
  int64_t outer;
  int64_t inner;
};

/// The first two return whether they met a NaN that they do not mind. Their winners are then wrong.
struct Passes {
  /// A window per lane.
  bool (*rows)(const RowPass&, Winners out);
  /// A channel per lane. With fewer channels than lanes it reads whole vectors all the same.
  bool (*channels)(const TapList&, const TapRun&, const Sink& out);
  void (*later)(const LaterPass&, Winners in, Sink out);
};

struct FindKernels {
  int64_t key_bytes;
  Passes quick;
  Passes minding_nan;
  /// A window at a time. It takes any strides, windows and values, and its indices have 64 bits.
  void (*scan)(const FirstPass&, Winners out);
  void (*keys_to_values)(const std::byte* keys, std::byte* values, int64_t count);
};

/// out[i] = in[i] * scale + first + i * step, but -1 stays.
struct IndexMap {
  int64_t first = 0;
  int64_t step = 0;
  int64_t scale = 1;
};

/// Divides a multiple of the divisor, and makes anything else larger than every such quotient.
class ExactDivider {
 public:
  ExactDivider(std::uint64_t divisor = 1) : twos_(std::countr_zero(divisor)), inverse_(divisor >> twos_) {
    // Newton's iteration doubles the right bits of the odd part's inverse, from three.
    for (int round = 0; round < 5; ++round) inverse_ *= 2 - (divisor >> twos_) * inverse_;
  }

  bool is_by_one() const { return twos_ == 0 && inverse_ == 1; }
  std::uint64_t operator()(std::uint64_t value) const { return std::rotr(value * inverse_, twos_); }

 private:
  int twos_;
  std::uint64_t inverse_;
};

/// Adds a run of a gradient to the sums of its winners. The sums are those of `cells` cells in a row of the plane,
/// each with `lanes` channels. Other winners go to spare sums just after them, which are then cleared.
struct Scatter {
  static constexpr int64_t kBatch = 256;

  /// With few windows, most sums are never needed: three steps over the winners replace two over all the cells.
  enum class Step : std::uint8_t { clear, add, round };

  Step step;
  const std::byte* grad;
  const std::byte* indices;
  int64_t count;
  std::byte* sums;
  std::byte* values;  ///< For `round`: laid out as the sums are.
  int64_t cells;
  int64_t lanes;
  int64_t planes;   ///< If several, each of the run's channels has `cells` sums of its own instead.
  bool all_inside;  ///< There are no other winners, and need be no spare sums.
  /// The channels of the run's first `batch` elements, which then repeat.
  const std::uint32_t* channels;
  int64_t batch;
  int64_t first_index;  ///< Of the first sum.
  int64_t channel_step;
  ExactDivider divider;  ///< By the step from one cell's index to the next.
};

struct SumKernels {
  void (*scatter)(const Scatter&);
  /// A sum has the size of a wide number, and a long one twice that. Zeros clear it.
  void (*sums_to_values)(const std::byte* sums, std::byte* values, int64_t count);
};

/// Each of `cells` looks at the windows over it, a channel per lane, and adds up those that it won. All three
/// tensors have at least a vector of adjacent channels. (Along rows, this was no faster than scattering.)
struct Gather {
  /// Over one cell. With more, looking at each window once for every cell is slower than scattering it.
  static constexpr int64_t kMostWindows = 8;

  const std::array<WindowAxis, kPoolAxes>& axes;
  const Box& cells;
  const Box& windows;
  const BoxView& grad;
  const BoxView& indices;
  IndexSteps steps;
  std::byte* dx;
  const PoolIndex& dx_strides;
  bool stream;  ///< Then every vector is aligned.
};

/// Lines of windows that do not overlap, each two cells of one, two or four rows. A line fills a vector.
struct PairRows {
  std::array<const std::byte*, 4> x;
  std::array<std::byte*, 4> dx;
  const std::byte* grad;
  int64_t lines;
  // From one line to the next.
  int64_t x_step;
  int64_t dx_step;
  int64_t grad_step;
  int64_t windows;
  bool stream;
};

/// There are none for f64.
struct SpreadKernels {
  void (*gather)(const Gather&);
  std::array<void (*)(const PairRows&), 3> route;  ///< By the logarithm of the rows.
};

struct SpreadKernelTable {
  SpreadKernels (*find)(DType dtype, int64_t index_bytes);

  template <InstructionSet>
  static const SpreadKernelTable& compiled();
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
  SumKernels (*sum)(DType dtype, int64_t index_bytes, bool long_sums);

  template <InstructionSet>
  static const IndexKernelTable& compiled();
};

}  // namespace tilewright::cpu
