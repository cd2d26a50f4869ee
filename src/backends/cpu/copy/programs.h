// What the copy kernels execute: for one shape of tile, tables of offsets worked out at planning time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/streaming.h"
#include "plan/tile_grid.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// Byte offsets into the output and the input.
struct Step {
  int64_t out = 0;
  int64_t in = 0;
};

/// The places in a tile at which a kernel repeats its block: from each start, `count` of them, `stride` apart.
/// The last is at `last`, where it may overlap the one before so as not to overrun the tile.
struct Sweep {
  std::vector<Step> starts;
  int64_t count = 1;
  Step stride;
  Step last;
};

Sweep make_sweep(const Axes& tile, const Lengths& block);

/// Its block is a run of adjacent bytes, to be copied, or to be filled with one element.
struct RunProgram {
  Sweep sweep;
  int64_t run_bytes = 0;
  int64_t element_bytes = 1;
  bool stream = false;
};

/// Its block is a matrix, whose rows are adjacent elements of the input, and whose columns are of the output.
/// Either side may be made of several axes. Both are at least 16 bytes long.
struct MatrixProgram {
  /// Whether the kernel turns squares of whole cache lines, which need a register for each line.
  static constexpr bool turns_lines(int64_t element_bytes, int64_t vector_bytes) {
    return vector_bytes == kLineBytes && element_bytes >= 4;
  }

  Sweep sweep;
  std::vector<int64_t> row_starts;     ///< In the input.
  std::vector<int64_t> column_starts;  ///< In the output.
};

/// Its block is a few 16-byte vectors of the output, each picked out of a few vectors of the input.
struct ShuffleProgram {
  static constexpr int64_t kBytes = 16;
  static constexpr std::uint8_t kNothing = 0x80;
  static constexpr std::size_t kTriple = 3;

  struct Source {
    int64_t in = 0;
    std::array<std::uint8_t, kBytes> picks{};  ///< Per output byte: which byte of this vector, or kNothing.
  };
  struct Result {
    int64_t out = 0;
    std::vector<Source> sources;
  };

  Sweep sweep;
  std::vector<Result> results;
  /// Three adjacent results with equally many sources, three at most, as when three channels are interleaved. Their
  /// patterns fit the registers together, so they take one pass.
  bool is_triple = false;
  bool stream = false;  ///< If the tile starts on a cache line.
};

/// `block` covers at least 16 adjacent bytes of the output, and spans at least 16 of the input.
/// It streams, if asked to, only where it would write whole lines one after another.
ShuffleProgram make_shuffle_program(const Axes& tile, const Lengths& block, int64_t element_bytes, bool stream);

/// Writes a tile out of the buffer in which it was put together.
struct FlushProgram {
  std::vector<int64_t> run_starts;  ///< In the output. In the buffer they are `pitch` apart.
  int64_t run_bytes = 0;
  int64_t pitch = 0;
  bool stream = false;
  std::vector<int64_t> input_lines;  ///< What a tile of this shape reads, so that it can be fetched ahead.

  int64_t buffer_bytes() const { return pitch * std::ssize(run_starts); }
};

/// Also redirects the tile's output strides to the buffer.
FlushProgram make_flush_program(Axes& tile, int64_t element_bytes, bool stream);

struct CopyKernels {
  template <class Program>
  using Mover = void (*)(const Program&, const std::byte* in, std::byte* out);

  Mover<RunProgram> copy_runs;
  Mover<RunProgram> fill_runs_by_doubling;  ///< For any element size. It never streams.
  // These two are indexed by the logarithm of the element size.
  std::array<Mover<RunProgram>, 5> fill_runs;
  std::array<Mover<MatrixProgram>, 4> transpose;
  Mover<ShuffleProgram> shuffle;
  void (*stream_run)(const std::byte* in, std::byte* out, int64_t bytes, Prefetch ahead);
  /// Meanwhile prefetches `next_lines` of `next_in`, so that memory is read and written at once.
  void (*flush)(const FlushProgram&, const std::byte* buffer, std::byte* out, const std::byte* next_in,
                std::span<const int64_t> next_lines);

  template <InstructionSet>
  static const CopyKernels& compiled();
};

}  // namespace tilewright::cpu
