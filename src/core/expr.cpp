#include "tilewright/expr.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "core/dtype_kinds.h"
#include "core/fail.h"

namespace tilewright {
namespace {

using Op = Expr::Op;
using Instruction = Expr::Instruction;

constexpr std::string_view kWho = "expression";

/// In the order of Expr::Op.
constexpr auto kOpNames = std::to_array<std::string_view>(
    {"operand",    "constant",    "cast",  "neg",  "abs",   "sign",      "floor",       "ceil",        "trunc",
     "round",      "sqrt",        "rsqrt", "exp",  "expm1", "log",       "log1p",       "erf",         "tanh",
     "sigmoid",    "sin",         "cos",   "relu", "gelu",  "gelu_tanh", "hardswish",   "hardsigmoid", "mish",
     "softplus",   "logical_not", "add",   "sub",  "mul",   "div",       "minimum",     "maximum",     "pow",
     "lt",         "le",          "gt",    "ge",   "eq",    "ne",        "logical_and", "logical_or",  "silu",
     "leaky_relu", "elu",         "where", "clamp"});
static_assert(kOpNames.size() == static_cast<std::size_t>(Op::clamp) + 1);

constexpr std::size_t arity(Op op) { return op < Op::cast ? 0 : op < Op::add ? 1 : op < Op::where ? 2 : 3; }

/// A function of one argument that stands for other instructions, or for an Op with a default second argument.
struct Shorthand {
  std::string_view name;
  Expr (*expand)(const Expr&);
};

constexpr auto kShorthands = std::to_array<Shorthand>({
    {"square", [](const Expr& x) { return x.square(); }},
    {"reciprocal", [](const Expr& x) { return x.reciprocal(); }},
    {"isnan", [](const Expr& x) { return x.isnan(); }},
    {"relu6", [](const Expr& x) { return x.relu6(); }},
    {"silu", [](const Expr& x) { return x.silu(); }},
    {"leaky_relu", [](const Expr& x) { return x.leaky_relu(); }},
    {"elu", [](const Expr& x) { return x.elu(); }},
});

constexpr auto kFirstNamedOp = static_cast<std::size_t>(Op::neg);
constexpr std::size_t kOpsWithDefaults = 3;

/// The Ops in their order, and then the shorthands that have names of their own.
constexpr auto kFunctions = [] {
  std::array<Expr::Function, kOpNames.size() - kFirstNamedOp + kShorthands.size() - kOpsWithDefaults> all{};
  std::size_t count = 0;
  for (std::size_t op = kFirstNamedOp; op < kOpNames.size(); ++op)
    all[count++] = {kOpNames[op], arity(static_cast<Op>(op)), arity(static_cast<Op>(op))};
  for (const Shorthand& shorthand : kShorthands) {
    const auto known = std::ranges::find(all, shorthand.name, &Expr::Function::name);
    known != all.end() ? void(known->least_arguments = 1) : void(all[count++] = {shorthand.name, 1, 1});
  }
  return all;
}();

std::optional<DType> dtype_named(std::string_view name) {
  for (const DType dtype : numeric_dtypes()) {
    if (name_of(dtype) == name) return dtype;
  }
  return std::nullopt;
}

void check_count(const Expr::Function& function, std::size_t given) {
  const auto& [name, least, most] = function;
  if (given >= least && given <= most) return;
  fail(kWho, name, " got ", given, given == 1 ? " argument" : " arguments", ", but takes ", least,
       least < most ? concat(" or ", most) : "");
}

/// The instruction's place in the list, to which it is added unless it is there.
std::uint8_t intern(std::vector<Instruction>& list, const Instruction& instruction) {
  const auto place = static_cast<std::size_t>(std::ranges::find(list, instruction) - list.begin());
  if (place == Expr::kMaxInstructions)
    fail(kWho, "it has too many distinct steps, operands and constants: the most is ", Expr::kMaxInstructions);
  if (place == list.size()) list.push_back(instruction);
  return static_cast<std::uint8_t>(place);
}

/// Arithmetic on integer constants is done at once, as Python would do it, so that `10 ** 30` does not wrap.
std::optional<Expr> folded(Op op, std::span<const Expr> arguments) {
  std::array<long double, 3> values{};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Instruction& argument = arguments[i].instructions().back();
    if (argument.op != Op::constant) return std::nullopt;
    if (argument.dtype == DType::opaque)
      return op == Op::neg ? std::optional(Expr::constant(static_cast<double>(-argument.constant))) : std::nullopt;
    values[i] = argument.constant;
  }
  const auto [a, b, unused] = values;
  switch (op) {
    case Op::neg: return Expr::integer(-a);
    case Op::add: return Expr::integer(a + b);
    case Op::sub: return Expr::integer(a - b);
    case Op::mul: return Expr::integer(a * b);
    case Op::pow: {
      if (b < 0) return Expr::constant(static_cast<double>(std::pow(a, b)));
      if (b > 64) return Expr::integer(std::pow(a, b));
      // The C library does not promise an exact power.
      long double power = 1;
      for (auto left = static_cast<int>(b); left > 0; --left) power *= a;
      return Expr::integer(power);
    }
    default: return std::nullopt;
  }
}

}  // namespace

std::string_view name_of(Op op) { return op <= Op::clamp ? kOpNames[static_cast<std::size_t>(op)] : "unknown"; }
std::size_t arity_of(Op op) { return arity(op); }

bool operator==(const Instruction& a, const Instruction& b) noexcept {
  return a.op == b.op && a.dtype == b.dtype && a.arguments == b.arguments && a.operand == b.operand &&
         std::signbit(a.constant) == std::signbit(b.constant) &&
         (a.constant == b.constant || (std::isnan(a.constant) && std::isnan(b.constant)));
}

bool operator==(const Expr& a, const Expr& b) noexcept {
  return std::ranges::equal(a.instructions(), b.instructions());
}

Expr Expr::ending_in(Instruction last, std::span<const Expr> arguments) {
  if (const std::optional<Expr> value = folded(last.op, arguments)) return *value;
  std::vector<Instruction> list;
  for (std::size_t argument = 0; argument < arguments.size(); ++argument) {
    std::vector<std::uint8_t> places;
    for (Instruction instruction : arguments[argument].instructions()) {
      for (std::uint8_t& place : std::span(instruction.arguments).first(arity(instruction.op)))
        place = places[place];
      places.push_back(intern(list, instruction));
    }
    last.arguments[argument] = places.back();
  }
  intern(list, last);
  Expr expr;
  expr.instructions_ = std::make_shared<const std::vector<Instruction>>(std::move(list));
  return expr;
}

Expr Expr::apply(Op op, std::initializer_list<Expr> arguments) { return ending_in({.op = op}, arguments); }

Expr Expr::operand(std::size_t index) {
  if (index >= kMaxOperands) fail(kWho, "operand is ", index, ", but must be 0 to ", kMaxOperands - 1);
  return index == 0 ? Expr() : ending_in({.operand = static_cast<std::uint8_t>(index)}, {});
}

Expr Expr::constant(double value) {
  // The text has only one NaN.
  if (std::isnan(value)) value = std::numeric_limits<double>::quiet_NaN();
  return ending_in({.op = Op::constant, .constant = value}, {});
}

Expr Expr::integer(long double value) {
  if (value != std::trunc(value) || value < -0x1p63L || value >= 0x1p64L)
    return constant(static_cast<double>(value));
  // An integer has no negative zero.
  return ending_in(
      {.op = Op::constant, .dtype = value < 0x1p63L ? DType::i64 : DType::u64, .constant = value == 0 ? 0 : value},
      {});
}

Expr Expr::cast(DType dtype) const {
  if (!is_real(dtype)) fail(kWho, "a cast's dtype is ", dtype, ", but must be bool, an integer or a float");
  return ending_in({.op = Op::cast, .dtype = dtype}, {this, 1});
}

std::span<const Expr::Function> Expr::functions() { return kFunctions; }

Expr Expr::call(std::string_view name, std::span<const Expr> arguments) {
  if (const std::optional<DType> dtype = dtype_named(name)) {
    check_count({name, 1, 1}, arguments.size());
    return arguments[0].cast(*dtype);
  }
  const auto function = std::ranges::find(kFunctions, name, &Function::name);
  if (function == kFunctions.end()) {
    fail(kWho, "function is '", name, "', but must be a dtype or one of ",
         join(kFunctions, [](const Function& known) { return known.name; }));
  }
  check_count(*function, arguments.size());
  const auto shorthand = std::ranges::find(kShorthands, name, &Shorthand::name);
  if (shorthand != kShorthands.end() && arguments.size() == 1) return shorthand->expand(arguments[0]);
  return ending_in({.op = static_cast<Op>(kFirstNamedOp + (function - kFunctions.begin()))}, arguments);
}

std::span<const Instruction> Expr::instructions() const noexcept {
  static constexpr Instruction kFirstOperand;
  return instructions_ ? std::span(*instructions_) : std::span(&kFirstOperand, 1);
}

std::size_t Expr::operands() const noexcept {
  std::size_t count = 0;
  for (const Instruction& instruction : instructions()) {
    if (instruction.op == Op::operand) count = std::max<std::size_t>(count, instruction.operand + 1);
  }
  return count;
}

Expr Expr::substitute(std::span<const Expr> replacements) const {
  if (replacements.size() < operands())
    fail(kWho, "replacements has ", replacements.size(), " entries, but must have ", operands(), " or more");
  std::vector<Expr> values;
  for (const Instruction& instruction : instructions()) {
    std::vector<Expr> arguments;
    for (const std::uint8_t place : std::span(instruction.arguments).first(arity(instruction.op)))
      arguments.push_back(values[place]);
    values.push_back(instruction.op == Op::operand ? replacements[instruction.operand]
                                                   : ending_in(instruction, arguments));
  }
  return values.back();
}

}  // namespace tilewright
