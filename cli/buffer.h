#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <span>

namespace tilewright::cli {

/// Memory for a tensor: aligned to a cache line, and not filled first as a vector's would be.
class Buffer {
 public:
  explicit Buffer(std::size_t size) : data_(static_cast<char*>(::operator new(size, kAlignment))), size_(size) {}

  std::span<char> bytes() const { return {data_.get(), size_}; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Release {
    void operator()(char* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<char, Release> data_;
  std::size_t size_;
};

}  // namespace tilewright::cli
