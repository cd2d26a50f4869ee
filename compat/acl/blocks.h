// The blocks of aclrtMalloc, aclrtMallocHost and the simulator's GmAlloc, which are remembered so that misuse can
// be reported.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tilewright::acl {

enum class Side : std::uint8_t { device, host, simulator };

struct Block {
  std::byte* start;
  std::size_t size;
  Side side;
  bool freed = false;

  /// With what a device adds.
  std::size_t padded() const;
  const char* maker() const;
};

/// The one that holds `address`, padding included. Freed blocks are known for a while.
std::optional<Block> block_at(const void* address);

void* allocate_block(std::size_t size, Side side);
void free_block(void* address, Side side);

/// What to do about a range that passes the size asked for, but stays inside the padding that a device adds.
enum class InPadding : bool { refuse, warn };

/// The `size` bytes that start `offset` bytes after `address`.
struct Range {
  const void* address;
  std::size_t size;
  std::size_t offset = 0;
};

/// Refuses with `status` a range whose address is in a freed block, or that overruns the block of its address.
/// Memory from elsewhere is taken on trust.
void check_range(std::string_view name, Range range, int status, InPadding in_padding = InPadding::refuse);

/// While it stays the same, so do check_range's answers.
std::uint64_t blocks_version() noexcept;

}  // namespace tilewright::acl
