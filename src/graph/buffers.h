// Buffers whose lifetimes do not meet may share memory.
#pragma once

#include <span>

#include "core/integers.h"

namespace tilewright::graph {

struct Buffer {
  int64_t bytes = 0;
  std::size_t first_step = 0;
  std::size_t last_step = 0;
  int64_t offset = 0;
};

/// Sets the offsets, to multiples of kWorkspaceAlignment, and returns the bytes that they span.
int64_t place_buffers(std::span<Buffer> buffers);

}  // namespace tilewright::graph
