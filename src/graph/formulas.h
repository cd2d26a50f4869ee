// Elementwise work in a graph: the formula of a node, and its terms as a tree that reaches across nodes.
#pragma once

#include "graph/editor.h"
#include "tilewright/activation.h"

namespace tilewright::graph {

/// Of an option that its operator has accepted as a real number.
double real_of(const Scalar& scalar);

Activation activation_of(const Node& node);

/// What an `elementwise`, an `activate`, or a `cast` between real types computes from its inputs.
std::optional<Expr> formula_of(const Editor& graph, const Node& node);

/// The type that the floats of a formula have while it is evaluated.
DType working_dtype_of(const Editor& graph, const Expr& expr, std::span<const Id> operands, DType result);

/// The operand for that value in a formula that is being put together. The value joins `operands` unless it is
/// there.
Expr operand_for(Id value, std::vector<Id>& operands);

/// For a float that is only a conversion of another value, that other value.
std::optional<Id> before_cast(const Editor& graph, Id value);

/// A step of a formula. Where it reads the result of another formula of the same type, the term is that formula's
/// last step, so a pattern is found however it is cut into nodes.
class Term {
 public:
  Term(const Editor& graph, Id value);
  /// The result of the node that a rule is looking at.
  Term(const Editor& graph, const Node& node);

  /// Expr::Op::operand for a value that no formula gives.
  Expr::Op op() const { return node_ != nullptr ? step().op : Expr::Op::operand; }
  bool is(Expr::Op op) const { return this->op() == op; }
  Term operator[](std::size_t argument) const;

  std::optional<double> constant() const;
  /// The graph's value that holds it, unless it is a step within a node.
  std::optional<Id> value() const { return value_; }

  /// For an `op` of two arguments, one of which is a constant: the other one, and the constant.
  std::optional<std::pair<Term, double>> with_constant(Expr::Op op) const;

  friend bool operator==(const Term& a, const Term& b) {
    return a.value_ || b.value_ ? a.value_ == b.value_ : a.node_ == b.node_ && a.place_ == b.place_;
  }

 private:
  const Expr::Instruction& step() const { return expr_.instructions()[place_]; }
  void enter(const Node& node);

  const Editor* graph_;
  std::optional<Id> value_;
  const Node* node_ = nullptr;
  Expr expr_;
  std::size_t place_ = 0;
};

/// A term as a constant times the product of its other factors.
struct Product {
  explicit Product(const Term& term) { multiply(term); }

  double coefficient = 1;
  std::vector<Term> factors;

 private:
  void multiply(const Term& term, int depth = 0);
};

}  // namespace tilewright::graph
