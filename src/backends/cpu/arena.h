// Laying out the buffers in a worker's scratch memory.
#pragma once

#include <utility>

#include "core/fail.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

/// Multiplies two sizes. It throws if a repeated tensor has made the result larger than any memory.
inline int64_t memory_product(int64_t a, int64_t b) {
  const std::optional<int64_t> product = bounded_product(a, b);
  if (!product || *product > kMaxBytes / 16)
    throw Error(ErrorCode::out_of_memory, "a problem of this size needs more memory than there can be");
  return *product;
}

/// Rows that lie a multiple of many cache lines apart compete for a few sets of the cache, so they get one line
/// more.
inline int64_t spread_pitch(int64_t bytes) { return bytes % 512 == 0 ? bytes + kWorkspaceAlignment : bytes; }

/// Places buffers one after the other.
class Arena {
 public:
  /// Returns the new buffer's offset. Kernels may read a vector beyond its end.
  int64_t add(int64_t bytes) {
    return bytes == 0 ? bytes_
                      : std::exchange(bytes_, bytes_ + round_up(bytes, kWorkspaceAlignment) + kWorkspaceAlignment);
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace tilewright::cpu
