// Layer, RMS and instance norms, where a model spells them out. Their weights and biases are left to fold_scales.
#include <numeric>

#include "graph/formulas.h"
#include "graph/passes.h"
#include "graph/views.h"
#include "tilewright/norm.h"

namespace tilewright::graph {
namespace {

using Op = Expr::Op;

struct Mean {
  Term of;
  std::vector<bool> is_reduced;  ///< For each axis.
};

/// The term as a mean that keeps its axes, over a tensor of that shape.
std::optional<Mean> mean_in(const Editor& graph, const Term& term, const Dims& shape) {
  const std::optional<Id> value = term.value();
  const Node* const mean = value ? graph.producer(*value, "mean") : nullptr;
  if (mean == nullptr || !mean->option_or("keepdims", false) || graph.shape(mean->inputs[0]) != shape ||
      graph.desc(mean->inputs[0]).dtype != graph.desc(*value).dtype)
    return std::nullopt;
  Mean found{{graph, mean->inputs[0]}, {}};
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    found.is_reduced.push_back(graph.shape(*value)[axis] != shape[axis]);
  return found;
}

/// The t of a term that is t to that power, which is 1/2 or -1/2.
std::optional<Term> radicand_of(const Term& term, double power) {
  if (term.is(power > 0 ? Op::sqrt : Op::rsqrt)) return term[0];
  if (term.is(Op::pow) && term[1].constant() == power) return term[0];
  if (term.is(Op::div) && term[0].constant() == 1 && power < 0) return radicand_of(term[1], -power);
  return std::nullopt;
}

bool is_square_of(const Term& term, const Term& root) {
  if (term.is(Op::mul)) return term[0] == root && term[1] == root;
  return term.is(Op::pow) && term[0] == root && term[1].constant() == 2;
}

/// A norm takes the last axes, so others are moved there and back, which costs nothing.
bool replace_by_norm(Editor& graph, Node& node, std::string_view op, Id x, const std::vector<bool>& is_reduced,
                     double eps) {
  Dims perm = Dims::filled(is_reduced.size(), 0);
  std::iota(perm.begin(), perm.end(), 0);
  const auto reduced = std::ranges::stable_partition(perm, [&](int64_t axis) { return !is_reduced[axis]; });
  if (reduced.empty()) return false;
  const Dims lengths = permuted(graph.shape(x), std::span<const int64_t>(reduced));
  const Id norm = graph.add(
      Node::of(op, {graph.transpose(x, perm)}).with("normalized_shape", lengths).with("eps", Scalar(eps)));
  return Editor::bypass(node, graph.transpose(norm, inverse_of(perm)));
}

/// The node's result is `centred` over the square root of `radicand`.
bool recognize_quotient(Editor& graph, Node& node, const Term& centred, const std::optional<Term>& radicand) {
  const auto sum = radicand ? radicand->with_constant(Op::add) : std::nullopt;
  if (!sum || !(sum->second >= 0)) return false;
  const Dims& shape = graph.shape(node.results[0]);
  const std::optional<Mean> variance = mean_in(graph, sum->first, shape);
  if (!variance || !is_square_of(variance->of, centred)) return false;
  if (centred.is(Op::sub)) {
    const std::optional<Mean> mean = mean_in(graph, centred[1], shape);
    const std::optional<Id> x = centred[0].value();
    if (x && mean && mean->of == centred[0] && mean->is_reduced == variance->is_reduced)
      return replace_by_norm(graph, node, "layer_norm", *x, mean->is_reduced, sum->second);
  }
  const std::optional<Id> x = centred.value();
  return x && replace_by_norm(graph, node, "rms_norm", *x, variance->is_reduced, sum->second);
}

/// PyTorch spells an instance norm as a batch norm of one image that has all the images' channels. Only planar
/// tensors can be reshaped so for free.
bool recognize_instance_norm(Editor& graph, Node& node) {
  const Node* const norm = graph.producer_for(node, node.inputs[0]);
  if (norm == nullptr || !norm->is("batch_norm") || norm->has("mean") || !norm->is_plain() ||
      norm->is_channels_last())
    return false;
  const Node* const merging = graph.producer(norm->inputs[0], "reshape");
  const Dims& shape = graph.shape(node.results[0]);
  const Dims& merged = graph.shape(node.inputs[0]);
  if (merging == nullptr || graph.shape(merging->inputs[0]) != shape || merged.size() != shape.size() ||
      merged[0] != 1 || merged[1] != shape[0] * shape[1] || merged[1] == 0)
    return false;

  Node groups = Node::of("group_norm", merging->inputs).with("groups", shape[1]);
  groups.option("eps") = norm->option_or("eps", Scalar(BatchNormOptions{}.eps));
  Dims per_channel = Dims::filled(shape.size(), 1);
  std::copy_n(shape.begin(), 2, per_channel.begin());
  Epilogue affine;
  std::vector<Id> operands;
  for (const std::string_view name : {"weight", "bias"}) {
    for (const Id parameter : norm->inputs_of(name)) {
      operands.push_back(graph.reshape(parameter, per_channel));
      affine.operands.push_back(graph.desc(operands.back()));
      const Expr operand = Expr::operand(operands.size());
      affine.expr = name == "weight" ? affine.expr * operand : affine.expr + operand;
    }
  }
  if (!affine.empty()) groups.set_inputs("epilogue", affine, operands);
  return Editor::replace(node, std::move(groups));
}

}  // namespace

bool recognize_norms(Editor& graph, Node& node) {
  if (node.is("reshape")) return recognize_instance_norm(graph, node);
  if (!node.is("elementwise")) return false;
  const Term result(graph, node);
  if (result.is(Op::div)) return recognize_quotient(graph, node, result[0], radicand_of(result[1], 0.5));
  return result.is(Op::mul) && (recognize_quotient(graph, node, result[0], radicand_of(result[1], -0.5)) ||
                                recognize_quotient(graph, node, result[1], radicand_of(result[0], -0.5)));
}

}  // namespace tilewright::graph
