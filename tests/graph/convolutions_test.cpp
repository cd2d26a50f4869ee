// The passes that move the work around a convolution into it.
#include "graph/graphs.h"

namespace tilewright::testing {
namespace {

using Value = Graph::Value;
using Options = std::vector<Graph::Option>;

class AroundConvolutions : public ::testing::Test {
 protected:
  /// The steps of a plan for the CPU, after checking its results with large and with tiny caches.
  std::string steps(const std::vector<Value>& outputs) const {
    Graph finished = graph;
    for (const Value output : outputs) finished.output(output);
    const GraphOptions alive{std::vector<std::string>{"remove_dead_nodes"}};
    finished = finished.optimized(alive);
    expect_same_results(finished);
    expect_same_results(finished, {}, {.target = tiny_target(instruction_sets().back())});
    return steps_of(plan_graph(finished));
  }

  Value constant(const Dims& shape) { return random_constant(graph, random, dtype, shape); }
  Value input(const Dims& shape) { return graph.input({dtype, shape}); }
  Value formula(const std::string& text, const std::vector<Value>& operands) {
    return graph.add("elementwise", operands, {{"expr", text}});
  }
  Value conv(Value x, const Dims& filters, const Options& options = {{"padding", Padding::same()}}) {
    return graph.add("conv", {x, constant(filters)}, options);
  }
  Value resize(Value x, const std::vector<double>& scale, Options options = {}) {
    options.emplace_back("scale", OptionValue(scale));
    return graph.add("resize", {x}, options);
  }
  Value pad(Value x, const Margins& pads, const std::string& mode) {
    return graph.add("pad", {x}, {{"pads", pads}, {"mode", mode}});
  }
  /// A planar input, which a convolution of three taps stages.
  Value planes() { return input({2, 16, 7, 9}); }
  /// A convolution's result in channels-last. By default it is large enough for the statistics to be gathered.
  Value features(std::int64_t images = 1, std::int64_t side = 23) {
    return conv(graph.input({dtype, {images, 2, side, side}, {2 * side * side, 1, 2 * side, 2}}), {16, 2, 3, 1});
  }

  Random random{1};
  Graph graph;
  DType dtype = DType::f32;
};

TEST_F(AroundConvolutions, NearestUpsamplingFoldsIntoTheWeight) {
  const std::string folded = "conv_transpose";
  EXPECT_EQ(
      steps({conv(resize(input({2, 3, 5, 6}), {2}), {4, 3, 3, 3}, {{"padding", 1}, {"bias", constant({4})}})}),
      folded);
  EXPECT_EQ(steps({conv(resize(input({1, 2, 3, 4, 5}), {1, 2, 4}), {3, 2, 2, 3, 4})}), folded);
  EXPECT_EQ(steps({conv(resize(input({1, 2, 20}), {8}), {3, 2, 7}, {{"padding", Padding{Margin{0, 6}}}})}), folded);
  const Options last{{"layout", "channels_last"}};
  EXPECT_EQ(steps({graph.add("relu", {conv(resize(input({1, 5, 6, 3}), {2}, last), {4, 3, 3, 3}, last)})}), folded);
  const Value by_size = graph.add("resize", {input({1, 3, 5, 6})}, {{"size", Dims{10, 12}}});
  EXPECT_EQ(steps({conv(pad(by_size, {{}, {}, {1, 1}, {1, 0}}, "constant"), {4, 3, 3, 3}, {})}), folded);
  EXPECT_TRUE(steps({graph.add("conv", {by_size, input({4, 3, 3, 3})})}).ends_with(folded));
}

TEST_F(AroundConvolutions, AnUpsampledPartOfAConcatenationFoldsOnceItIsSplit) {
  const Value joined =
      graph.add("concat", {resize(input({1, 16, 8, 8}), {2}), input({1, 16, 16, 16})}, {{"axis", 1}});
  EXPECT_EQ(steps({conv(joined, {16, 32, 3, 3})}), "conv conv_transpose");
}

TEST_F(AroundConvolutions, OtherResizingStays) {
  const std::string apart = "resize conv";
  const Value x = input({1, 2, 8, 9});
  const Dims filters{2, 2, 3, 3};
  EXPECT_EQ(steps({conv(resize(x, {2}, {{"mode", "linear"}}), filters)}), apart);
  EXPECT_EQ(steps({conv(resize(x, {3}), filters)}), apart);
  EXPECT_EQ(steps({conv(resize(input({1, 2, 70, 3}), {2.01}), filters)}), apart);
  EXPECT_EQ(steps({conv(resize(x, {2}), {2, 2, 1, 1})}), apart);
  EXPECT_EQ(steps({conv(resize(x, {2}), {2, 1, 3, 3}, {{"groups", 2}})}), apart);
  for (const Graph::Option& option :
       Options{{"stride", 2}, {"dilation", 2}, {"padding", 3}, {"precision", "direct"}})
    EXPECT_EQ(steps({conv(resize(x, {2}), filters, {option})}), apart) << option.name;
  EXPECT_EQ(steps({conv(resize(input({1, 32, 2, 2}), {2}), {2, 32, 3, 3})}), apart);
}

TEST_F(AroundConvolutions, PadsThatRepeatCellsAreReadWhileStaging) {
  const Dims filters{16, 16, 3, 3};
  for (const std::string mode : {"reflect", "symmetric", "edge", "circular"})
    EXPECT_EQ(steps({conv(pad(planes(), {{}, {}, {1, 2}, {11, 0}}, mode), filters)}), "conv") << mode;
  const Value x = planes();
  EXPECT_EQ(steps({conv(pad(graph.add("silu", {x}), {{}, {}, {1, 1}, {1, 1}}, "reflect"), filters, {})}), "conv");
  EXPECT_EQ(steps({conv(pad(x, {{}, {}, {-1, 1}, {1, 1}}, "reflect"), filters)}), "pad conv");
  EXPECT_EQ(steps({conv(pad(x, {{1, 0}, {}, {1, 1}, {1, 1}}, "reflect"), filters)}), "pad conv");
}

TEST_F(AroundConvolutions, AFormulaBecomesThePrologueOfAllItsReadersOrOfNone) {
  const Value x = planes();
  const Dims filters{16, 16, 3, 3};
  const Value snake = formula("b + c * sin(b * a) ** 2 + 1", {constant({16, 1, 1}), x, input({2, 16, 1, 1})});
  const Value leaky = formula("leaky_relu(a, 0.1)", {x});
  EXPECT_EQ(steps({conv(snake, filters)}), "conv");
  EXPECT_EQ(steps({graph.add("conv_transpose", {leaky, constant(filters)}, {{"stride", 2}})}), "conv_transpose");
  EXPECT_EQ(steps({formula("a + b", {conv(leaky, filters), x})}), "conv");
  EXPECT_EQ(steps({conv(leaky, filters), conv(leaky, filters)}), "conv conv");
  EXPECT_EQ(steps({conv(snake, filters), conv(snake, filters)}), "elementwise conv conv");
  EXPECT_EQ(steps({conv(leaky, filters), leaky}), "elementwise conv");
  EXPECT_EQ(steps({formula("a + b", {conv(leaky, filters), leaky})}), "elementwise conv");
  EXPECT_EQ(steps({conv(formula("a * b", {x, constant({7, 1})}), filters)}), "elementwise conv");
}

TEST_F(AroundConvolutions, AConvolutionKeepsItsStrategy) {
  const Value activated = graph.add("relu", {planes()});
  EXPECT_EQ(steps({conv(activated, {16, 1, 3, 3}, {{"groups", 16}})}), "activate conv");
  const Options last{{"layout", "channels_last"}};
  EXPECT_EQ(steps({conv(graph.add("relu", {input({1, 6, 6, 16})}), {16, 16, 1, 1}, last)}), "activate conv");
}

TEST_F(AroundConvolutions, APrologueComparesInTheTypeOfX) {
  dtype = DType::bf16;
  // 3.001 is 3 in bfloat16.
  EXPECT_EQ(steps({conv(formula("where(a < 3.001, a, 0)", {planes()}), {16, 16, 1, 3})}), "conv");
}

TEST_F(AroundConvolutions, ANormIsMeasuredByTheConvolutionBeforeIt) {
  const Options affine{{"groups", 4}, {"weight", constant({16})}, {"bias", constant({16})}, {"activation", "silu"}};
  const auto pooled = [&](Value x) { return graph.add("max_pool", {x}, {{"kernel", 2}}); };
  // The first formula multiplies each channel's gain by its weight.
  EXPECT_EQ(steps({pooled(graph.add("group_norm", {features(2)}, affine))}),
            "conv elementwise elementwise max_pool");
  const Value y = features(2);
  const Value with_residual = formula("a + b", {graph.add("batch_norm", {y}, {{"eps", 3.0}}), y});
  EXPECT_EQ(steps({pooled(with_residual)}), "conv elementwise max_pool");
  const Value other = graph.add("group_norm", {y}, {{"groups", 2}});
  EXPECT_EQ(steps({pooled(with_residual), pooled(other)}), "conv elementwise group_norm max_pool max_pool");

  const std::vector<Value> all = graph.add_all("group_norm", {y}, {{"groups", 2}, {"return_stats", true}});
  EXPECT_EQ(steps({pooled(all[0]), all[1]}), "conv group_norm max_pool");
  EXPECT_EQ(steps({graph.add("group_norm", {features(1, 4)}, affine)}), "conv group_norm");
  dtype = DType::f64;
  EXPECT_EQ(steps({graph.add("batch_norm", {features()})}), "conv batch_norm");
}

TEST_F(AroundConvolutions, ANormBetweenTwoConvolutionsTakesNoStep) {
  const Value norm = graph.add("group_norm", {features()}, {{"groups", 16}, {"activation", "leaky_relu"}});
  EXPECT_EQ(steps({conv(norm, {16, 16, 3, 3})}), "conv conv");
}

TEST_F(AroundConvolutions, OtherBackEndsKeepTheirOperators) {
  dtype = DType::f16;
  const Value y = conv(input({1, 16, 23, 23}), {16, 16, 3, 1});
  const Value norm = graph.add("group_norm", {y}, {{"groups", 4}, {"activation", "relu"}});
  graph.output(conv(pad(norm, {{}, {}, {1, 1}, {1, 1}}, "reflect"), {16, 16, 3, 3}));
  EXPECT_EQ(operators_of(graph.optimized()), "conv group_norm pad conv");
  EXPECT_EQ(steps_of(plan_graph(graph, {}, {.backend = Backend::ascend910b_sim})), "conv group_norm pad conv");
}

}  // namespace
}  // namespace tilewright::testing
