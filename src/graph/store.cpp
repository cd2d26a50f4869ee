#include "graph/store.h"

#include <pthread.h>

#include <mutex>
#include <string>
#include <unordered_map>

#include "graph/state.h"

namespace tilewright::graph {
namespace {

struct Store {
  std::unordered_map<std::string, std::weak_ptr<Derived>> entries;
  std::size_t size_after_sweep = 0;
};

constinit std::mutex store_mutex;

// Never destroyed: another thread may still be planning while the program exits.
constinit Store* store = nullptr;

// Holding the lock across a fork gives the child a store that no thread was halfway through changing.
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { store_mutex.lock(); }, [] { store_mutex.unlock(); }, [] { store_mutex.unlock(); });

}  // namespace

std::shared_ptr<Derived> Derived::find(std::string_view key) {
  std::string owned(key);
  const std::scoped_lock lock(store_mutex);
  if (store == nullptr) store = new Store;
  // Dead entries go whenever the table has doubled, which costs a constant time for each.
  if (store->entries.size() > 2 * store->size_after_sweep) {
    std::erase_if(store->entries, [](const auto& entry) { return entry.second.expired(); });
    store->size_after_sweep = store->entries.size();
  }
  std::weak_ptr<Derived>& entry = store->entries[std::move(owned)];
  std::shared_ptr<Derived> derived = entry.lock();
  if (!derived) entry = derived = std::make_shared<Derived>(next_serial());
  return derived;
}

DeviceBytes Derived::bytes() const {
  const std::scoped_lock lock(store_mutex);
  return bytes_.lock();
}

DeviceBytes Derived::publish(DeviceBytes bytes) {
  const std::scoped_lock lock(store_mutex);
  if (DeviceBytes first = bytes_.lock()) return first;
  bytes_ = bytes;
  return bytes;
}

}  // namespace tilewright::graph
