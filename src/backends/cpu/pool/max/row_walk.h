#pragma once

#include <vector>

#include "backends/cpu/pool/max/kernels.h"

namespace tilewright::cpu {

/// Hands a box's rows to the rows kernel, in the longest runs that their layout allows.
class RowWalk {
 public:
  struct Sizes {
    int64_t most_windows;  ///< In a row of a box.
    int64_t most_rows;     ///< That the staging buffer holds.
    int64_t margin;
    int64_t element_bytes;
    int64_t key_bytes;
    int64_t index_bytes;
  };

  RowWalk(const WindowAxis& width, const Sizes& sizes);

  /// Returns whether the kernel met a NaN that it does not mind.
  bool pool(const Passes& kernels, const FirstPass& pass, Winners out) const;

 private:
  Sizes sizes_;
  bool in_step_;  ///< The next row's first window is where this row would have its next.
  std::vector<std::byte> columns_;
};

}  // namespace tilewright::cpu
