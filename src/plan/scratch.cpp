#include "plan/scratch.h"

#include <sys/mman.h>

#include <new>
#include <utility>

#include "core/fail.h"
#include "plan/kernel.h"

namespace tilewright {
namespace {

// Bounds what an idle thread holds on to. It covers the packed weights of large convolutions, for which fresh pages
// would take longer than the arithmetic.
constexpr int64_t kMaxKeptBytes = int64_t{64} << 20;

// These have no destructors, so they stay valid for calls from other destructors while the thread ends.
constinit thread_local std::span<std::byte> kept;
constinit thread_local bool thread_is_ending = false;

void keep(std::span<std::byte> block) { delete[] std::exchange(kept, block).data(); }

constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// Large workspaces are walked with long strides, which small pages would turn into misses of the TLB.
void ask_for_huge_pages(std::span<std::byte> block) {
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(block.data()) % kHugePage;
  if (block.size() >= skipped + kHugePage)
    madvise(block.data() + skipped, (block.size() - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

struct ThreadEnd {
  ~ThreadEnd() {
    keep({});
    thread_is_ending = true;
  }
};

}  // namespace

// The block is taken, not shared: a work-stealing executor may start another run on this thread meanwhile.
Scratch::Scratch(std::string_view op, int64_t bytes) {
  if (std::ssize(kept) >= bytes) {
    block_ = std::exchange(kept, {});
    return;
  }
  keep({});
  thread_local const ThreadEnd frees_what_is_kept;
  auto* const memory = new (std::nothrow) std::byte[static_cast<std::size_t>(bytes)];
  if (memory == nullptr)
    throw Error(ErrorCode::out_of_memory, concat(op, ": no memory for ", bytes, " bytes of workspace"));
  block_ = {memory, static_cast<std::size_t>(bytes)};
  ask_for_huge_pages(block_);
}

Scratch::~Scratch() {
  if (thread_is_ending || std::ssize(block_) > kMaxKeptBytes) {
    delete[] block_.data();
  } else {
    keep(block_);
  }
}

std::shared_ptr<std::byte[]> allocate_for_weight(int64_t bytes) {
  const auto size = static_cast<std::size_t>(bytes);
  if (size < kHugePage) return std::shared_ptr<std::byte[]>(new std::byte[size]);
  // The spare part is never touched, so it takes only addresses.
  const std::shared_ptr<std::byte[]> memory(new std::byte[size + kHugePage]);
  std::byte* const start = memory.get() + -reinterpret_cast<std::uintptr_t>(memory.get()) % kHugePage;
  ask_for_huge_pages({start, size});
  return {memory, start};
}

std::shared_ptr<std::byte[]> allocate_aligned(int64_t bytes) {
  const std::shared_ptr<std::byte[]> memory = allocate_for_weight(bytes + kWorkspaceAlignment);
  return {memory, memory.get() + -reinterpret_cast<std::uintptr_t>(memory.get()) % kWorkspaceAlignment};
}

}  // namespace tilewright
