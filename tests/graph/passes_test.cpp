#include "graph/graphs.h"

namespace tilewright::testing {
namespace {

using Value = Graph::Value;
using Options = std::vector<Graph::Option>;
using Outputs = std::vector<Output>;

class GraphPass : public ::testing::Test {
 protected:
  /// The operators that are left, after checking that the results are the same.
  std::string after(const std::string& pass, const std::vector<Value>& outputs) const {
    Graph finished = graph;
    for (const Value output : outputs) finished.output(output);
    const GraphOptions options{std::vector<std::string>{pass, "remove_dead_nodes"}};
    expect_same_results(finished, options);
    return operators_of(finished.optimized(options));
  }

  Value conv(Value input, const Options& options = {}) {
    return graph.add("conv", {input, random_constant(graph, random, DType::f32, {4, 4, 3, 3})}, options);
  }
  Value transpose(Value input, const Dims& perm) { return graph.add("transpose", {input}, {{"perm", perm}}); }
  Value sums(bool relu = false) {
    const Value bytes = graph.input({DType::i8, {2, 4, 5, 5}});
    return graph.add("quantized_conv_transpose", {bytes, random_constant(graph, random, DType::i8, {4, 7, 3, 3})},
                     {{"outputs", Outputs{{.dtype = DType::i32, .relu = relu}}}});
  }
  Value quantize(Value input, const Output& output, const std::string& layout = "channels_first") {
    return graph.add("quantize", {input}, {{"output", Outputs{output}}, {"layout", layout}});
  }

  Random random{1};
  Graph graph;
  Value x = graph.input({DType::f32, {2, 4, 6, 4}});
};

TEST_F(GraphPass, PermuteBecomesTransposeIfItNamesAnOrder) {
  const std::string pass = "permute_to_transpose";
  const Value by_order = graph.add("permute", {x}, {{"order", Dims{0, 3, 2, 1}}});
  const Value by_both = graph.add("permute", {x}, {{"order", Dims{0, 1, 2, 3}}, {"perm", Dims{2, 0, -1, 1}}});
  EXPECT_EQ(graph.desc(by_both).shape, (Dims{6, 2, 4, 4}));
  EXPECT_EQ(after(pass, {by_order, by_both}), "transpose transpose");
  EXPECT_EQ(after(pass, {graph.add("permute", {graph.input({DType::f32, {3}})})}), "permute");
}

TEST_F(GraphPass, TransposesInARowMerge) {
  const Value first = transpose(x, {1, 2, -1, 0});
  const Value last = transpose(graph.add("transpose", {first}), {0, 2, 1, 3});
  EXPECT_EQ(after("merge_transposes", {last}), "transpose");
  EXPECT_EQ(after("merge_transposes", {last, first}), "transpose transpose");
}

TEST_F(GraphPass, OnlyTrueIdentitiesAreDropped) {
  const std::string pass = "drop_identities";
  EXPECT_EQ(after(pass, {graph.add("relu", {transpose(x, {0, 1, -2, 3})})}), "activate");
  EXPECT_EQ(after(pass, {transpose(x, {0, 1, 2, 3})}), "");
  EXPECT_EQ(after(pass, {transpose(x, {0, 3, 2, 1})}), "transpose");
  EXPECT_EQ(after(pass, {transpose(graph.input({DType::f32, {2, 3}, {1, 2}}), {0, 1})}), "transpose");
}

TEST_F(GraphPass, OnlyZerosAroundTheSpatialAxesFoldIntoAConvolution) {
  const std::string pass = "fold_pads";
  const Margins spatial{{0, 0}, {0, 0}, {1, 2}, {4, 0}};
  const auto pad = [&](Value input, const Margins& pads, Options options = {}) {
    options.emplace_back("pads", pads);
    return graph.add("pad", {input}, options);
  };
  EXPECT_EQ(after(pass, {conv(pad(pad(x, spatial), spatial), {{"padding", 1}, {"stride", 2}})}), "conv");
  EXPECT_EQ(after(pass, {conv(pad(x, {{0, 0}, {1, 1}, {0, 2}, {0, 0}}), {{"layout", "channels_last"}})}), "conv");
  EXPECT_EQ(after(pass, {conv(pad(x, spatial, {{"value", 1}}))}), "pad conv");
  EXPECT_EQ(after(pass, {conv(pad(x, spatial, {{"mode", "edge"}}))}), "pad conv");
  EXPECT_EQ(after(pass, {conv(pad(x, spatial), {{"padding", Padding::same()}})}), "pad conv");
  EXPECT_EQ(after(pass, {conv(pad(x, {{1, 0}, {0, 0}, {1, 1}, {1, 1}}))}), "pad conv");
  EXPECT_EQ(after(pass, {conv(pad(x, {{0, 0}, {0, 0}, {-1, 1}, {1, 1}}), {{"padding", 1}})}), "pad conv");

  const Value padded = pad(x, spatial);
  const Value grad = graph.input(graph.desc(conv(padded)));
  EXPECT_EQ(after(pass, {graph.add("conv_weight_grad", {padded, grad}, {{"weight_shape", Dims{4, 4, 3, 3}}})}),
            "conv_weight_grad");
}

TEST_F(GraphPass, AnActivationFoldsIfItIsTheOnlyUse) {
  const std::string pass = "fold_activations";
  const Value y = conv(x);
  const Value relu = graph.add("relu", {y});
  Graph shared = graph;
  shared.output(y);
  shared.output(relu);
  EXPECT_EQ(operators_of(shared.optimized()), "conv activate");
  EXPECT_EQ(after(pass, {relu}), "conv");
  EXPECT_EQ(after(pass, {graph.add("silu", {relu})}), "conv activate");

  const std::vector<Value> norm = graph.add_all("group_norm", {x}, {{"groups", 2}, {"return_stats", true}});
  const Value silu = graph.add("silu", {norm[0]}, {{"slope", 1.7}});
  EXPECT_EQ(after(pass, {silu, graph.add("relu", {norm[1]})}), "group_norm activate");
}

TEST_F(GraphPass, OneOrTwoQuantizersFoldIntoTheirConvolution) {
  const std::string pass = "fold_quantizers";
  const std::string fused = "quantized_conv_transpose";
  const Output bytes{.dtype = DType::i8, .scale = {0.5}, .zero_point = {3}};
  const Output by_channel{.dtype = DType::f16, .scale = {1, 2, 3, 4, 5, 6, 7}, .relu = true};
  EXPECT_EQ(after(pass, {quantize(sums(true), bytes)}), fused);
  const Value twice = sums();
  EXPECT_EQ(after(pass, {quantize(twice, bytes, "channels_last"), quantize(twice, by_channel)}), fused);
  const Value kept = sums();
  EXPECT_EQ(after(pass, {kept, quantize(kept, bytes)}), fused);
  const Value thrice = sums();
  EXPECT_EQ(after(pass, {thrice, quantize(thrice, bytes), quantize(thrice, by_channel)}),
            fused + " quantize quantize");
  EXPECT_EQ(after(pass, {quantize(sums(), by_channel, "channels_last")}), fused + " quantize");
}

TEST_F(GraphPass, OnlyConstantWeightsArePacked) {
  const auto is_packed = [&](Value y) {
    Graph finished = graph;
    finished.output(y);
    EXPECT_EQ(results_of(plan_graph(finished)), results_of(plan_graph(finished, kNoPasses)));
    return to_string(finished.optimized()).find("packed weight") != std::string::npos;
  };
  EXPECT_TRUE(is_packed(conv(x, {{"bias", random_constant(graph, random, DType::f32, {4})}})));
  EXPECT_FALSE(is_packed(graph.add("conv", {x, graph.input({DType::f32, {4, 4, 3, 3}})})));
}

TEST_F(GraphPass, DeadNodesAndTheirConstantsGo) {
  graph.add("softmax", {conv(x)});
  graph.output(graph.add("relu", {x}));
  EXPECT_EQ(to_string(graph.optimized({std::vector<std::string>{"remove_dead_nodes"}})),
            "x0 = input -> float32 (2, 4, 6, 4)\n"
            "%4 = activate(x0, activation=relu) -> float32 (2, 4, 6, 4)\n"
            "return %4\n");
}

}  // namespace
}  // namespace tilewright::testing
