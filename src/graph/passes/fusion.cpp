// Elementwise work joins the node before it, so that the value between the two is never stored.
#include <cmath>

#include "core/dtype_kinds.h"
#include "core/layout.h"
#include "graph/formulas.h"
#include "graph/passes.h"
#include "graph/views.h"
#include "ops/elementwise.h"
#include "ops/expr_types.h"
#include "tilewright/activation.h"

namespace tilewright::graph {
namespace {

using Op = Expr::Op;

// Each step of a formula passes over a block in the first cache, so by this length the tensors' traffic is a small
// part of its time.
constexpr std::size_t kMostInstructions = 48;
// An epilogue may have this many.
constexpr std::size_t kMostOperands = Expr::kMaxOperands - 2;

std::vector<DType> dtypes_of(const Editor& graph, std::span<const Id> values) {
  std::vector<DType> dtypes;
  for (const Id value : values) dtypes.push_back(graph.desc(value).dtype);
  return dtypes;
}

/// A node's formula, as it can stand within another one.
struct Formula {
  Formula(const Editor& graph, const Node& node, const Expr& own) : expr(own) {
    const std::vector<DType> dtypes = dtypes_of(graph, node.inputs);
    const DType result = graph.desc(node.results[0]).dtype;
    const ExprTypes types(own, dtypes);
    working_dtype = types.working_dtype(result);
    last_dtype = types[own.instructions().size() - 1].dtype;
    for (const Expr::Instruction& step : own.instructions()) {
      has_jumps |= gives_truth(step.op) || step.op == Op::where ||
                   (step.op >= Op::cast && step.op <= Op::round && step.op != Op::neg && step.op != Op::abs);
    }
    // A constant in a comparison is rounded to its operand's type, which fusion would hide.
    if (has_jumps) expr = ops::checked_expr("graph", own, dtypes, result);
  }

  /// The term for one of its operands, which was a value of that type, given the term that computes it.
  Expr read(const Expr& computed, DType computed_dtype, DType dtype) const {
    const bool is_exact = computed_dtype == dtype && (dtype == working_dtype || dtype == DType::boolean);
    // A 16-bit float may keep its extra digits, unless a small change could make the result jump.
    const bool may_differ = is_float(dtype) && is_float(computed_dtype) && size_of(dtype) == 2 && !has_jumps;
    return is_exact || may_differ ? computed : computed.cast(dtype);
  }

  Expr expr;
  DType working_dtype;
  DType last_dtype;
  bool has_jumps = false;
};

/// The formula with `term` in the place of one of the node's inputs, and the others added to `operands`.
Expr with_term(const Expr& expr, const Node& node, std::optional<Id> input, const Expr& term,
               std::vector<Id>& operands) {
  std::vector<Expr> terms;
  terms.reserve(node.inputs.size());
  for (const Id other : node.inputs) terms.push_back(other == input ? term : operand_for(other, operands));
  return expr.substitute(terms);
}

/// Whether the value has the shape of the node's result, and is computed whenever that is.
bool is_level_with(const Editor& graph, const Node& node, Id value) {
  return graph.shape(value) == graph.shape(node.results[0]) &&
         graph.is_constant(value) == graph.is_constant(node.results[0]);
}

bool can_take_epilogue(const Editor& graph, const Node& producer, const Node& node) {
  const DType dtype = graph.desc(producer.results[0]).dtype;
  return producer.takes("epilogue") && is_float(dtype) && dtype == graph.desc(node.results[0]).dtype;
}

/// The activation that the formula is, if any.
std::optional<Activation> activation_in(const Expr& expr) {
  const std::span<const Expr::Instruction> steps = expr.instructions();
  const std::string_view name = expr == Expr().relu6() ? "relu6" : name_of(steps.back().op);
  if (std::ranges::count(kActivationNames, name) == 0) return std::nullopt;
  Activation activation = parse_activation(name);
  if (arity_of(steps.back().op) == 2) activation.slope = static_cast<double>(steps[steps.size() - 2].constant);
  return std::isfinite(activation.slope) && activation(Expr()) == expr ? std::optional(activation) : std::nullopt;
}

/// Whether the node could join the one that lies beyond some views of which it is the only reader.
bool leads_to_partner(const Editor& graph, const Node& node, const Node* view) {
  constexpr int kMostViews = 4;
  for (int count = 0; count < kMostViews && (view->is("reshape") || view->is("transpose")); ++count) {
    view = graph.producer_for(*view, view->inputs[0]);
    if (view == nullptr) return false;
    if (can_take_epilogue(graph, *view, node) || view->is("elementwise")) return true;
  }
  return false;
}

}  // namespace

bool fold_activations(Editor& graph, Node& node) {
  if (node.inputs.size() != 1 || !(node.is("activate") || node.is("elementwise"))) return false;
  const Id x = node.inputs[0];
  const Node* const producer = graph.producer_for(node, x);
  if (producer == nullptr || !can_take_epilogue(graph, *producer, node) || !producer->is_plain()) return false;
  const std::optional<Activation> activation = activation_in(formula_of(graph, node).value_or(Expr()));
  if (!activation) return false;
  Node activated = *producer;
  activated.option("activation") = std::string(name_of(activation->kind));
  activated.option("slope") = *activation == parse_activation(name_of(activation->kind))
                                  ? OptionValue()
                                  : OptionValue(Scalar(activation->slope));
  return graph.absorb(node, x, std::move(activated));
}

bool fuse_formulas(Editor& graph, Node& node) {
  const std::optional<Expr> own = formula_of(graph, node);
  if (!own) return false;
  for (const Id input : node.inputs) {
    const Node* const producer = graph.producer_for(node, input);
    // Some back ends have `cast` and `activate`, but no formulas.
    if (producer == nullptr || !(node.is("elementwise") || producer->is("elementwise"))) continue;
    const std::optional<Expr> earlier = formula_of(graph, *producer);
    if (!earlier || !is_level_with(graph, node, input) ||
        earlier->instructions().size() + own->instructions().size() > kMostInstructions ||
        producer->inputs.size() + node.inputs.size() > kMostOperands)
      continue;
    const Formula outer(graph, node, *own);
    const Formula inner(graph, *producer, *earlier);
    if (inner.working_dtype != outer.working_dtype) continue;

    std::vector<Id> operands;
    const Expr term =
        outer.read(with_term(inner.expr, *producer, {}, {}, operands), inner.last_dtype, graph.desc(input).dtype);
    const Expr expr = with_term(outer.expr, node, input, term, operands);
    const DType dtype = graph.desc(node.results[0]).dtype;
    if (working_dtype_of(graph, expr, operands, dtype) != outer.working_dtype) continue;
    Node fused = Node::of("elementwise", std::move(operands)).with("expr", expr).with("dtype", dtype);
    fused.results = node.results;
    // A logical operator takes a float only as an operand.
    if (!outer.has_jumps || graph.state().is_sound(fused)) return Editor::replace(node, std::move(fused));
  }
  return false;
}

bool fold_epilogues(Editor& graph, Node& node) {
  if (!node.is("elementwise") && !node.is("activate")) return false;
  // Of several operators, the last one takes the work, as the others' results are ready by then.
  std::optional<Id> chosen;
  for (const Id input : node.inputs) {
    const Node* const producer = graph.producer_for(node, input);
    if (producer == nullptr || !can_take_epilogue(graph, *producer, node) || !is_level_with(graph, node, input) ||
        (producer->results.size() > 1 && node.inputs.size() > 1))
      continue;
    // Some back ends have activations, but no epilogues.
    if (node.is("activate") && !producer->has("epilogue")) continue;
    if (!chosen || graph.comes_after(input, *chosen)) chosen = input;
  }
  if (!chosen) return false;

  const Node& producer = *graph.producer(*chosen);
  const DType dtype = graph.desc(*chosen).dtype;
  const Formula outer(graph, node, formula_of(graph, node).value_or(Expr()));
  const Expr earlier = producer.option_or("epilogue", Epilogue{}).expr;
  // The operator's own result is operand 0, and the operands that its epilogue has keep their places.
  std::vector<Id> operands{*chosen};
  std::ranges::copy(producer.inputs_of("epilogue"), std::back_inserter(operands));
  if (outer.working_dtype != sum_dtype(dtype) || operands.size() + node.inputs.size() > kMostOperands ||
      working_dtype_of(graph, earlier, operands, dtype) != outer.working_dtype ||
      earlier.instructions().size() + outer.expr.instructions().size() > kMostInstructions)
    return false;
  std::vector<DType> dtypes = dtypes_of(graph, operands);
  dtypes[0] = outer.working_dtype;
  const DType last_dtype = ExprTypes(earlier, dtypes)[earlier.instructions().size() - 1].dtype;
  const Expr expr = with_term(outer.expr, node, chosen, outer.read(earlier, last_dtype, dtype), operands);
  const auto further = std::span(operands).subspan(1);
  Node extended = producer;
  extended.set_inputs("epilogue", Epilogue{expr, graph.state().descs_of(further)}, further);
  return (!outer.has_jumps || graph.state().is_sound(extended)) && graph.absorb(node, *chosen, std::move(extended));
}

// A linear layer's product has two axes, and what follows it sees more. The formula moves to the other side of such
// a view, with its other operands viewed the opposite way.
bool cross_views(Editor& graph, Node& node) {
  if (!node.is("elementwise") && !node.is("activate")) return false;
  const Dims& after = graph.shape(node.results[0]);
  std::optional<Id> chosen;
  for (const Id input : node.inputs) {
    const Node* const view = graph.producer_for(node, input);
    if (node.crossed_input && input != node.inputs[*node.crossed_input]) continue;
    if (view == nullptr || !is_level_with(graph, node, input) || !leads_to_partner(graph, node, view)) continue;
    if (!chosen || graph.comes_after(input, *chosen)) chosen = input;
  }
  if (!chosen || is_empty(graph.desc(*chosen))) return false;

  Node view = *graph.producer(*chosen);
  const Id source = view.inputs[0];
  Node moved = node;
  moved.crossed_input = std::ranges::find(node.inputs, *chosen) - node.inputs.begin();
  for (Id& input : moved.inputs) {
    if (input == *chosen) {
      input = source;
    } else if (view.is("transpose")) {
      Dims shape = Dims::filled(after.size(), 1);
      std::ranges::copy_backward(graph.shape(input), shape.end());
      input = graph.transpose(graph.reshape(input, shape), inverse_of(perm_of(view, after.size())));
    } else if (const auto shape = reshaped_operand(graph.shape(input), after, graph.shape(source))) {
      input = graph.reshape(input, *shape);
    } else {
      return false;
    }
  }
  return graph.split(node, std::move(moved), std::move(view));
}

}  // namespace tilewright::graph
