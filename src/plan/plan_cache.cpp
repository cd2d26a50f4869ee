#include "plan/plan_cache.h"

#include <pthread.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

#include "plan/plan_state.h"

namespace tilewright {
namespace {

struct Entry {
  std::string key;
  std::shared_ptr<const detail::PlanState> plan;

  int64_t table_bytes() const { return plan->kernel ? plan->kernel->table_bytes() : 0; }
};

struct Cache {
  int64_t table_bytes = 0;
  std::list<Entry> by_recency;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key;
};

constinit std::mutex cache_mutex;

// Never destroyed: another thread may still be planning while the program exits.
constinit Cache* cache = nullptr;

// Holding the lock across a fork gives the child a cache that no thread was halfway through changing.
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { cache_mutex.lock(); }, [] { cache_mutex.unlock(); }, [] { cache_mutex.unlock(); });

}  // namespace

TensorDesc with_plain_unit_strides(TensorDesc desc) {
  std::uint64_t dense = 1;  // Nothing has checked the description yet.
  for (std::size_t axis = std::min(desc.shape.size(), desc.strides.size()); axis-- > 0;) {
    if (desc.shape[axis] == 1) desc.strides[axis] = static_cast<int64_t>(dense);
    dense *= static_cast<std::uint64_t>(desc.shape[axis]);
  }
  return desc;
}

void PlanKey::add(const Dims& dims) {
  add(dims.size());
  for (const int64_t value : dims) add(value);
}

void PlanKey::add(std::string_view text) {
  add(text.size());
  for (const char letter : text) add(letter);
}

void PlanKey::add(const TensorDesc& desc) {
  add(desc.dtype);
  add(desc.opaque_bytes);
  add(desc.shape);
  use_ == For::bank ? add(with_plain_unit_strides(desc).strides) : add(desc.strides);
}

void PlanKey::add(const Target& target) {
  // Binding every member makes a new one a compile error here, not a stale plan.
  const auto& [name, isa, cores, l1_bytes, l2_bytes, l3_bytes, extensions, ascend, cuda] = target;
  const auto& [avx_vnni, avx512_vnni, avx512_bf16, neon_dot] = extensions;
  add_all(avx_vnni, avx512_vnni, avx512_bf16, neon_dot);
  add(name);
  add(isa);
  for (const int64_t value : {int64_t{cores}, l1_bytes, l2_bytes, l3_bytes}) add(value);
  add_all(ascend.has_value(), cuda.has_value());
  if (cuda) {
    const auto& [index, capability, l2] = *cuda;
    add_all(index, capability, l2);
  }
  if (!ascend) return;
  const auto& [arch, cube_cores, ub, l1, l0_operand, l0c, bias] = *ascend;
  add_all(arch, cube_cores, ub, l1, l0_operand, l0c, bias);
}

void PlanKey::add(const Output& output) {
  const auto& [dtype, scale, zero_point, relu] = output;
  add_all(dtype, relu, scale.size(), zero_point.size());
  for (const double entry : scale) add(entry);
  for (const std::int32_t entry : zero_point) add(entry);
}

void PlanKey::add(const PlanOptions& options) {
  const auto& [backend, target, strategy, output_strides, start_threads, expects_constant_weight,
               most_packed_bytes] = options;
  add_all(start_threads, expects_constant_weight, most_packed_bytes);
  add(backend);
  add(target);
  add(strategy);
  add(output_strides.size());
  for (const Dims& strides : output_strides) add(strides);
}

void PlanKey::add(const Margins& margins) {
  add(margins.size());
  for (const auto [before, after] : margins) add_all(before, after);
}

void PlanKey::add(const std::vector<double>& reals) {
  add(reals.size());
  for (const double real : reals) add(real);
}

void PlanKey::add(const Expr& expr) {
  add(expr.instructions().size());
  for (const auto& [op, dtype, arguments, operand, constant] : expr.instructions()) {
    const auto nearest = static_cast<double>(constant);
    add_all(op, dtype, operand << 24 | arguments[0] << 16 | arguments[1] << 8 | arguments[2], nearest);
    if (op == Expr::Op::constant && dtype != DType::opaque) add(static_cast<double>(constant - nearest));
  }
}

void PlanKey::add(const Padding& padding) { add_all(padding.is_same(), padding.margins()); }

void PlanKey::add(const Scalar& scalar) {
  // By its bits, so that -0 is not 0.
  const auto bytes_of = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Scalar::Bytes>) {
      return std::span(value);
    } else {
      return std::span<const std::byte>(std::as_bytes(std::span(&value, 1)));
    }
  };
  const std::span<const std::byte> bytes = std::visit(bytes_of, scalar.value());
  add_all(scalar.value().index(), std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
}

std::shared_ptr<const detail::PlanState> find_cached_plan(const PlanKey& key) {
  const std::scoped_lock lock(cache_mutex);
  if (cache == nullptr) return nullptr;
  const auto found = cache->by_key.find(key.bytes());
  if (found == cache->by_key.end()) return nullptr;
  cache->by_recency.splice(cache->by_recency.begin(), cache->by_recency, found->second);
  return found->second->plan;
}

void cache_plan(const PlanKey& key, std::shared_ptr<const detail::PlanState> plan) {
  // Entries are made and destroyed in this list, outside the lock.
  std::list<Entry> staged;
  staged.push_back({std::string(key.bytes()), std::move(plan)});

  const std::scoped_lock lock(cache_mutex);
  if (cache == nullptr) cache = new Cache;
  if (!cache->by_key.emplace(staged.front().key, staged.begin()).second) return;
  cache->by_recency.splice(cache->by_recency.begin(), staged);
  cache->table_bytes += cache->by_recency.front().table_bytes();
  while (cache->by_recency.size() > (cache->table_bytes > kPlanCacheTableBytes ? 2 : kPlanCacheCapacity)) {
    cache->table_bytes -= cache->by_recency.back().table_bytes();
    cache->by_key.erase(cache->by_recency.back().key);
    staged.splice(staged.begin(), cache->by_recency, std::prev(cache->by_recency.end()));
  }
}

}  // namespace tilewright
