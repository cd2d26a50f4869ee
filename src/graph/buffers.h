// The workspace of a program. Buffers whose lifetimes do not meet may share memory.
#pragma once

#include <span>

#include "graph/program.h"

namespace tilewright::graph {

struct Buffer {
  int64_t bytes = 0;
  std::size_t first_step = 0;
  std::size_t last_step = 0;
  int64_t offset = 0;
};

/// Sets the offsets, to multiples of kWorkspaceAlignment, and returns the bytes that they span.
int64_t place_buffers(std::span<Buffer> buffers);

struct Workspace {
  /// `scratch_bytes` has an entry for each step. A step that can work in place overwrites an input that it is the
  /// last to read.
  Workspace(const Program& program, std::span<const int64_t> scratch_bytes);

  int64_t bytes;
  std::vector<int64_t> storage_offsets;  ///< Only those of the buffers mean anything.
  std::vector<int64_t> scratch_offsets;
};

}  // namespace tilewright::graph
