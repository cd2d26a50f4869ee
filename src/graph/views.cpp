#include "graph/views.h"

#include <array>

#include "core/fail.h"
#include "core/layout.h"
#include "core/lazy.h"
#include "ops/arguments.h"
#include "ops/copy.h"
#include "ops/elementwise.h"

namespace tilewright::graph {
namespace {

std::array<Operator, 3> view_operators() {
  using enum OptionKind;
  return {{{"permute", "Permute the axes", {"x"}, {"out"}, {{"perm", integers}, {"order", integers}}},
           {"reshape", "The same elements in another shape", {"x"}, {"out"}, {{"shape", integers, {}, true}}},
           {"slice",
            "Evenly spaced cells of an axis",
            {"x"},
            {"out"},
            {{"axis", integer}, {"start", integer}, {"stop", integer}, {"step", integer}}}}};
}

void check_kinds(const Node& node) {
  for (std::size_t i = 0; i < node.options.size(); ++i) {
    const OptionInfo& option = node.op->options[i];
    const auto kind = static_cast<OptionKind>(node.options[i].index());
    if (kind == option.kind || (kind == OptionKind{} && !option.required)) continue;
    fail(node.op->name, option.name, " must be ",
         option.kind == OptionKind::integer ? "an integer" : "a list of integers");
  }
}

/// What a slice takes of its axis.
struct Cells {
  std::size_t axis;
  int64_t first;
  int64_t count;
  int64_t step;
};

Cells cells_of(const Node& slice, const Dims& shape) {
  if (shape.empty()) fail("slice", "x has shape (), but must have an axis");
  const std::size_t axis = ops::checked_axis("slice", "axis", slice.option_or<int64_t>("axis", 0), shape.size());
  const int64_t length = shape[axis];
  // A longer step takes the same one cell, and its stride might overflow.
  const int64_t step = std::clamp(slice.option_or<int64_t>("step", 1), -length - 1, length + 1);
  if (step == 0) fail("slice", "step is 0, but must be positive or negative");
  const int64_t least = step > 0 ? 0 : -1;
  const int64_t most = length + least;
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    if (!slice.has(name)) return otherwise;
    const int64_t given = slice.option_or<int64_t>(name, 0);
    return std::clamp(given < 0 ? given + length : given, least, most);
  };
  const int64_t start = bound("start", step > 0 ? least : most);
  const int64_t stop = bound("stop", step > 0 ? most : least);
  const int64_t span = std::max<int64_t>(step > 0 ? stop - start : start - stop, 0);
  return {axis, start, ceil_div(span, std::abs(step)), step};
}

Dims checked_shape(Dims shape, const TensorDesc& x) {
  const Dims given = shape;
  int64_t* const open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  const std::optional<int64_t> known = dense_size(shape, 1);
  const bool fills = open != shape.end() && known && *known > 0;
  if (fills) *open = x.elements() / *known;
  if ((open != shape.end() && !fills) || dense_size(shape, 1) != x.elements() ||
      !dense_size(shape, x.element_bytes())) {
    fail("reshape", "shape is ", given, ", but must have the ", x.elements(), " elements of x, whose shape is ",
         x.shape, "; one length may be -1");
  }
  return shape;
}

}  // namespace

const Operator* find_view_operator(std::string_view name) {
  static constinit Lazy<std::array<Operator, 3>> table;
  const std::array<Operator, 3>& all = table.get(view_operators);
  const auto* const found = std::ranges::find(all, name, &Operator::name);
  return found != all.end() ? found : nullptr;
}

TensorDesc infer_view(const Node& node, const TensorDesc& x) {
  check_kinds(node);
  if (node.is("reshape")) return dense_like(x, checked_shape(node.option_or("shape", Dims{}), x));
  if (node.is("slice")) {
    const Cells cells = cells_of(node, x.shape);
    Dims shape = x.shape;
    shape[cells.axis] = cells.count;
    return dense_in_order_of(x, shape);
  }
  const Dims perm = node.option_or("perm", node.option_or("order", Dims{0}));
  if (perm.empty() && x.rank() > 0) fail("transpose", "perm is (), but must have ", x.rank(), " entries");
  return ops::transpose({}, x, {perm}).signature.outputs().descs[0];
}

bool is_transposition(const Node& node) { return node.is("transpose") || node.is("permute"); }
bool is_broadcast(const Node& node) { return node.is("broadcast_to") || node.is("expand"); }
bool is_view(const Node& node) {
  return node.op->definition == nullptr || is_transposition(node) || is_broadcast(node);
}

Dims perm_of(const Node& transposition, std::size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  Dims perm = transposition.option_or("perm", transposition.option_or("order", Dims{}));
  for (int64_t& axis : perm) axis = (axis + count) % count;
  for (int64_t axis = count; perm.size() < rank;) perm.push_back(--axis);
  return perm;
}

Dims inverse_of(const Dims& perm) {
  Dims inverse = perm;
  for (std::size_t axis = 0; axis < perm.size(); ++axis) inverse[perm[axis]] = static_cast<int64_t>(axis);
  return inverse;
}

Dims permuted(const Dims& dims, const Dims& perm) {
  Dims result;
  for (const int64_t axis : perm) result.push_back(dims[axis]);
  return result;
}

Dims with_batch_of(const Dims& other, const Dims& shape) {
  Dims result = other;
  std::copy(shape.end() - 2, shape.end(), result.end() - 2);
  return result;
}

std::optional<TensorDesc> reshaped(const TensorDesc& x, const Dims& shape) {
  TensorDesc result = dense_like(x, shape);
  if (is_empty(x)) return result;
  // From the last axis on, each new axis takes its cells from a run of x's, which is extended as far as needed.
  std::size_t next = x.rank();
  int64_t cells = 1;
  int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (cells % shape[axis] != 0) {
      if (x.shape[--next] == 1) continue;
      if (cells == 1) stride = x.strides[next];
      if (x.strides[next] != stride * cells) return std::nullopt;
      cells *= x.shape[next];
    }
    result.strides[axis] = stride;
    stride *= shape[axis];
    cells /= shape[axis];
  }
  return result;
}

std::optional<Dims> reshaped_operand(const Dims& operand, const Dims& from, const Dims& to) {
  std::optional<TensorDesc> repeated =
      reshaped(ops::broadcast_operand("reshape", "x", {DType::u8, operand}, from), to);
  if (!repeated) return std::nullopt;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (repeated->strides[axis] == 0) repeated->shape[axis] = 1;
  }
  return repeated->shape;
}

std::optional<Viewed> view_of(const Node& node, const Viewed& x, const Dims& shape) {
  if (node.is("reshape")) {
    const std::optional<TensorDesc> desc = reshaped(x.desc, shape);
    return desc ? std::optional(Viewed{*desc, x.offset}) : std::nullopt;
  }
  Viewed result = x;
  result.desc.shape = shape;
  if (is_transposition(node)) {
    result.desc.strides = permuted(x.desc.strides, perm_of(node, shape.size()));
  } else if (is_broadcast(node)) {
    result.desc.strides = Dims::filled(shape.size(), 0);
    for (std::size_t axis = 0, place = shape.size() - x.desc.rank(); place < shape.size(); ++axis, ++place) {
      if (x.desc.shape[axis] == shape[place]) result.desc.strides[place] = x.desc.strides[axis];
    }
  } else if (!is_empty(result.desc)) {
    const Cells cells = cells_of(node, x.desc.shape);
    result.offset += cells.first * byte_strides(x.desc)[cells.axis];
    if (cells.count > 1) result.desc.strides[cells.axis] *= cells.step;
  }
  return result;
}

std::optional<TensorDesc> source_of(const Node& node, const TensorDesc& result, const Dims& shape) {
  if (node.is("reshape")) return reshaped(result, shape);
  if (!is_transposition(node)) return std::nullopt;
  TensorDesc x = result;
  x.shape = shape;
  x.strides = permuted(result.strides, inverse_of(perm_of(node, shape.size())));
  return x;
}

}  // namespace tilewright::graph
