#include "graph/buffers.h"

#include <algorithm>
#include <vector>

#include "core/fail.h"
#include "plan/kernel.h"

namespace tilewright::graph {

// The largest first, each in the lowest gap that holds it.
int64_t place_buffers(std::span<Buffer> buffers) {
  std::vector<Buffer*> by_size;
  for (Buffer& buffer : buffers) by_size.push_back(&buffer);
  std::ranges::stable_sort(by_size, std::greater{}, &Buffer::bytes);
  std::vector<const Buffer*> by_offset;
  int64_t total = 0;
  for (Buffer* const buffer : by_size) {
    buffer->offset = 0;
    for (const Buffer* const other : by_offset) {
      if (other->last_step < buffer->first_step || other->first_step > buffer->last_step) continue;
      if (buffer->offset + buffer->bytes <= other->offset) break;
      buffer->offset = std::max(buffer->offset, round_up(other->offset + other->bytes, kWorkspaceAlignment));
    }
    total = std::max(total, buffer->offset + buffer->bytes);
    if (total > kMaxBytes) fail("graph", "the tensors that are needed at once come to more than 2^60 bytes");
    by_offset.insert(std::ranges::upper_bound(by_offset, buffer->offset, {}, &Buffer::offset), buffer);
  }
  return total;
}

}  // namespace tilewright::graph
