// GELU and SiLU, where a model spells them out.
#include <array>
#include <cmath>
#include <numbers>

#include "graph/formulas.h"
#include "graph/passes.h"

namespace tilewright::graph {
namespace {

using Op = Expr::Op;

/// The coefficients of x^0 to x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> product_of(const std::optional<Cubic>& a, const std::optional<Cubic>& b) {
  if (!a || !b) return std::nullopt;
  Cubic product{};
  for (std::size_t i = 0; i < a->size(); ++i) {
    for (std::size_t j = 0; j < b->size(); ++j) {
      if ((*a)[i] == 0 || (*b)[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += (*a)[i] * (*b)[j];
    }
  }
  return product;
}

/// Models arrange the argument of GELU's tanh in many ways, which all expand to one polynomial.
std::optional<Cubic> cubic_in(const Term& x, const Term& term, int depth = 0) {
  constexpr int kMostDepth = 6;
  if (term == x) return Cubic{0, 1};
  if (const std::optional<double> number = term.constant()) return Cubic{*number};
  if (depth == kMostDepth) return std::nullopt;
  const auto inner = [&](std::size_t argument) { return cubic_in(x, term[argument], depth + 1); };
  if (term.is(Op::mul)) return product_of(inner(0), inner(1));
  if (const auto quotient = term.with_constant(Op::div)) return product_of(inner(0), Cubic{1 / quotient->second});
  if (term.is(Op::pow) && term[1].constant() == 3) return product_of(product_of(inner(0), inner(0)), inner(0));
  if (!term.is(Op::add)) return std::nullopt;
  std::optional<Cubic> sum = inner(0);
  const std::optional<Cubic> other = inner(1);
  if (!sum || !other) return std::nullopt;
  for (std::size_t i = 0; i < sum->size(); ++i) (*sum)[i] += (*other)[i];
  return sum;
}

/// x times the gate, as a formula in x, if that is a multiple of an activation. Constants may differ from ours by
/// that share of their size.
std::optional<Expr> gated(const Term& x, const Term& gate, double coefficient, double tolerance) {
  const auto is_about = [&](const std::optional<Cubic>& found, const Cubic& wanted) {
    return found && std::ranges::equal(*found, wanted, [&](double a, double b) {
             return std::abs(a - b) <= tolerance * std::abs(b);
           });
  };
  const auto times = [](const Expr& activation, double factor) {
    return factor == 1 ? activation : activation * factor;
  };
  if (gate.is(Op::sigmoid)) {
    const std::optional<Cubic> line = cubic_in(x, gate[0]);
    if (!line || !std::isfinite((*line)[1]) || *line != Cubic{0, (*line)[1]}) return std::nullopt;
    return times(Expr().silu((*line)[1]), coefficient);
  }
  const auto sum = gate.with_constant(Op::add);
  if (!sum || sum->second != 1) return std::nullopt;
  const Term& curve = sum->first;
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (curve.is(Op::erf) && is_about(cubic_in(x, curve[0]), {0, 1 / std::numbers::sqrt2}))
    return times(Expr().gelu(), 2 * coefficient);
  if (curve.is(Op::tanh) && is_about(cubic_in(x, curve[0]), {0, kSlope, 0, 0.044715 * kSlope}))
    return times(Expr().gelu_tanh(), 2 * coefficient);
  return std::nullopt;
}

}  // namespace

bool recognize_activations(Editor& graph, Node& node) {
  if (!node.is("elementwise")) return false;
  const Term result(graph, node);
  if (!result.is(Op::mul)) return false;
  const Product product(result);
  if (product.factors.size() != 2) return false;
  const TensorDesc& desc = graph.desc(node.results[0]);
  // Published models give the constants to seven digits or more.
  const double tolerance = desc.dtype == DType::f64 ? 1e-15 : 3e-7;
  for (std::size_t i = 0; i < 2; ++i) {
    const Term& x = product.factors[i];
    const std::optional<Id> value = x.value();
    if (!value || graph.shape(*value) != desc.shape) continue;
    if (const std::optional<Expr> expr = gated(x, product.factors[1 - i], product.coefficient, tolerance))
      return Editor::replace(node, Node::of("elementwise", {*value}).with("expr", *expr).with("dtype", desc.dtype));
  }
  return false;
}

}  // namespace tilewright::graph
