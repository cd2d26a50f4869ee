// An Expr as infix text, in both directions.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "core/fail.h"
#include "tilewright/expr.h"

namespace tilewright {
namespace {

using Op = Expr::Op;

/// How tightly a piece of text holds together, loosest first.
enum Level : std::uint8_t { kOr, kAnd, kComparison, kSum, kProduct, kUnary, kAtom };

struct Infix {
  std::string_view symbol;
  Op op;
  Level level;
};

/// A symbol comes before any other that it starts with.
constexpr auto kInfixes = std::to_array<Infix>({
    {"|", Op::logical_or, kOr},
    {"&", Op::logical_and, kAnd},
    {"<=", Op::le, kComparison},
    {"<", Op::lt, kComparison},
    {">=", Op::ge, kComparison},
    {">", Op::gt, kComparison},
    {"==", Op::eq, kComparison},
    {"!=", Op::ne, kComparison},
    {"+", Op::add, kSum},
    {"-", Op::sub, kSum},
    {"*", Op::mul, kProduct},
    {"/", Op::div, kProduct},
});

struct Text {
  std::string text;
  Level level = kAtom;

  std::string at_least(int wanted) const { return level >= wanted ? text : concat("(", text, ")"); }
};

/// The shortest that reads back as the same number.
Text text_of_constant(const Expr::Instruction& instruction) {
  const long double value = instruction.constant;
  std::array<char, 32> digits{};
  const auto written = [&](auto number) {
    return std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  };
  std::string text = instruction.dtype == DType::i64   ? written(static_cast<std::int64_t>(value))
                     : instruction.dtype == DType::u64 ? written(static_cast<std::uint64_t>(value))
                                                       : written(static_cast<double>(value));
  if (instruction.dtype == DType::opaque && text.find_first_not_of("-0123456789") == std::string::npos)
    text += ".0";
  return {text, std::signbit(value) ? kUnary : kAtom};
}

Text text_of(const Expr::Instruction& instruction, std::span<const Text> earlier) {
  const Op op = instruction.op;
  if (op == Op::operand) return {std::string(1, static_cast<char>('a' + instruction.operand))};
  if (op == Op::constant) return text_of_constant(instruction);
  const Text& first = earlier[instruction.arguments[0]];
  if (op == Op::neg || op == Op::logical_not)
    return {concat(op == Op::neg ? "-" : "~", first.at_least(kAtom)), kUnary};
  if (const auto infix = std::ranges::find(kInfixes, op, &Infix::op); infix != kInfixes.end()) {
    // Python and C disagree on how comparisons, & and | nest, so the text leaves no doubt.
    const int left = std::max(infix->level, kSum);
    const int right = std::max<int>(infix->level + 1, kSum);
    return {
        concat(first.at_least(left), " ", infix->symbol, " ", earlier[instruction.arguments[1]].at_least(right)),
        infix->level};
  }
  const auto arguments = std::span(instruction.arguments).first(arity_of(op));
  return {concat(op == Op::cast ? name_of(instruction.dtype) : name_of(op), "(",
                 join(arguments, [&](std::uint8_t place) { return earlier[place].text; }), ")")};
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

/// Recursive descent.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  Expr program() {
    for (std::string_view name = assigned_name(); !name.empty(); name = assigned_name()) {
      names_.insert_or_assign(name, infix(kOr));
      expect(";");
    }
    Expr result = infix(kOr);
    skip_spaces();
    if (!rest_.empty()) refuse("an operator or the end");
    return result;
  }

 private:
  /// Bounds the parser's stack. No expression that fits the limit on instructions needs more.
  static constexpr std::size_t kMaxDepth = Expr::kMaxInstructions + 1;
  static constexpr std::size_t kMostShown = 200;

  [[noreturn]] void refuse(std::string_view expected) const {
    const std::string found = rest_.empty() ? "ends" : concat("has '", rest_.substr(0, 12), "'");
    fail("expression", "'", text_.substr(0, kMostShown), text_.size() > kMostShown ? "...' " : "' ", found,
         " at column ", text_.size() - rest_.size() + 1, ", but needs ", expected, " there");
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view symbol) {
    skip_spaces();
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) refuse(concat("'", symbol, "'"));
  }

  /// Empty if none comes next.
  std::string_view word() {
    skip_spaces();
    std::size_t length = 0;
    while (length < rest_.size() && (is_letter(rest_[length]) || (length > 0 && is_digit(rest_[length])))) ++length;
    const std::string_view found = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return found;
  }

  /// Takes "name =", if that comes next.
  std::string_view assigned_name() {
    const std::string_view before = rest_;
    const std::string_view name = word();
    if (!name.empty() && !accept("==") && accept("=")) return name;
    rest_ = before;
    return {};
  }

  /// Operands joined by operators that bind at least that tightly.
  Expr infix(int loosest) {
    Expr left = unary();
    for (bool compared = false;;) {
      skip_spaces();
      const auto next =
          std::ranges::find_if(kInfixes, [&](const Infix& it) { return rest_.starts_with(it.symbol); });
      if (next == kInfixes.end() || next->level < loosest) return left;
      if (compared && next->level == kComparison) refuse("& or |, as comparisons do not chain,");
      compared = next->level == kComparison;
      accept(next->symbol);
      left = Expr::call(name_of(next->op), std::array{left, infix(next->level + 1)});
    }
  }

  Expr unary() {
    if (++depth_ > 2 * kMaxDepth) refuse("less nesting");
    Expr result = accept("-") ? -unary() : accept("~") ? ~unary() : power();
    --depth_;
    return result;
  }

  Expr power() {
    const Expr base = atom();
    return accept("**") ? base.pow(unary()) : base;
  }

  Expr atom() {
    if (accept("(")) {
      Expr inner = infix(kOr);
      expect(")");
      return inner;
    }
    if (!rest_.empty() && (is_digit(rest_[0]) || rest_[0] == '.')) return number();
    const std::string_view before = rest_;
    const std::string_view name = word();
    if (!name.empty() && accept("(")) return call(name);
    if (const auto known = names_.find(name); known != names_.end()) return known->second;
    if (name.size() == 1 && static_cast<std::size_t>(name[0] - 'a') < Expr::kMaxOperands)
      return Expr::operand(name[0] - 'a');
    if (name == "inf") return std::numeric_limits<double>::infinity();
    if (name == "nan") return std::numeric_limits<double>::quiet_NaN();
    if (name == "pi") return std::numbers::pi;
    rest_ = before;
    refuse("an operand from a to p, a number, a function's call or '('");
  }

  Expr number() {
    double value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) refuse("a number within float64's range");
    std::uint64_t integer = 0;
    const auto [integer_end, integer_error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), integer);
    rest_.remove_prefix(end - rest_.data());
    return integer_end == end && integer_error == std::errc() ? Expr(integer) : Expr(value);
  }

  Expr call(std::string_view name) {
    std::vector<Expr> arguments{infix(kOr)};
    while (accept(",")) arguments.push_back(infix(kOr));
    expect(")");
    return Expr::call(name, arguments);
  }

  std::string_view text_;
  std::string_view rest_;
  std::size_t depth_ = 0;
  std::map<std::string_view, Expr> names_;
};

}  // namespace

std::string to_string(const Expr& expr) {
  const std::span<const Expr::Instruction> instructions = expr.instructions();
  std::vector<int> uses(instructions.size());
  for (const Expr::Instruction& instruction : instructions) {
    for (std::size_t i = 0; i < arity_of(instruction.op); ++i) ++uses[instruction.arguments[i]];
  }
  std::string definitions;
  std::vector<Text> texts;
  int names = 0;
  for (const Expr::Instruction& instruction : instructions) {
    Text text = text_of(instruction, texts);
    if (uses[texts.size()] > 1 && arity_of(instruction.op) > 0) {
      const std::string name = concat("t", names++);
      definitions += concat(name, " = ", text.text, "; ");
      text = {name};
    }
    texts.push_back(std::move(text));
  }
  return definitions + texts.back().text;
}

Expr parse_expr(std::string_view text) { return Parser(text).program(); }

}  // namespace tilewright
