#pragma once

#include <atomic>
#include <memory>

namespace tilewright {

/// A global that is built on first use; declare it constinit. Unlike a function's static it takes no lock, which
/// the child of a fork could inherit held, and it is never destroyed, so it can be used while the program exits.
template <class T>
class Lazy {
 public:
  /// Threads that race may each call `make`; one result is kept.
  template <class Make>
  T& get(Make make) {
    T* value = value_.load(std::memory_order_acquire);
    if (value != nullptr) return *value;
    std::unique_ptr<T> made(new T(make()));  // NOLINT(modernize-make-unique): T need not be movable.
    return value_.compare_exchange_strong(value, made.get()) ? *made.release() : *value;
  }

  /// Forgets the value without destroying it.
  void abandon() { value_ = nullptr; }

 private:
  std::atomic<T*> value_ = nullptr;
};

}  // namespace tilewright
