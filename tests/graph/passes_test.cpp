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

  Value formula(const std::string& text, const std::vector<Value>& operands) {
    return graph.add("elementwise", operands, {{"expr", text}});
  }
  Value reshape(Value input, const Dims& shape) { return graph.add("reshape", {input}, {{"shape", shape}}); }
  Value constant(const Dims& shape) { return random_constant(graph, random, DType::f32, shape); }
  Value mean(Value input, std::int64_t axis) {
    return graph.add("mean", {input}, {{"axes", axis}, {"keepdims", true}});
  }

  /// The same after all the passes.
  std::string after_all(const std::vector<Value>& outputs) const {
    Graph finished = graph;
    for (const Value output : outputs) finished.output(output);
    expect_same_results(finished);
    return operators_of(finished.optimized());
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
  EXPECT_EQ(after(pass, {transpose(graph.input({DType::f32, {2, 3}, {1, 2}}), {0, 1})}), "");
  EXPECT_EQ(after(pass, {graph.add("slice", {x}, {{"axis", 2}, {"stop", 9}})}), "");
  EXPECT_EQ(after(pass, {graph.add("slice", {x}, {{"axis", 2}, {"step", -1}})}), "slice");
  EXPECT_EQ(after(pass, {formula("a * 1", {formula("a / 1.0", {x})})}), "");
  EXPECT_EQ(after(pass, {formula("1.0 / a", {formula("a * a + 1", {x})})}), "elementwise elementwise");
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

TEST_F(GraphPass, FormulasInARowFuseUnlessTheirValueIsNeededOrRepeated) {
  const Value sum = formula("a + 1", {x});
  EXPECT_EQ(after_all({formula("a * b", {formula("tanh(a)", {sum}), formula("a * a", {sum})})}), "elementwise");
  EXPECT_EQ(after_all({formula("tanh(a)", {sum}), sum}), "elementwise elementwise");
  const Value small = formula("exp(a)", {graph.input({DType::f32, {4}})});
  EXPECT_EQ(after_all({formula("a * b", {x, small})}), "elementwise elementwise");
}

TEST_F(GraphPass, FusionKeepsTheWrappingAndRoundingThatResultsDependOn) {
  const Value bytes = graph.input({DType::i8, {50}});
  EXPECT_EQ(after_all({formula("a < 0", {formula("a * 100", {bytes})})}), "elementwise");
  const Value halves = graph.input({DType::bf16, {50}});
  EXPECT_EQ(after_all({formula("a == 1.1", {formula("a * 0.55", {halves})})}), "elementwise");
  EXPECT_EQ(after_all({formula("floor(a)", {formula("a * 0.9999", {halves})})}), "elementwise");
}

TEST_F(GraphPass, AResidualBlockIsItsConvolutions) {
  const auto normed = [&](Value input) {
    return graph.add("batch_norm", {input},
                     {{"mean", constant({4})},
                      {"variance", formula("a * a + 1", {constant({4})})},
                      {"weight", constant({4})},
                      {"bias", constant({4})}});
  };
  const Value inner = graph.add("relu", {normed(conv(x, {{"padding", 1}}))});
  const Value block = formula("relu(a)", {formula("a + b", {normed(conv(inner, {{"padding", 1}})), x})});
  EXPECT_EQ(after_all({block}), "conv conv");
  graph.output(block);
  EXPECT_NE(to_string(graph.optimized()).find("epilogue=relu(a + b) with x0"), std::string::npos);
}

TEST_F(GraphPass, AFormulaReachesAProductThroughViews) {
  const Value rows = reshape(transpose(x, {0, 2, 3, 1}), {-1, 4});
  const Value y = transpose(reshape(graph.add("matmul", {rows, constant({4, 4})}), {2, 6, 4, 4}), {0, 3, 1, 2});
  const std::string left = after_all({formula("a + b", {formula("a * b", {y, constant({4, 1, 1})}), x})});
  EXPECT_EQ(left.find("elementwise"), std::string::npos) << left;
}

TEST_F(GraphPass, GeluIsFoundHoweverItIsSpelt) {
  const auto text_of = [&](Value y) {
    after_all({y});
    Graph finished = graph;
    finished.output(y);
    return to_string(finished.optimized());
  };
  const Value gate = formula("a + 1", {formula("erf(a)", {formula("a / 1.4142135623730951", {x})})});
  EXPECT_NE(text_of(formula("a * b", {formula("a * 0.5", {x}), gate})).find("gelu(a)"), std::string::npos);
  for (const std::string inner :
       {"0.7978845608 * (a + 0.044715 * a ** 3)", "a * 0.7978845608 * (1 + 0.044715 * a * a)"})
    EXPECT_NE(text_of(formula("0.5 * a * (1 + tanh(" + inner + "))", {x})).find("gelu_tanh(a)"), std::string::npos);
  EXPECT_NE(text_of(formula("a * sigmoid(1.702 * a)", {x})).find("silu(a, 1.702)"), std::string::npos);
  EXPECT_EQ(text_of(formula("0.5 * a * (1 + erf(a / 1.41))", {x})).find("gelu"), std::string::npos);
}

TEST_F(GraphPass, NormsAreFoundWithTheirWeights) {
  const auto normed = [&](std::int64_t axis, std::int64_t variance_axis) {
    const Value centre = mean(x, axis);
    const Value variance = mean(formula("a ** 2", {formula("a - b", {x, centre})}), variance_axis);
    return formula("a / b", {formula("a - b", {x, centre}), formula("sqrt(a + 0.5)", {variance})});
  };
  EXPECT_EQ(after_all({formula("a + b", {formula("a * b", {constant({4}), normed(-1, -1)}), constant({4})})}),
            "layer_norm");
  EXPECT_EQ(after_all({normed(1, 1)}), "transpose layer_norm transpose");
  EXPECT_EQ(after_all({normed(2, -1)}), "mean elementwise rms_norm");
  EXPECT_EQ(after_all({formula("a * rsqrt(b + 1)", {x, mean(formula("a * a", {x}), -1)})}), "rms_norm");
  EXPECT_EQ(after_all({reshape(graph.add("batch_norm", {reshape(x, {1, 8, 6, 4})}, {{"bias", constant({8})}}),
                               {2, 4, 6, 4})}),
            "group_norm");
}

TEST_F(GraphPass, AttentionIsFoundAndAHiddenRowStaysNan) {
  const Value heads = reshape(x, {8, 6, 4});
  const Value product = graph.add("matmul", {heads, reshape(transpose(x, {0, 1, 3, 2}), {8, 4, 6})});
  const Value scores = formula("a / 8", {reshape(product, {2, 4, 6, 6})});
  const auto attend = [&](Value logits) {
    return reshape(graph.add("matmul", {reshape(graph.add("softmax", {logits}), {8, 6, 6}), heads}), {2, 4, 6, 4});
  };
  EXPECT_EQ(after_all({attend(scores)}), "attention");
  EXPECT_EQ(after_all({attend(scores), scores}).find("attention"), std::string::npos);
  const Value hidden = graph.constant(Tensor(DType::boolean, {6, 1}, {0, 1, 0, 0, 1, 0}).view());
  EXPECT_EQ(after_all({attend(formula("where(a, -inf, b)", {hidden, scores}))}), "attention elementwise");
  EXPECT_EQ(after_all({attend(formula("where(a, -1e9, b)", {hidden, scores}))}).find("attention"),
            std::string::npos);
}

TEST_F(GraphPass, ALargeResultOfSmallConstantsIsNotKept) {
  const auto outer = [&](std::int64_t n) { return formula("a * b", {constant({n, 1}), constant({n})}); };
  EXPECT_EQ(after_all({graph.add("sum", {outer(8)})}), "");
  EXPECT_EQ(after_all({graph.add("sum", {outer(520)})}), "elementwise sum");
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
