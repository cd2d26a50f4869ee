#include "support/guarded.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <new>
#include <string_view>

namespace tilewright::testing {
namespace {

constexpr std::align_val_t kLine{64};

}  // namespace

GuardedBytes::GuardedBytes(std::size_t size) {
  const char* const side = std::getenv("TILEWRIGHT_TEST_GUARD");
  if (side == nullptr) {
    bytes_ = {static_cast<std::byte*>(operator new(size, kLine)), size};
    return;
  }
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t usable = (size + page - 1) / page * page;
  void* const start = mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  mapping_ = {static_cast<std::byte*>(start), usable + 2 * page};
  // qemu refuses to protect no bytes.
  if (usable > 0 && mprotect(mapping_.data() + page, usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  bytes_ = mapping_.subspan(std::string_view(side) == "before" ? page : page + usable - size, size);
}

GuardedBytes::~GuardedBytes() {
  if (mapping_.empty()) {
    operator delete(bytes_.data(), kLine);
  } else {
    munmap(mapping_.data(), mapping_.size());
  }
}

}  // namespace tilewright::testing
