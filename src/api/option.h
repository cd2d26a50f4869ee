// One option of an operator: a member of its options struct, with the name and the help that front doors show.
// The member's type decides how it is read from the catalog and what it adds to a plan's key, and the struct's own
// initialiser is its default.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "plan/plan_cache.h"
#include "tilewright/catalog.h"

namespace tilewright {

/// Which other spellings of a value mean the same. Calls that differ only so share a plan and an entry of the bank.
enum class Spelling : std::uint8_t {
  unique,
  per_axis,      ///< A list of equal numbers means the same as one of them.
  axis,          ///< An axis of the first input, which may count from the end.
  axis_list,     ///< Such axes, in an order that matters.
  axis_set,      ///< Such axes in any order, where none means all.
  result_dtype,  ///< The first input's type means the same as none.
};

/// What a message about an option's value must name.
struct OptionPlace {
  std::string_view op;
  std::string_view name;
  const TensorDesc& first_input;
};

/// What does not depend on the options struct.
struct OptionSpec {
  std::string_view name;
  OptionKind kind = OptionKind::integer;
  std::string_view help;  ///< The catalog appends the choices and the default, unless this mentions a default.
  bool required = false;
  std::span<const std::string_view> choices{};  ///< The words for an enumeration, in the enumerators' order.
  Spelling spelling = Spelling::unique;
  /// Refuses a value from the catalog that the options struct would read as something else.
  void (*check)(const OptionValue&, const OptionPlace&) = nullptr;
};

/// An input that may be left out. The catalog lists it among the options, and a plan takes it after the others.
struct OptionalInput {
  std::string_view name;
  std::string_view help;
};

template <class Options>
struct Option {
  constexpr Option() = default;
  constexpr explicit Option(const OptionSpec& described) : spec(described) {}
  constexpr Option(const OptionalInput& input) : spec{input.name, OptionKind::tensor, input.help} {}

  constexpr Option required() const { return with(&OptionSpec::required, true); }
  constexpr Option spelt(Spelling spelling) const { return with(&OptionSpec::spelling, spelling); }
  constexpr Option checked_by(decltype(OptionSpec::check) check) const { return with(&OptionSpec::check, check); }

  OptionSpec spec;
  bool is_member = false;  ///< Whether it puts a whole member of Options into the key.
  // Any of these may be null.
  void (*read)(Options&, const OptionValue&, const OptionSpec&, const OptionPlace&) = nullptr;
  OptionValue (*get)(const Options&, const OptionSpec&) = nullptr;
  void (*add_to_key)(const Options&, PlanKey&) = nullptr;
  /// Adds words after those of all the options. Banks hold digests of keys, so an option that a released operator
  /// gains must add its words here, and only when it is set.
  void (*end_key)(const Options&, PlanKey&) = nullptr;
  void (*normalize)(Options&, Spelling, const TensorDesc& first_input) = nullptr;

 private:
  template <class T>
  constexpr Option with(T OptionSpec::* member, T value) const {
    Option changed = *this;
    changed.spec.*member = value;
    return changed;
  }
};

namespace detail {

template <class Options, class T>
Options owner_of(T Options::*);
template <class Options, class T>
T type_of(T Options::*);

template <auto member>
using OwnerOf = decltype(owner_of(member));

/// The alternative of OptionValue that stands for a member's type.
template <class T>
struct Stored {
  using Type = std::conditional_t<std::is_enum_v<T> && !std::is_same_v<T, DType>, std::string, T>;
};
template <class T>
struct Stored<std::optional<T>> : Stored<T> {};
template <>
struct Stored<double> : Stored<Scalar> {};
template <>
struct Stored<Output> : Stored<std::vector<Output>> {};

template <class T, std::size_t index = 1>
constexpr OptionKind kind_of() {
  if constexpr (std::is_same_v<T, std::variant_alternative_t<index, OptionValue>>) {
    return static_cast<OptionKind>(index);
  } else {
    return kind_of<T, index + 1>();
  }
}

std::size_t read_choice(const OptionValue& value, const OptionSpec& spec, const OptionPlace& place);
double read_real(const OptionValue& value, const OptionPlace& place);
Output read_one_output(const OptionValue& value, const OptionPlace& place);

template <class T>
void read_member(T& member, const OptionValue& value, const OptionSpec& spec, const OptionPlace& place) {
  if constexpr (requires { member.has_value(); }) {
    read_member(member.emplace(), value, spec, place);
  } else if constexpr (std::is_same_v<T, typename Stored<T>::Type>) {
    member = std::get<T>(value);
  } else if constexpr (std::is_enum_v<T>) {
    member = static_cast<T>(read_choice(value, spec, place));
  } else if constexpr (std::is_same_v<T, double>) {
    member = read_real(value, place);
  } else {
    member = read_one_output(value, place);
  }
}

template <class T>
OptionValue value_of(const T& member, const OptionSpec& spec) {
  if constexpr (requires { member.has_value(); }) {
    return member ? value_of(*member, spec) : OptionValue{};
  } else if constexpr (std::is_same_v<typename Stored<T>::Type, std::string>) {
    if (spec.choices.empty()) return {};
    return std::string(spec.choices[static_cast<std::size_t>(member)]);
  } else {
    return typename Stored<T>::Type{member};
  }
}

// These take only values that the operator has accepted.
void normalize(std::int64_t& axis, Spelling spelling, const TensorDesc& first_input);
void normalize(Dims& list, Spelling spelling, const TensorDesc& first_input);
void normalize(std::optional<Dims>& list, Spelling spelling, const TensorDesc& first_input);
void normalize(std::optional<DType>& dtype, Spelling spelling, const TensorDesc& first_input);
void normalize(Margins& margins, Spelling spelling, const TensorDesc& first_input);
void normalize(Padding& padding, Spelling spelling, const TensorDesc& first_input);

}  // namespace detail

/// The option that a member stands for. An enumeration needs its `choices`.
template <auto member, class Options = detail::OwnerOf<member>>
constexpr Option<Options> option(std::string_view name, std::string_view help,
                                 std::span<const std::string_view> choices = {}) {
  using T = decltype(detail::type_of(member));
  Option<Options> made({name, detail::kind_of<typename detail::Stored<T>::Type>(), help, false, choices});
  made.is_member = true;
  made.read = [](Options& options, const OptionValue& value, const OptionSpec& spec, const OptionPlace& place) {
    detail::read_member(options.*member, value, spec, place);
  };
  made.get = [](const Options& options, const OptionSpec& spec) { return detail::value_of(options.*member, spec); };
  if constexpr (std::is_same_v<T, std::vector<Output>>) {
    made.add_to_key = [](const Options& options, PlanKey& key) { key.add((options.*member).size()); };
    made.end_key = [](const Options& options, PlanKey& key) {
      for (const Output& output : options.*member) key.add(output);
    };
  } else {
    made.add_to_key = [](const Options& options, PlanKey& key) { key.add(options.*member); };
  }
  if constexpr (requires(T& value, TensorDesc input) { detail::normalize(value, Spelling{}, input); }) {
    made.normalize = [](Options& options, Spelling spelling, const TensorDesc& first_input) {
      detail::normalize(options.*member, spelling, first_input);
    };
  }
  return made;
}

}  // namespace tilewright
