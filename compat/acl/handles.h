// What clients hold are numbers dressed as pointers. None is given out twice, so a stale one is always recognised.
#pragma once

#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "acl/errors.h"

namespace tilewright::acl {

/// The one lock of all tables. It is held only for look-ups, and never by another thread during a fork.
std::unique_lock<std::mutex> lock_tables();

void* new_handle() noexcept;

/// The one T, for use under that lock. It is never destroyed: clients release objects from static destructors too.
template <class T>
T& lasting() {
  static T* const instance = new T;
  return *instance;
}

/// The live objects of one type.
template <class Object>
class Handles {
 public:
  using Shared = std::shared_ptr<Object>;

  static void* add(Shared object) {
    void* const handle = new_handle();
    const auto lock = lock_tables();
    table().emplace(handle, std::move(object));
    return handle;
  }

  /// Refuses with `status` what is not live.
  static Shared find(const void* handle, std::string_view name, int status) {
    const auto lock = lock_tables();
    return entry(handle, name, status)->second;
  }

  static Shared remove(const void* handle, std::string_view name, int status) {
    const auto lock = lock_tables();
    return std::move(table().extract(entry(handle, name, status)).mapped());
  }

  static void replace(const void* handle, Shared object, std::string_view name, int status) {
    const auto lock = lock_tables();
    entry(handle, name, status)->second.swap(object);
  }

  static bool empty() {
    const auto lock = lock_tables();
    return table().empty();
  }

  static void clear() {
    const auto lock = lock_tables();
    table().clear();
  }

 private:
  using Table = std::unordered_map<const void*, Shared>;

  static Table& table() { return lasting<Table>(); }

  static typename Table::iterator entry(const void* handle, std::string_view name, int status) {
    const auto found = table().find(handle);
    if (found == table().end()) refuse(status, name, " is not a live ", Object::kNoun);
    return found;
  }
};

}  // namespace tilewright::acl
