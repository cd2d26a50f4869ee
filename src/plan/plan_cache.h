// The latest plans, so that a one-shot call plans only once.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/integers.h"
#include "tilewright/activation.h"
#include "tilewright/plan.h"
#include "tilewright/quantize.h"
#include "tilewright/scalar.h"
#include "tilewright/window.h"

namespace tilewright {

/// Everything that a plan depends on, as words. Lists carry their length, so that no two calls share a key.
class PlanKey {
 public:
  /// The bank's keys leave out what makes no difference to speed: the strides of axes of length 1.
  enum class For : bool { cache, bank };

  explicit PlanKey(For use = For::cache) : use_(use) { words_.reserve(kUsualWords); }

  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void add(T value) {
    words_.push_back(static_cast<int64_t>(value));
  }

  template <class T>
  void add(const std::optional<T>& value) {
    add(value.has_value());
    if (value) add(*value);
  }

  void add(double value) { add(std::bit_cast<int64_t>(value)); }
  void add(const Dims& dims);
  void add(std::string_view text);
  void add(const TensorDesc& desc);
  void add(const Target& target);
  void add(const PlanOptions& options);
  void add(const Margins& margins);
  void add(const Padding& padding);
  void add(const std::vector<double>& reals);
  void add(const Expr& expr);
  void add(const Scalar& scalar);
  void add(const Output& output);
  void add(const Activation& activation) { add_all(activation.kind, activation.slope); }

  void add_all(const auto&... values) { (add(values), ...); }

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(int64_t)};
  }

 private:
  static constexpr std::size_t kUsualWords = 64;
  For use_;
  std::vector<int64_t> words_;
};

/// Axes of length 1 get the strides that they have in a dense row-major tensor.
TensorDesc with_plain_unit_strides(TensorDesc desc);

/// Most plans hold tables of up to some tens of KiB, so this bounds the cache to a few MiB, and still covers the
/// distinct calls of a large model.
inline constexpr std::size_t kPlanCacheCapacity = 512;
/// Bounds the few large tables. The latest two plans, such as a transform and its inverse, are kept whatever their
/// size.
inline constexpr int64_t kPlanCacheTableBytes = int64_t{256} << 20;

// Both are safe from any thread, and in the child of a fork.
std::shared_ptr<const detail::PlanState> find_cached_plan(const PlanKey& key);
void cache_plan(const PlanKey& key, std::shared_ptr<const detail::PlanState> plan);

}  // namespace tilewright
