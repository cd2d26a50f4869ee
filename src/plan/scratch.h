#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "core/integers.h"

namespace tilewright {

/// The workspace of a run that was given none. Each thread keeps its last one, so that repeated calls neither
/// allocate nor fault in fresh pages.
class Scratch {
 public:
  Scratch(std::string_view op, int64_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::byte* data() const { return block_.data(); }

 private:
  std::span<std::byte> block_;
};

/// Memory for a packed weight. As much of it as fills huge pages is asked to lie in them.
std::shared_ptr<std::byte[]> allocate_for_weight(int64_t bytes);
/// The same, from an address that is aligned as a workspace is. It is never null.
std::shared_ptr<std::byte[]> allocate_aligned(int64_t bytes);

}  // namespace tilewright
