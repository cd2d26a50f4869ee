// A call of any operator, as the planner sees it. op_def.h makes one from an operator's definition.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "plan/plan_cache.h"
#include "plan/signature.h"
#include "tilewright/catalog.h"

namespace tilewright {

class AnyProblem;

/// Refers to an argument, which may be an optional that is empty.
template <class T>
class Given {
 public:
  Given() = default;
  Given(const T& value) : value_(&value) {}
  Given(const std::optional<T>& value) : value_(value ? &*value : nullptr) {}

  explicit operator bool() const { return value_ != nullptr; }
  const T& operator*() const { return *value_; }

 private:
  const T* value_ = nullptr;
};

/// The most inputs that an operator can name, with the optional ones.
inline constexpr std::size_t kMostNamedInputs = 8;

struct Inputs {
  std::span<const Given<TensorDesc>> named;  ///< The required inputs, and then all the optional ones.
  std::span<const TensorDesc> variadic{};    ///< An operator has either these or those.

  const TensorDesc& first() const { return named.empty() ? variadic.front() : *named.front(); }
};

struct Described {
  Signature signature;
  std::shared_ptr<AnyProblem> problem;
};

class Call {
 public:
  /// Tells the operator from all others in this process.
  virtual const void* identity() const = 0;
  virtual void add_arguments(PlanKey& key) const = 0;
  /// Checks the arguments, infers the results and simplifies.
  virtual Described describe(std::span<const Dims> output_strides) const = 0;
  /// Passes on the same call in its normal spelling. Only for a call that describe() has accepted.
  virtual void normalized(const std::function<void(const Call&)>& use) const = 0;

 protected:
  ~Call() = default;
};

/// From the cache, if it is there.
Plan make_plan(const Call& call, const PlanOptions& how);

/// What an entry of the catalog does with arguments whose number and kinds it has checked.
struct detail::Definition {
  Plan (*plan)(std::span<const TensorDesc>, std::span<const OptionValue>, const PlanOptions&);
  Described (*describe)(std::span<const TensorDesc>, std::span<const OptionValue>, std::span<const Dims>);
};

}  // namespace tilewright
