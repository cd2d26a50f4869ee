#include "plan/scratch.h"

#include <new>
#include <utility>

#include "core/fail.h"

namespace tilewright {
namespace {

// Bounds what an idle thread holds on to. A job that needs more is long enough not to notice an allocation.
constexpr int64_t kMaxKeptBytes = int64_t{16} << 20;

}  // namespace

Scratch::Block& Scratch::kept_by_thread() {
  thread_local Block block;
  return block;
}

// The block is taken, not shared: a work-stealing executor may start another run on this thread meanwhile.
Scratch::Scratch(std::string_view op, int64_t bytes) : block_(std::exchange(kept_by_thread(), {})) {
  if (block_.bytes >= bytes) return;
  block_ = {};
  block_.memory.reset(new (std::nothrow) std::byte[static_cast<std::size_t>(bytes)]);
  if (!block_.memory)
    throw Error(ErrorCode::out_of_memory, concat(op, ": no memory for ", bytes, " bytes of workspace"));
  block_.bytes = bytes;
}

Scratch::~Scratch() {
  if (block_.bytes <= kMaxKeptBytes) kept_by_thread() = std::move(block_);
}

}  // namespace tilewright
