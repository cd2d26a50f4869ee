#pragma once

#include <array>
#include <cstddef>

#include "core/axes.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// Three axes of a copy. The result's elements are adjacent along `inner`, unless a kernel says otherwise.
struct Slab {
  Axis outer;
  Axis middle;
  Axis inner;
};

struct BoxKernels {
  using Move = void (*)(const std::byte* from, std::byte* to, const Slab& slab);

  static constexpr int64_t kMostZipped = 4;

  /// For elements of one size.
  struct Moves {
    Move rows;          ///< The source's are adjacent along `inner` too.
    Move every_second;  ///< The source's are two apart.
    Move elements;      ///< Any strides.
    // In the others, the source's are adjacent along `middle`.
    Move transpose;                           ///< Both axes have 16 bytes or more.
    std::array<Move, kMostZipped + 1> zip;    ///< By the length of `inner`, whose rows leave no gaps.
    std::array<Move, kMostZipped + 1> unzip;  ///< By the length of `middle`, likewise.
  };

  std::array<Moves, 4> by_log_size;

  template <InstructionSet>
  static const BoxKernels& compiled();
};

}  // namespace tilewright::cpu
