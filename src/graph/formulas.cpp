#include "graph/formulas.h"

#include "core/dtype_kinds.h"
#include "ops/expr_types.h"

namespace tilewright::graph {

using Op = Expr::Op;

double real_of(const Scalar& scalar) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_arithmetic_v<T>) return static_cast<double>(value);
        if constexpr (std::is_same_v<T, std::complex<double>>) return value.real();
        return 0.0;
      },
      scalar.value());
}

Activation activation_of(const Node& node) {
  Activation activation = parse_activation(node.option_or<std::string>("activation", "none"));
  if (node.has("slope")) activation.slope = real_of(node.option_or("slope", Scalar()));
  return activation;
}

std::optional<Expr> formula_of(const Editor& graph, const Node& node) {
  if (node.is("elementwise")) return node.option_or("expr", Expr());
  if (node.is("activate")) return activation_of(node)(Expr());
  const DType to = graph.desc(node.results[0]).dtype;
  if (!node.is("cast") || !is_real(graph.desc(node.inputs[0]).dtype) || !is_real(to)) return std::nullopt;
  return Expr().cast(to);
}

DType working_dtype_of(const Editor& graph, const Expr& expr, std::span<const Id> operands, DType result) {
  std::vector<DType> dtypes;
  for (const Id operand : operands) dtypes.push_back(graph.desc(operand).dtype);
  return ExprTypes(expr, dtypes).working_dtype(result);
}

Expr operand_for(Id value, std::vector<Id>& operands) {
  const auto place = static_cast<std::size_t>(std::ranges::find(operands, value) - operands.begin());
  if (place == operands.size()) operands.push_back(value);
  return Expr::operand(place);
}

std::optional<Id> before_cast(const Editor& graph, Id value) {
  const Node* const node = graph.producer(value);
  if (node == nullptr || node->inputs.size() != 1 || !is_float(graph.desc(value).dtype)) return std::nullopt;
  const std::optional<Expr> expr = formula_of(graph, *node);
  return expr == Expr() || expr == Expr().cast(graph.desc(value).dtype) ? std::optional(node->inputs[0])
                                                                        : std::nullopt;
}

Term::Term(const Editor& graph, Id value) : graph_(&graph), value_(value) {
  if (const Node* const node = graph.producer(value)) enter(*node);
}

Term::Term(const Editor& graph, const Node& node) : graph_(&graph), value_(node.results[0]) { enter(node); }

void Term::enter(const Node& node) {
  const DType dtype = graph_->desc(node.results[0]).dtype;
  const auto has_that_type = [&](Id input) { return graph_->desc(input).dtype == dtype; };
  if (!is_float(dtype) || !std::ranges::all_of(node.inputs, has_that_type)) return;
  const std::optional<Expr> expr = formula_of(*graph_, node);
  if (!expr || expr->instructions().size() == 1) return;
  node_ = &node;
  expr_ = *expr;
  place_ = expr_.instructions().size() - 1;
}

Term Term::operator[](std::size_t argument) const {
  Term inner = *this;
  inner.value_.reset();
  inner.place_ = step().arguments[argument];
  return inner.is(Op::operand) ? Term(*graph_, node_->inputs[inner.step().operand]) : inner;
}

std::optional<double> Term::constant() const {
  return is(Op::constant) ? std::optional(static_cast<double>(step().constant)) : std::nullopt;
}

std::optional<std::pair<Term, double>> Term::with_constant(Op op) const {
  if (!is(op)) return std::nullopt;
  const Term first = (*this)[0];
  const Term second = (*this)[1];
  if (const std::optional<double> number = second.constant()) return {{first, *number}};
  const std::optional<double> number = first.constant();
  if (number && (op == Op::add || op == Op::mul)) return {{second, *number}};
  return std::nullopt;
}

void Product::multiply(const Term& term, int depth) {
  // No pattern has more factors, and a long chain of products must not be walked from each of its nodes.
  constexpr int kMostDepth = 4;
  const auto quotient = term.with_constant(Op::div);
  if (const std::optional<double> number = term.constant()) {
    coefficient *= *number;
  } else if (depth < kMostDepth && term.is(Op::mul)) {
    multiply(term[0], depth + 1);
    multiply(term[1], depth + 1);
  } else if (depth < kMostDepth && quotient) {
    multiply(quotient->first, depth + 1);
    coefficient /= quotient->second;
  } else {
    factors.push_back(term);
  }
}

}  // namespace tilewright::graph
