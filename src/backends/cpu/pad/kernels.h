// What the kernels of padding and its gradient execute. Offsets are in bytes, from the start of a block.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/integers.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// Adjacent bytes of the output that come from adjacent bytes of the input.
struct PlainRun {
  int64_t out;
  int64_t in;
  int64_t bytes;
};

/// Pads one block: the patches in order, then the runs. A patch stores 16 bytes, of which only the first few may be
/// right; what follows overwrites the rest, so a block overruns its end.
struct PadPattern {
  static constexpr int64_t kBytes = 16;
  static constexpr std::uint8_t kNothing = 0x80;

  struct Patch {
    int64_t out = 0;
    int64_t in = 0;
    std::array<std::uint8_t, kBytes> picks{};  ///< Per output byte: which of the 16 at `in`, or kNothing.
    std::array<std::byte, kBytes> constant{};  ///< For the bytes that pick nothing.
  };

  std::vector<Patch> patches;
  std::vector<PlainRun> runs;
  bool has_constant = false;  ///< Other than zeros.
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
                      int64_t count);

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
                     int64_t count);
  /// Takes any steps, and is vectorised where the output's cells are adjacent and the input's too, in either
  /// direction, or are all one.
  void (*move_cells)(const std::byte* in, int64_t in_step, std::byte* out, int64_t out_step, int64_t count,
                     int64_t cell_bytes);
  FoldKernels (*fold)(DType dtype);

  template <InstructionSet>
  static const PadKernels& compiled();
};

}  // namespace tilewright::cpu
