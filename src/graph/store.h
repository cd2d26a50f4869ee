// What plans have worked out from constants: folded tensors and packed weights. Plans for other shapes, or of other
// graphs with the same constants, find them here. The store itself keeps nothing alive.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "plan/accelerator.h"

namespace tilewright::graph {

/// All of it is safe from any thread, and in the child of a fork.
class Derived {
 public:
  /// The one that lives under that key, or else a new one. The key says how it follows from which serial numbers.
  static std::shared_ptr<Derived> find(std::string_view key);

  /// For the keys of what follows from this one.
  std::uint64_t serial() const { return serial_; }

  /// Null unless someone still holds them.
  DeviceBytes bytes() const;
  /// Returns the bytes to use, which are another thread's if that was first.
  DeviceBytes publish(DeviceBytes bytes);

  explicit Derived(std::uint64_t serial) : serial_(serial) {}

 private:
  std::uint64_t serial_;
  DeviceBytes::weak_type bytes_;
};

}  // namespace tilewright::graph
