#include "acl/handles.h"

#include <pthread.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace tilewright::acl {
namespace {

constinit std::mutex tables;

[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { tables.lock(); }, [] { tables.unlock(); }, [] { tables.unlock(); });

}  // namespace

std::unique_lock<std::mutex> lock_tables() { return std::unique_lock(tables); }

void* new_handle() noexcept {
  // No address is this high, so a real pointer is never taken for a handle.
  static constinit std::atomic<std::uintptr_t> next = std::uintptr_t{0xAC} << 52;
  return reinterpret_cast<void*>(next.fetch_add(alignof(std::max_align_t), std::memory_order_relaxed));
}

}  // namespace tilewright::acl
