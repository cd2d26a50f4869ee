#include "acl/blocks.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>

#include "acl/handles.h"

namespace tilewright::acl {
namespace {

constexpr std::size_t kAlignment = 64;
// A device rounds a size up to this, and adds as much again.
constexpr std::size_t kGranule = 32;
// Beyond any memory; it keeps the sums below from wrapping.
constexpr std::size_t kLargestBlock = std::size_t{1} << 40;
// Freed blocks keep their addresses for a while, or a stale pointer would look like the next block's.
constexpr std::size_t kMostFreedBlocks = 1024;
constexpr std::size_t kMostFreedBytes = std::size_t{64} << 30;
// Larger ones give their pages back at once, so that all those together hold at most 64 MiB.
constexpr std::size_t kLargestKeptBlock = std::size_t{64} << 10;
// Large blocks get huge pages, as on a device, unless that would waste more than half.
constexpr std::size_t kHugePage = std::size_t{2} << 20;

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

/// Advice for the whole pages inside. It is only advice, so a refusal does no harm.
void advise(const Block& block, int advice) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(block.start) % page;
  if (block.size >= skipped + page) madvise(block.start + skipped, (block.size - skipped) / page * page, advice);
}

struct Blocks {
  std::map<const void*, Block> by_start;
  std::deque<const void*> freed;  ///< The oldest first.
  std::size_t freed_bytes = 0;

  void release_oldest(std::size_t most_blocks) {
    while (freed.size() > most_blocks || freed_bytes > kMostFreedBytes) {
      const Block block = by_start.extract(freed.front()).mapped();
      freed.pop_front();
      freed_bytes -= block.size;
      std::free(block.start);
    }
  }
};

std::atomic<std::uint64_t> version = 0;

std::size_t distance(const void* from, const void* to) {
  return reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
}

/// If it comes to that, memory matters more than recognising freed blocks.
void* aligned_memory(std::size_t size, std::size_t alignment) {
  void* start = nullptr;
  if (posix_memalign(&start, alignment, size) == 0) return start;
  const auto lock = lock_tables();
  lasting<Blocks>().release_oldest(0);
  return posix_memalign(&start, alignment, size) == 0 ? start : nullptr;
}

}  // namespace

std::size_t Block::padded() const { return round_up(size, kGranule) + kGranule; }

const char* Block::maker() const {
  return side == Side::device ? "aclrtMalloc" : side == Side::host ? "aclrtMallocHost" : "GmAlloc";
}

std::optional<Block> block_at(const void* address) {
  const auto lock = lock_tables();
  const auto& by_start = lasting<Blocks>().by_start;
  const auto after = by_start.upper_bound(address);
  if (after == by_start.begin()) return std::nullopt;
  const Block& block = std::prev(after)->second;
  return distance(block.start, address) < block.padded() ? std::optional(block) : std::nullopt;
}

void* allocate_block(std::size_t size, Side side) {
  if (size == 0) refuse(ACL_ERROR_INVALID_PARAM, "size is 0, but must be positive");
  Block block{nullptr, size, side};
  const bool is_huge = size >= 2 * kHugePage;
  void* const start =
      size > kLargestBlock ? nullptr : aligned_memory(block.padded(), is_huge ? kHugePage : kAlignment);
  if (start == nullptr) refuse(ACL_ERROR_RT_MEMORY_ALLOCATION, "there is no memory for ", size, " bytes");
  std::unique_ptr<void, decltype(&std::free)> owner(start, &std::free);
  block.start = static_cast<std::byte*>(start);
  if (is_huge) advise(block, MADV_HUGEPAGE);
  // A tensor may reach into the padding, and should then give the same result in every run.
  std::memset(block.start + size, 0, block.padded() - size);

  const auto lock = lock_tables();
  lasting<Blocks>().by_start.insert_or_assign(start, block);
  ++version;
  return owner.release();
}

void free_block(void* address, Side side) {
  const auto lock = lock_tables();
  Blocks& blocks = lasting<Blocks>();
  const auto found = blocks.by_start.find(address);
  if (found == blocks.by_start.end())
    refuse(ACL_ERROR_RT_PARAM_INVALID, address, " is not the start of a live block");
  Block& block = found->second;
  if (block.freed) refuse(ACL_ERROR_RT_PARAM_INVALID, "the block at ", address, " has been freed already");
  if (block.side != side)
    refuse(ACL_ERROR_RT_PARAM_INVALID, "the block at ", address, " came from ", block.maker());
  blocks.freed.push_back(address);
  blocks.freed_bytes += block.size;
  block.freed = true;
  if (block.size > kLargestKeptBlock) advise(block, MADV_DONTNEED);
  blocks.release_oldest(kMostFreedBlocks);
  ++version;
}

void check_range(std::string_view name, Range range, int status, InPadding in_padding) {
  const std::optional<Block> block = range.size == 0 ? std::nullopt : block_at(range.address);
  if (!block) return;
  if (block->freed) refuse(status, name, " is in a block of ", block->maker(), " that has been freed");
  const std::size_t first = distance(block->start, range.address) + range.offset;
  const auto fits = [&](std::size_t room) { return first <= room && range.size <= room - first; };
  if (fits(block->size)) return;
  const std::string overrun = text(name, " takes ", range.size, " bytes from byte ", first, " of a block of ",
                                   block->maker(), ", which it overruns: the block has ", block->size);
  if (in_padding == InPadding::refuse || !fits(block->padded())) refuse(status, overrun);
  warn(overrun + ". Only the block's padding saves it.");
}

std::uint64_t blocks_version() noexcept { return version; }

}  // namespace tilewright::acl
