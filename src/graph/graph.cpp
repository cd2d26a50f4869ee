#include "tilewright/graph.h"

#include <new>

#include "core/fail.h"
#include "graph/passes.h"
#include "plan/scratch.h"
#include "plan/signature.h"

namespace tilewright {
namespace {

using graph::Node;

/// Lets the plain way to write a value stand for the kind that the option takes.
OptionValue as_kind(OptionValue value, OptionKind kind) {
  if (const auto* const given = std::get_if<int64_t>(&value)) {
    const int64_t number = *given;
    if (kind == OptionKind::integers) return Dims{number};
    if (kind == OptionKind::scalar) return Scalar(number);
    if (kind == OptionKind::reals) return std::vector{static_cast<double>(number)};
    if (kind == OptionKind::padding) return Padding(number);
    if (kind == OptionKind::margins) return Margins{{number, number}};
  }
  if (const auto* const scalar = std::get_if<Scalar>(&value); scalar != nullptr && kind == OptionKind::reals) {
    if (const auto* const real = std::get_if<double>(&scalar->value())) return std::vector{*real};
  }
  const auto* const text = std::get_if<std::string>(&value);
  if (text != nullptr && (kind == OptionKind::expr || kind == OptionKind::epilogue)) value = parse_expr(*text);
  if (const auto* const expr = std::get_if<Expr>(&value); expr != nullptr && kind == OptionKind::epilogue)
    return Epilogue{*expr};
  return value;
}

Node blank_node(std::string_view name) {
  const bool is_activation = name == "relu" || name == "silu";
  Node node = Node::of(is_activation ? "activate" : name, {});
  if (is_activation) node.option("activation") = std::string(name);
  return node;
}

}  // namespace

Constant::Constant(const TensorDesc& desc, std::shared_ptr<const std::byte> data)
    : desc_(desc), data_(std::move(data)), serial_(graph::next_serial()) {}

Constant Constant::copy_of(const TensorView& data) try {
  Signature("graph", {}).add_input("a constant", data.desc());
  const TensorDesc desc = dense_in_order_of(data.desc(), data.desc().shape);
  const std::shared_ptr<std::byte[]> copy = allocate_aligned(desc.dense_bytes());
  graph::copy_node(desc.shape)
      .plan({&data.desc(), 1}, {.output_strides = {desc.strides}, .start_threads = false})
      .run({data}, {TensorView(copy.get(), desc)});
  return {desc, {copy, copy.get()}};
} catch (const std::bad_alloc&) {
  throw Error(ErrorCode::out_of_memory, concat("graph: no memory for a constant of ", data.desc()));
}

Constant Constant::borrow(const TensorView& data, std::shared_ptr<const void> owner) {
  Signature signature("graph", {});
  signature.add_input("a constant", data.desc());
  signature.check({&data, 1}, {}, {});
  if (data.device().kind != DeviceKind::cpu)
    fail("graph", "a constant is on a device, but must be in the CPU's memory");
  // An empty tensor may have a null address, which would look like no data at all.
  if (is_empty(data.desc())) return copy_of(data);
  return {data.desc(), {std::move(owner), static_cast<const std::byte*>(data.data())}};
}

Graph::Graph() : state_(std::make_unique<graph::State>()) {}
Graph::Graph(const Graph& other) : state_(std::make_unique<graph::State>(*other.state_)) {}
Graph::~Graph() = default;

Graph& Graph::operator=(const Graph& other) {
  if (this != &other) state_ = std::make_unique<graph::State>(*other.state_);
  return *this;
}

Graph::Value Graph::value_at(std::size_t index) const { return {index, state_->tensors[index].serial}; }

std::size_t Graph::index_of(std::string_view op, Value value) const {
  if (value.index_ >= state_->tensors.size() || value != value_at(value.index_))
    fail(op, "a value is from another graph, but must be one of this one's");
  return value.index_;
}

Graph::Value Graph::input(const TensorDesc& desc, std::string_view name) {
  const std::string chosen = name.empty() ? concat("x", state_->inputs.size()) : std::string(name);
  Signature("graph", {}).add_input(chosen, desc);
  if (!state_->input_names.insert(chosen).second) fail("graph", "name is '", chosen, "', which another input has");
  state_->inputs.push_back(state_->add_tensor(desc));
  state_->tensors.back().name = chosen;
  return value_at(state_->inputs.back());
}

Graph::Value Graph::constant(const TensorView& data) { return constant(Constant::copy_of(data)); }

Graph::Value Graph::constant(const Constant& data) {
  const graph::Id id = state_->add_tensor(data.desc_);
  graph::Tensor& tensor = state_->tensors[id];
  tensor.data = data.data_;
  tensor.data_serial = data.serial_;
  const ByteRange range = byte_range(data.desc_).value_or(ByteRange{});
  tensor.constant_bytes = std::min(range.end - range.begin, data.desc_.dense_bytes());
  return value_at(id);
}

std::vector<Graph::Value> Graph::add_all(std::string_view op, const std::vector<Value>& inputs,
                                         const std::vector<Option>& options) {
  Node node = blank_node(op);
  const std::vector<OptionInfo>& known = node.op->options;
  if (!node.op->variadic && inputs.size() != node.op->inputs.size()) {
    fail(op, "got ", inputs.size(), " inputs, but takes ", join(node.op->inputs, std::identity{}),
         "; any others are options");
  }
  for (const Value input : inputs) node.inputs.push_back(index_of(op, input));
  for (const Option& option : options) {
    if (std::ranges::count(known, option.name, &OptionInfo::name) == 0) {
      fail(op, "an option is named '", option.name, "', but must be one of ",
           join(known, [](const OptionInfo& info) { return info.name; }));
    }
  }
  for (const OptionInfo& info : known) {
    for (const Option& option : options) {
      if (option.name != info.name) continue;
      if (node.has(info.name)) fail(op, info.name, " is given twice");
      if (const auto* const tensor = std::get_if<Value>(&option.value)) {
        node.inputs.push_back(index_of(op, *tensor));
        node.option(info.name) = desc(*tensor);
        continue;
      }
      const auto& value = std::get<OptionValue>(option.value);
      if (!inputs_in(value).empty()) fail(op, info.name, " is a TensorDesc, but must be a Value");
      OptionValue& kept = node.option(info.name) = as_kind(value, info.kind);
      if (option.operands.empty()) continue;
      auto* const epilogue = std::get_if<Epilogue>(&kept);
      if (epilogue == nullptr) fail(op, info.name, " has operands, but only an epilogue may");
      for (const Value operand : option.operands) {
        node.inputs.push_back(index_of(op, operand));
        epilogue->operands.push_back(desc(operand));
      }
    }
  }

  state_->add_results(node);
  std::vector<Value> results;
  results.reserve(node.results.size());
  for (const graph::Id result : node.results) results.push_back(value_at(result));
  state_->nodes.push_back(std::move(node));
  return results;
}

Graph::Value Graph::add(std::string_view op, const std::vector<Value>& inputs, const std::vector<Option>& options) {
  return add_all(op, inputs, options).front();
}

void Graph::output(Value value, const std::optional<Dims>& strides) {
  const graph::Id id = index_of("graph", value);
  const TensorDesc& own = state_->tensors[id].desc;
  const bool is_given = !state_->tensors[id].name.empty() || state_->tensors[id].data != nullptr;
  // An input's strides, or a constant's, may have gaps or repeats.
  const Dims chosen = strides.value_or(!is_given ? own.strides : dense_in_order_of(own, own.shape).strides);
  Signature("graph", {&chosen, 1}).add_output("an output", own);
  state_->outputs.push_back({id, chosen});
}

TensorDesc Graph::desc(Value value) const { return state_->tensors[index_of("graph", value)].desc; }

std::vector<std::string> Graph::input_names() const {
  std::vector<std::string> names;
  names.reserve(state_->inputs.size());
  for (const graph::Id input : state_->inputs) names.push_back(state_->tensors[input].name);
  return names;
}

Graph Graph::optimized(const GraphOptions& options) const {
  Graph result = *this;
  graph::State& state = *result.state_;
  graph::run_passes(state, options);
  // The values of the tensors that have gone must not be used again.
  std::vector<bool> is_result(state.tensors.size());
  for (const Node& node : state.nodes) {
    for (const graph::Id id : node.results) is_result[id] = true;
  }
  for (graph::Id id = 0; id < state.tensors.size(); ++id) {
    graph::Tensor& tensor = state.tensors[id];
    if (tensor.name.empty() && !tensor.data && !is_result[id]) tensor.serial = ~std::uint64_t{0};
  }
  return result;
}

}  // namespace tilewright
