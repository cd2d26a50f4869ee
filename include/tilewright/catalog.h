// The table of operators, for programs that learn an operator's name and options only at run time: the command
// line and the Python binding. Later operators will add kinds of option:
// a program that walks the table must pass over what it does not know.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tilewright/epilogue.h"
#include "tilewright/plan.h"
#include "tilewright/quantize.h"
#include "tilewright/scalar.h"
#include "tilewright/window.h"

namespace tilewright {

/// Which alternative of OptionValue an option takes. Both grow at the end.
enum class OptionKind : std::uint8_t {
  integer = 1,
  integers,
  word,
  dtype,
  flag,
  scalar,
  margins,
  padding,
  tensor,
  outputs,
  reals,
  expr,
  epilogue
};

/// std::monostate leaves an option out. An optional input is an option whose value is its description: the plan
/// then takes it after the required inputs, in the order of the options.
using OptionValue = std::variant<std::monostate, std::int64_t, Dims, std::string, DType, bool, Scalar, Margins,
                                 Padding, TensorDesc, std::vector<Output>, std::vector<double>, Expr, Epilogue>;

/// As text for people. It is empty for an option that is left out.
std::string option_text(const OptionValue& value);

/// "x0", "x1" and so on: for a variadic operator's inputs, and from 1 for an epilogue's further operands.
std::string_view listed_input_name(std::size_t index);

/// The descriptions of the inputs that a value adds to a plan.
std::span<const TensorDesc> inputs_in(const OptionValue& value);
std::span<TensorDesc> inputs_in(OptionValue& value);

/// Takes all of a plan's inputs, in its order. Puts the optional ones into `values`, in place of the descriptions
/// there, and returns the required ones.
std::span<const TensorDesc> bind_inputs(std::span<const TensorDesc> all, std::span<OptionValue> values);

struct OptionInfo {
  std::string_view name;
  OptionKind kind = OptionKind::integer;
  std::string help{};  ///< One line, which gives the default.
  bool required = false;
  OptionValue default_value{};                  ///< Left out if there is none, or it follows from other arguments.
  std::span<const std::string_view> choices{};  ///< Of a word, if there is a fixed list.
};

namespace detail {
struct Definition;
}

struct Operator {
  std::string_view name;
  std::string_view summary;
  std::vector<std::string_view> inputs;   ///< The required ones.
  std::vector<std::string_view> outputs;  ///< All that it can have: a plan has the first, or the first few.
  std::vector<OptionInfo> options;        ///< In the order of the Python signature.
  bool variadic = false;                  ///< Whether its one input stands for a list of one or more.
  bool packs_weight = false;              ///< Whether Plan::with_constant_weight can hold its second input.
  const detail::Definition* definition = nullptr;

  /// Of a required input. Those of a variadic operator are x0, x1 and so on.
  std::string_view input_name(std::size_t index) const;

  /// Takes one description per input and one value per option, in the table's order. Trailing options may be
  /// left out.
  Plan plan(std::span<const TensorDesc> descs, std::span<const OptionValue> values,
            const PlanOptions& how = {}) const;
  /// Checks the same arguments and describes the results, without planning.
  std::vector<TensorDesc> infer(std::span<const TensorDesc> descs, std::span<const OptionValue> values,
                                std::span<const Dims> output_strides = {}) const;
};

std::span<const Operator> operators();
const Operator& find_operator(std::string_view name);

}  // namespace tilewright
