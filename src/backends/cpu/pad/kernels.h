// What the kernels of padding and its gradient execute. Offsets are in bytes, from the start of a block. A kernel
// that is given `streaming` writes to a BufferedWriter's open piece, in order, and may stream long runs past it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/streaming.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// Adjacent bytes of the output that come from adjacent bytes of the input.
struct PlainRun {
  int64_t out;
  int64_t in;
  int64_t bytes;
};

/// In streaming, a run this long goes straight to memory, and only its ends through the buffer.
inline constexpr int64_t kStreamedRunBytes = 3 * kLineBytes;

/// Pads one block: the patches in order, then the runs. A patch permutes one vector of the input and stores it
/// whole, though only its first few bytes may be right. What follows overwrites the rest, so a block overruns its
/// end.
struct PadPattern {
  static constexpr int64_t kByteVector = 16;

  struct Patch {
    int64_t out;
    int64_t in;
  };

  /// Patches move the 32-bit words of a full vector. Otherwise they move the bytes of a kByteVector.
  bool moves_words = false;
  bool has_constant = false;
  std::vector<Patch> patches;
  /// Per patch, a vector of the lanes to take. With a constant, two more: a mask of what is kept, and what is
  /// added.
  std::vector<std::uint8_t> vectors;
  std::vector<PlainRun> runs;
};

/// Folds one block of a gradient. A patch is a vector of sums, whose terms are permuted vectors of the input.
struct FoldPattern {
  struct Patch {
    int64_t out;
    int64_t terms;
  };

  std::vector<Patch> patches;
  std::vector<int64_t> term_starts;  ///< Those of each patch in turn.
  /// Two vectors per term: the 32-bit lane that each takes, and a mask of those that take one.
  std::vector<std::int32_t> term_lanes;
  std::vector<PlainRun> runs;  ///< Each at least a vector.
};

/// A block of the input that adds to the output's first, and the step to the one that adds to its next.
struct FoldSource {
  const std::byte* block;
  int64_t step;
};

struct FoldKernels {
  /// Writes `count` blocks, `out_step` apart.
  void (*fold_blocks)(const FoldPattern&, std::span<const FoldSource> sources, std::byte* out, int64_t out_step,
                      int64_t count, Unwritten* streaming);

  // These work on compensated sums, each two numbers of the wide type, in blocks of up to kSumBlock. Zeros clear
  // them.
  static constexpr int64_t kSumBlock = 16;
  void (*add_each)(const std::byte* terms, std::byte* sums, int64_t count);
  /// Adds all the terms to the first sum.
  void (*add_all)(const std::byte* terms, std::byte* sums, int64_t count);
  void (*finish)(const std::byte* sums, std::byte* out, int64_t count);
};

struct PadKernels {
  /// Writes `count` blocks, `out_step` apart.
  void (*pad_blocks)(const PadPattern&, const std::byte* in, int64_t in_step, std::byte* out, int64_t out_step,
                     int64_t count, Unwritten* streaming);
  /// Takes any steps, and is vectorised where the output's cells are adjacent and the input's too, in either
  /// direction, or are all one.
  void (*move_cells)(const std::byte* in, int64_t in_step, std::byte* out, int64_t out_step, int64_t count,
                     int64_t cell_bytes, Unwritten* streaming);

  template <InstructionSet>
  static const PadKernels& compiled();
};

struct PadGradKernels {
  FoldKernels (*fold)(DType dtype);

  template <InstructionSet>
  static const PadGradKernels& compiled();
};

}  // namespace tilewright::cpu
