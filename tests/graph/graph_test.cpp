#include "graph/buffers.h"
#include "graph/graphs.h"

namespace tilewright::testing {
namespace {

using Value = Graph::Value;

TEST(Graphs, AChainWorksInPlace) {
  Graph graph;
  const TensorDesc desc(DType::f32, {256, 256});
  Value value = graph.input(desc);
  for (int i = 0; i < 10; ++i) value = graph.add("relu", {value});
  graph.output(value);
  const auto bytes = static_cast<std::int64_t>(plan_graph(graph).workspace_bytes());
  EXPECT_EQ(bytes / desc.dense_bytes(), 1);
}

TEST(Graphs, BuffersThatLiveAtOnceNeverMeet) {
  for_random_cases(200, [](Random& random) {
    std::vector<graph::Buffer> buffers(random.between(0, 30));
    for (graph::Buffer& buffer : buffers) {
      const auto first = static_cast<std::size_t>(random.between(0, 60));
      buffer = {random.between(0, 1000), first,
                first + static_cast<std::size_t>(random.between(0, random.one_in(3) ? 40 : 6))};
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
  EXPECT_TRUE(fails_with([&] { graph.add("reshape", {x}, {{"shape", Dims{4, -1}}}); }, {"(4, -1)", "6 elements"}));
  EXPECT_TRUE(fails_with([&] { graph.add("reshape", {x}); }, {"reshape: shape must be"}));
  EXPECT_TRUE(fails_with([&] { graph.add("slice", {x}, {{"step", 0}}); }, {"slice: step is 0"}));
  EXPECT_TRUE(fails_with([&] { graph.add("slice", {x}, {{"axis", 2}}); }, {"slice: axis is 2"}));
  EXPECT_TRUE(fails_with([&] { graph.output(x, Dims{1, 1}); }, {"must not overlap"}));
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
