#include <map>

#include "graph/buffers.h"
#include "graph/graphs.h"

namespace tilewright::testing {
namespace {

using Value = Graph::Value;

/// In float64, so that rounding stays small however the nodes compound it.
void add_random_float_node(Graph& graph, std::vector<Value>& values, Random& random) {
  const Value x = random.one_in(4) ? values[random.between(0, std::ssize(values) - 1)] : values.back();
  const Dims shape = graph.desc(x).shape;
  const std::int64_t kind = random.between(0, graph.desc(x).elements() > 2000 ? 4 : 8);
  const std::int64_t channels = random.between(1, 5);
  const auto constant = [&](const Dims& lengths) { return random_constant(graph, random, DType::f64, lengths); };
  const auto margin = [&] { return Margin{random.between(0, 2), random.between(0, 2)}; };
  const auto add = [&](std::string_view op, const std::vector<Value>& inputs,
                       const std::vector<Graph::Option>& options) {
    values.push_back(graph.add(op, inputs, options));
  };
  switch (kind) {
    case 0: return add("transpose", {x}, {{"perm", random.one_in(3) ? Dims{0, 1, 2, 3} : random.permutation(4)}});
    case 1: return add("permute", {x}, {{"order", random.permutation(4)}});
    case 2: return add(random.pick({"relu", "silu"}), {x}, {});
    case 3: return add("group_norm", {x}, {{"groups", 1}, {"bias", constant({shape[1]})}, {"eps", 0.1}});
    case 4: return add("max_pool", {x}, {{"kernel", 2}, {"ceil_mode", true}, {"padding", Padding::same()}});
    case 5:
    case 6:
      return add("pad", {x},
                 {{"pads", Margins{{}, {}, margin(), margin()}}, {"mode", random.one_in(5) ? "edge" : "constant"}});
    case 7: return add("conv_transpose", {x, constant({shape[1], channels, 2, 2})}, {{"stride", 2}});
    default:
      return add("conv", {x, constant({channels, shape[1], 3, 3})},
                 {{"padding", 1}, {"bias", constant({channels})}});
  }
}

void add_random_quantized_outputs(Graph& graph, Random& random) {
  const Value x = graph.input({DType::i8, {1, 3, 4, 4}});
  const Value sums =
      graph.add("quantized_conv_transpose", {x, random_constant(graph, random, DType::i8, {3, 2, 3, 3})},
                {{"outputs", std::vector<Output>{{.dtype = DType::i32, .relu = random.one_in(3)}}}});
  for (std::int64_t left = random.between(1, 3); left > 0; --left) {
    const Output output{
        .dtype = random.pick({DType::i8, DType::u8, DType::f16}), .scale = {0.3F}, .relu = random.one_in(2)};
    graph.output(graph.add("quantize", {sums}, {{"output", std::vector{output}}}));
  }
  if (random.one_in(4)) graph.output(sums);
}

TEST(Graphs, RandomOnesGiveTheSameResultsWithAndWithoutThePasses) {
  std::map<std::string_view, int> changes;
  int cases = 0;
  for_random_cases(300, [&](Random& random) {
    ++cases;
    Graph graph;
    const Dims shape{random.between(1, 2), random.between(1, 4), random.between(2, 6), random.between(2, 6)};
    std::vector values{graph.input({DType::f64, shape, random_strides(random, shape, Role::output)})};
    for (std::int64_t left = random.between(1, 10); left > 0; --left) add_random_float_node(graph, values, random);
    graph.output(values.back());
    while (random.one_in(2)) graph.output(values[random.between(0, std::ssize(values) - 1)]);
    if (random.one_in(3)) add_random_quantized_outputs(graph, random);

    expect_same_results(graph, kNoPasses);
    expect_same_results(graph, {}, {.target = tiny_target(instruction_sets().back())});
    for (const std::string_view pass : graph_passes()) {
      const Graph before = graph;
      graph = graph.optimized({std::vector{std::string(pass)}});
      changes[pass] += static_cast<int>(to_string(graph) != to_string(before));
      expect_same_results(before, {std::vector{std::string(pass)}});
    }
  });
  for (const auto& [pass, count] : changes) EXPECT_TRUE(count > 0 || cases == 1) << pass;
}

TEST(Graphs, AChainNeedsOnlyTwoBuffers) {
  Graph graph;
  const TensorDesc desc(DType::f32, {256, 256});
  Value value = graph.input(desc);
  for (int i = 0; i < 10; ++i) value = graph.add("relu", {value});
  graph.output(value);
  const auto bytes = static_cast<std::int64_t>(plan_graph(graph).workspace_bytes());
  EXPECT_EQ(bytes / desc.dense_bytes(), 2);
}

TEST(Graphs, BuffersThatLiveAtOnceNeverMeet) {
  for_random_cases(200, [](Random& random) {
    std::vector<graph::Buffer> buffers(random.between(0, 30));
    for (graph::Buffer& buffer : buffers) {
      const auto first = static_cast<std::size_t>(random.between(0, 20));
      buffer = {random.between(0, 1000), first, first + static_cast<std::size_t>(random.between(0, 6))};
    }
    const std::int64_t total = graph::place_buffers(buffers);
    for (const graph::Buffer& a : buffers) {
      EXPECT_EQ(a.offset % 64, 0);
      EXPECT_LE(a.offset + a.bytes, total);
      for (const graph::Buffer& b : std::span(buffers.data(), &a)) {
        const bool together = std::max(a.first_step, b.first_step) <= std::min(a.last_step, b.last_step);
        EXPECT_FALSE(together && std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes));
      }
    }
  });
}

TEST(Graphs, OutputsMayBeInputsConstantsRepeatsAndStrided) {
  Graph graph;
  Tensor numbers(DType::f32, {2, 2}, {1, -2, 3, -4});
  const Value constant = graph.constant(numbers.view());
  numbers.assign({0, 0, 0, 0});
  const Value relu = graph.add("relu", {constant});
  for (const Value value : {constant, relu, relu, graph.add("transpose", {relu})}) graph.output(value);
  const Plan plan = plan_graph(graph, {}, {.output_strides = {{2, 1}, {-1, 5}, {1, 2}, {2, 1}}});
  EXPECT_EQ(plan.outputs()[1].strides, (Dims{-1, 5}));
  EXPECT_EQ(results_of(plan), (std::vector<Values>{{1, -2, 3, -4}, {1, 0, 3, 0}, {1, 0, 3, 0}, {1, 3, 0, 0}}));
}

TEST(Graphs, MistakesAreNamedAndChangeNothing) {
  Graph graph;
  const Value x = graph.input({DType::f32, {2, 3}}, "image");
  const Value foreign = Graph().input({DType::f32, {2, 3}});
  const Value dead = graph.add("relu", {x});
  const std::string before = to_string(graph);
  EXPECT_TRUE(fails_with([&] { graph.add("gelu", {x}); }, {"'gelu'", "softmax"}));
  EXPECT_TRUE(fails_with([&] { graph.add("softmax", {x, x}); }, {"softmax: got 2 inputs"}));
  EXPECT_TRUE(fails_with([&] { graph.add("softmax", {x}, {{"dim", 0}}); }, {"'dim'", "axis"}));
  EXPECT_TRUE(fails_with([&] { graph.add("softmax", {x}, {{"axis", 2}}); }, {"softmax: axis is 2"}));
  EXPECT_TRUE(fails_with([&] { graph.add("softmax", {x}, {{"axis", x}}); }, {"axis", "an integer"}));
  EXPECT_TRUE(fails_with([&] { graph.add("softmax", {x}, {{"axis", 0}, {"axis", 1}}); }, {"twice"}));
  EXPECT_TRUE(fails_with([&] { graph.add("softmax", {foreign}); }, {"another graph"}));
  EXPECT_TRUE(fails_with([&] { graph.optimized().output(dead); }, {"another graph"}));
  EXPECT_TRUE(fails_with([&] { graph.input({DType::f32, {-1}}); }, {"x1", "negative"}));
  EXPECT_TRUE(fails_with([&] { graph.input({DType::f32, {1}}, "image"); }, {"'image'"}));
  EXPECT_TRUE(fails_with([&] { plan_graph(graph); }, {"no output"}));
  EXPECT_EQ(to_string(graph), before);

  graph.output(dead);
  EXPECT_TRUE(fails_with([&] { graph.optimized({std::vector<std::string>{"fuse"}}); }, {"'fuse'", "fold_pads"}));
  Tensor wrong({DType::f32, {3, 2}});
  Tensor right({DType::f32, {2, 3}});
  EXPECT_TRUE(fails_with([&] { plan_graph(graph).run({wrong.view()}, {right.view()}); }, {"graph: image is"}));
  EXPECT_TRUE(fails_with([&] { plan_graph(graph).run({right.view()}, {right.view()}); }, {"out overlaps image"}));
}

}  // namespace
}  // namespace tilewright::testing
