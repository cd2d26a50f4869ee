// An operator is defined once, by an OpDef. Its C++ functions, the key of its plans and its entry in the catalog
// all follow from that; and the command line, a graph's node and the Python binding follow from the catalog.
#pragma once

#include <array>
#include <initializer_list>
#include <tuple>
#include <utility>

#include "api/any_problem.h"
#include "api/call.h"
#include "api/common_options.h"
#include "api/make_plan.h"
#include "ops/arguments.h"

namespace tilewright {

using Descs = std::span<const TensorDesc>;
using OptionalDesc = std::optional<TensorDesc>;
using OptionalView = std::optional<TensorView>;

/// A list that a constant can hold. GCC 12 does not take a std::initializer_list of Options there.
template <class T, std::size_t capacity>
class FixedList {
 public:
  constexpr FixedList() = default;
  constexpr FixedList(std::initializer_list<T> items) {
    for (const T& item : items) items_.at(size_++) = item;
  }

  constexpr const T* begin() const { return items_.data(); }
  constexpr const T* end() const { return begin() + size_; }
  constexpr std::size_t size() const { return size_; }

 private:
  std::array<T, capacity> items_{};
  std::size_t size_ = 0;
};

template <class O>
struct OpDef {
  using Options = O;

  std::string_view name;
  std::string_view summary;
  Described (*describe)(ops::OutputStrides, const Inputs&, const Options&);  ///< See described_by.
  FixedList<std::string_view, kMostNamedInputs> inputs{};                    ///< The required ones.
  /// The one input stands for a list of one or more.
  bool variadic = false;
  /// A plan can hold the second input, packed. The Signature must allow that too.
  bool packs_weight = false;
  FixedList<std::string_view, 4> outputs{};  ///< All that it can have.
  /// One for each member of Options, in the members' order. Optional inputs stand where Python's signature has
  /// them.
  FixedList<Option<Options>, 16> options{};
  /// Words that released banks have before and after this operator's arguments. A new operator has none.
  FixedList<int64_t, 1> key_prefix{};
  FixedList<int64_t, 1> key_suffix{};
};

namespace detail {

template <class Parameter>
decltype(auto) argument_for(const Inputs& inputs, std::size_t index) {
  using T = std::remove_cvref_t<Parameter>;
  if constexpr (std::is_same_v<T, Descs>) {
    return Descs(inputs.variadic);
  } else if constexpr (std::is_same_v<T, OptionalDesc>) {
    return inputs.named[index] ? OptionalDesc(*inputs.named[index]) : OptionalDesc();
  } else {
    return *inputs.named[index];
  }
}

template <auto function, class Function = decltype(function)>
struct Describer;

template <auto function, class Problem, class... Parameters>
struct Describer<function, Operation<Problem> (*)(ops::OutputStrides, Parameters...)> {
  template <std::size_t index>
  using Parameter = std::tuple_element_t<index, std::tuple<Parameters...>>;
  static constexpr std::size_t kInputs = sizeof...(Parameters) - 1;
  using Options = std::remove_cvref_t<Parameter<kInputs>>;

  static Described describe(ops::OutputStrides strides, const Inputs& inputs, const Options& options) {
    Operation<Problem> operation = [&]<std::size_t... index>(std::index_sequence<index...>) {
      return function(strides, argument_for<Parameter<index>>(inputs, index)..., options);
    }(std::make_index_sequence<kInputs>());
    return {std::move(operation.signature), std::make_shared<ProblemOf<Problem>>(std::move(operation.problem))};
  }
};

/// Stands for any one member in an aggregate's initialiser.
struct AnyMember {
  template <class T>
  operator T&() const&&;
};

template <class Aggregate, class... Members>
constexpr std::size_t count_members() {
  if constexpr (requires { Aggregate{Members{}..., AnyMember{}}; }) {
    return count_members<Aggregate, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

template <const auto& def>
using OptionsOf = typename std::remove_cvref_t<decltype(def)>::Options;

template <const auto& def>
class CallOf final : public Call {
 public:
  using Options = OptionsOf<def>;

  // A member that the key left out would give a stale plan.
  static_assert(std::ranges::count(def.options, true, &Option<Options>::is_member) == count_members<Options>(),
                "the OpDef must list every member of the options struct");

  CallOf(const Inputs& inputs, const Options& options) : inputs_(inputs), options_(options) {}

  const void* identity() const override { return &def; }

  void add_arguments(PlanKey& key) const override {
    for (const int64_t word : def.key_prefix) key.add(word);
    add_inputs(key, inputs_, def.inputs.size());
    for (const Option<Options>& option : def.options) {
      if (option.add_to_key != nullptr) option.add_to_key(options_, key);
    }
    for (const Option<Options>& option : def.options) {
      if (option.end_key != nullptr) option.end_key(options_, key);
    }
    for (const int64_t word : def.key_suffix) key.add(word);
  }

  Described describe(ops::OutputStrides strides) const override { return def.describe(strides, inputs_, options_); }

  void normalized(const std::function<void(const Call&)>& use) const override {
    Options normal = options_;
    for (const Option<Options>& option : def.options) {
      if (option.normalize != nullptr) option.normalize(normal, option.spec.spelling, inputs_.first());
    }
    use(CallOf(inputs_, normal));
  }

 private:
  const Inputs& inputs_;
  const Options& options_;
};

/// Calls use(call) for arguments as the catalog takes them.
template <const auto& def, class Use>
auto with_call(Descs descs, std::span<const OptionValue> values, Use use) {
  std::array<Given<TensorDesc>, kMostNamedInputs> named;
  std::size_t count = 0;
  for (; !def.variadic && count < descs.size(); ++count) named[count] = descs[count];
  OptionsOf<def> options;
  for (std::size_t i = 0; i < def.options.size(); ++i) {
    const auto& option = def.options.begin()[i];
    const bool is_input = option.spec.kind == OptionKind::tensor;
    count += is_input ? 1 : 0;
    if (i >= values.size() || std::holds_alternative<std::monostate>(values[i])) continue;
    const OptionPlace place{def.name, option.spec.name, descs.front()};
    if (option.spec.check != nullptr) option.spec.check(values[i], place);
    if (is_input) {
      named[count - 1] = std::get<TensorDesc>(values[i]);
    } else {
      option.read(options, values[i], option.spec, place);
    }
  }
  const Inputs inputs{std::span(named).first(count), def.variadic ? descs : Descs()};
  return use(CallOf<def>(inputs, options));
}

OptionInfo option_info(const OptionSpec& spec, OptionValue default_value);

}  // namespace detail

/// The `describe` of an OpDef, from a function of src/ops. That takes the OutputStrides; then each input as a
/// TensorDesc, an optional one, or a span of them; and last the options struct.
template <auto function>
inline constexpr auto described_by = &detail::Describer<function>::describe;

/// The body of plan_NAME. `inputs` are the required inputs, and then all the optional ones.
template <const auto& def>
Plan plan_op(std::initializer_list<Given<TensorDesc>> inputs, const detail::OptionsOf<def>& options,
             const PlanOptions& how) {
  return make_plan(detail::CallOf<def>({{inputs.begin(), inputs.size()}}, options), how);
}

template <const auto& def>
Plan plan_variadic_op(Descs inputs, const detail::OptionsOf<def>& options, const PlanOptions& how) {
  if (inputs.empty()) fail(def.name, *def.inputs.begin(), " is empty, but must have a tensor");
  return make_plan(detail::CallOf<def>({{}, inputs}, options), how);
}

/// The body of the one-shot NAME. `further` are the inputs that an option describes.
template <const auto& def>
void run_op(std::initializer_list<Given<TensorView>> inputs, std::initializer_list<TensorView> outputs,
            const detail::OptionsOf<def>& options, const RunContext& context,
            std::span<const TensorView> further = {}) {
  std::array<Given<TensorDesc>, kMostNamedInputs> descs;
  std::size_t count = 0;
  for (const Given<TensorView>& input : inputs)
    descs[count++] = input ? Given((*input).desc()) : Given<TensorDesc>();
  run_once(detail::CallOf<def>({std::span(descs).first(count)}, options), inputs, further, outputs, context);
}

template <const auto& def>
void run_variadic_op(std::span<const TensorView> inputs, const TensorView& output,
                     const detail::OptionsOf<def>& options, const RunContext& context) try {
  std::vector<TensorDesc> descs;
  descs.reserve(inputs.size());
  for (const TensorView& input : inputs) descs.push_back(input.desc());
  plan_variadic_op<def>(descs, options, one_shot({&output, 1}, context)).run(inputs, {&output, 1}, context);
} catch (const std::bad_alloc&) {
  throw_out_of_memory();
}

template <const auto& def>
Operator catalog_entry() {
  using Values = std::span<const OptionValue>;
  static constexpr detail::Definition kDefinition{
      [](Descs descs, Values values, const PlanOptions& how) {
        return detail::with_call<def>(descs, values, [&](const Call& call) { return make_plan(call, how); });
      },
      [](Descs descs, Values values, ops::OutputStrides strides) {
        return detail::with_call<def>(descs, values, [&](const Call& call) { return call.describe(strides); });
      }};
  Operator entry{def.name,
                 def.summary,
                 {def.inputs.begin(), def.inputs.end()},
                 {def.outputs.begin(), def.outputs.end()},
                 {},
                 def.variadic,
                 def.packs_weight,
                 &kDefinition};
  const detail::OptionsOf<def> defaults;
  for (const auto& option : def.options) {
    const bool has_default = option.get != nullptr && !option.spec.required;
    entry.options.push_back(
        detail::option_info(option.spec, has_default ? option.get(defaults, option.spec) : OptionValue{}));
  }
  return entry;
}

/// Each file FAMILY.cpp of src/api/operators ends in `families::FAMILY()`, which returns this. CMake lists the
/// files.
template <const auto&... defs>
std::vector<Operator> catalog_entries() {
  return {catalog_entry<defs>()...};
}

}  // namespace tilewright
