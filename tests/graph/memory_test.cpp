// Where a graph's values lie, and what its plans share.
#include <map>

#include "graph/graphs.h"
#include "graph/weight_budget.h"
#include "plan/plan_state.h"

namespace tilewright::testing {
namespace {

using Value = Graph::Value;

class GraphMemory : public ::testing::Test {
 protected:
  Value conv(Value input, std::int64_t channels) {
    const Dims shape{channels, graph.desc(input).shape[1], 1, 1};
    return graph.add("conv", {input, random_constant(graph, random, DType::f32, shape)});
  }
  Plan plan(Value output) {
    graph.output(output);
    expect_same_results(graph);
    return plan_graph(graph);
  }

  Random random{1};
  Graph graph;
  Value x = graph.input({DType::f32, {1, 32, 6, 8}});
};

TEST_F(GraphMemory, ViewsTakeNoStep) {
  const Value tokens = graph.add("transpose", {graph.add("reshape", {conv(x, 32)}, {{"shape", Dims{32, 48}}})});
  const Value some = graph.add("slice", {tokens}, {{"start", 40}, {"step", -2}});
  const Value sums = graph.add("softmax", {graph.add("broadcast_to", {some}, {{"shape", Dims{2, 21, 32}}})});
  EXPECT_EQ(steps_of(plan(graph.add("reshape", {sums}, {{"shape", Dims{-1}}}))), "conv softmax");
}

TEST_F(GraphMemory, AReshapeThatStridesCannotExpressIsOneCopy) {
  const Value flat = graph.add("reshape", {graph.add("transpose", {x})}, {{"shape", Dims{-1}}});
  EXPECT_EQ(steps_of(plan(flat)), "broadcast_to");
}

TEST_F(GraphMemory, NodesWriteIntoTheirConcatenation) {
  const Value first = graph.add("group_norm", {conv(x, 32)}, {{"groups", 4}});
  const Value joined = graph.add("concat", {conv(first, 48), first}, {{"axis", 1}});
  EXPECT_EQ(steps_of(plan(conv(joined, 8))), "conv group_norm conv conv");
}

TEST_F(GraphMemory, WorkInPlaceOnAConcatenationSparesAPartThatIsReadLater) {
  const Value part = graph.add("softmax", {x});
  const Value joined = graph.add("softmax", {graph.add("concat", {part, x}, {{"axis", 1}})});
  graph.output(joined);
  plan(graph.add("matmul", {graph.add("slice", {joined}, {{"axis", 1}, {"stop", 32}}),
                            graph.add("transpose", {part}, {{"perm", Dims{0, 1, 3, 2}}})}));
}

TEST_F(GraphMemory, ConvolutionsPassOnChannelsLast) {
  struct Layouts : StepObserver {
    void before(const Plan& step) override { channel_strides.push_back(step.outputs()[0].strides[1]); }
    void after(const Plan& /*step*/) override { ++finished; }
    std::vector<std::int64_t> channel_strides;
    int finished = 0;
  } layouts;
  const Plan planned = plan(conv(graph.add("max_pool", {conv(x, 16)}, {{"kernel", 2}}), 16));
  Tensor result(planned.outputs()[0]);
  planned.run({Tensor(planned.inputs()[0]).view()}, {result.view()}, {.observer = &layouts});
  EXPECT_EQ(layouts.channel_strides, (std::vector<std::int64_t>{1, 1, 12}));
  EXPECT_EQ(layouts.finished, 3);
}

TEST_F(GraphMemory, ASkipConnectionNeedsTwoLargeTensorsAtATime) {
  const auto layer = [&](Value input) {
    const Dims shape{40, graph.desc(input).shape[1], 3, 3};
    const Tensor weight(DType::f32, shape, normal_values(random, TensorDesc(DType::f32, shape).elements(), 0.1));
    return graph.add("silu", {graph.add("conv", {input, graph.constant(weight.view())}, {{"padding", 1}})});
  };
  const Value skip = layer(graph.input({DType::f32, {1, 1, 30, 22}}));
  const Value up =
      graph.add("resize", {graph.add("max_pool", {skip}, {{"kernel", 2}})}, {{"scale", 2}, {"mode", "linear"}});
  const Plan planned =
      plan(graph.add("amax", {layer(graph.add("concat", {up, skip}, {{"axis", 1}}))}, {{"axes", 1}}));
  EXPECT_EQ(steps_of(planned), "conv conv max_pool resize conv amax");
}

TEST_F(GraphMemory, BranchesThatWereAddedSideBySideRunOneAfterTheOther) {
  const TensorDesc large(DType::f32, {64, 1024});
  const Value input = graph.input(large);
  std::vector<Value> branches;
  branches.reserve(8);
  for (int i = 0; i < 8; ++i) branches.push_back(graph.add("softmax", {input}));
  for (Value& branch : branches) branch = graph.add("amax", {branch}, {{"axes", 1}});
  EXPECT_LT(plan(graph.add("concat", branches)).workspace_bytes(), 2 * large.dense_bytes());
}

// A borrowed constant must not change. Here it does, to show which plans pack it again.
TEST(GraphConstants, PlansForOtherShapesShareAFoldedAndPackedWeightWhileOneOfThemLives) {
  Tensor weight(DType::f32, {16, 16, 1}, Values(256, 1));
  const Constant shared = Constant::borrow(weight.view(), nullptr);
  const auto plan_for = [&](std::int64_t length) {
    Graph graph;
    const Value doubled = graph.add("elementwise", {graph.constant(shared)}, {{"expr", "a * 2"}});
    graph.output(graph.add("conv", {graph.input({DType::f32, {1, 16, length}, {0, 1, 16}}), doubled}));
    return plan_graph(graph);
  };
  const auto is_all_zero = [](const Plan& plan) { return largest_magnitude(results_of(plan)[0]) == 0; };
  std::optional first = plan_for(40);
  weight.assign(Values(256, 0));
  EXPECT_FALSE(is_all_zero(plan_for(57)));
  first.reset();
  EXPECT_TRUE(is_all_zero(plan_for(57)));
}

TEST(GraphConstants, AWeightMayGrowByItsLayersShareOfTheWork) {
  Random random(1);
  Graph graph;
  for (const std::int64_t length : {10, 990}) {
    const Value weight = random_constant(graph, random, DType::f32, {20, 50, 1});
    graph.output(graph.add("conv", {graph.input({DType::f32, {1, 50, length}}), weight}));
  }
  const graph::WeightBudget budget(graph.state());
  std::vector<std::int64_t> limits;
  for (const graph::Node& node : graph.state().nodes) {
    PlanOptions how;
    budget.expect_constant_weight(node, how);
    limits.push_back(how.most_packed_bytes);
  }
  // Each weight has 4,000 bytes, and 64,000 more are shared out.
  EXPECT_EQ(limits, (std::vector<std::int64_t>{4'640, 67'360}));
}

/// Plans for many shapes of x and by every strategy. Those that name the same form must take each other's weight.
void expect_forms_are_true(Random& random, const Tensor& weight, const std::function<TensorDesc()>& draw_x,
                           const std::function<Plan(const TensorDesc&, const PlanOptions&)>& planner) {
  std::map<std::pair<std::string, std::int64_t>, Plan> packers;
  for (int round = 0; round < 5; ++round) {
    const TensorDesc desc = draw_x();
    Tensor x(desc);
    x.assign(normal_values(random, desc.elements()));
    const Plan chosen = planner(desc, {});
    for (const Explanation::Candidate& candidate : chosen.explanation().candidates) {
      if (!candidate.applies) continue;
      const Plan plan = planner(desc, {.strategy = candidate.name});
      const Plan own = plan.with_constant_weight(weight.view());
      const Kernel& kernel = *detail::state_of(own).kernel;
      const Plan& first = packers.try_emplace({kernel.packed_form(), kernel.packed_bytes()}, own).first->second;
      auto borrowing = std::make_shared<detail::PlanState>(detail::state_of(own));
      borrowing->held = detail::state_of(first).held;
      Tensor expected(plan.outputs()[0]);
      Tensor result(plan.outputs()[0]);
      own.run({x.view()}, {expected.view()});
      Plan(borrowing).run({x.view()}, {result.view()});
      ASSERT_TRUE(same_memory(result, expected)) << plan.explain() << first.explain();
    }
  }
}

TEST(GraphKernels, ThoseThatSayTheyMayOverwriteAnOperandGiveTheSameBitsThen) {
  int overwritten = 0;
  for_random_cases(60, [&](Random& random) {
    const DType dtype = random.pick({DType::f32, DType::f32, DType::bf16});
    const std::int64_t channels = random.between(1, 40);
    const Dims shape{random.between(1, 2), channels, random.between(2, 12), random.between(2, 20)};
    const auto drawn = [&](const TensorDesc& desc) {
      Tensor tensor(desc);
      tensor.assign(normal_values(random, desc.elements()));
      return tensor;
    };
    const TensorDesc desc(dtype, shape, {channels * shape[2] * shape[3], 1, channels * shape[3], channels});
    const Tensor x = drawn(desc);
    const Tensor weight = drawn({dtype, {channels, channels, 3, 3}});
    const Tensor residual = drawn(desc);
    const ConvOptions options{.padding = 1,
                              .epilogue = {parse_expr(random.pick({"relu(a + b)", "tanh(a) * b"})), {desc}}};
    for (const char* const strategy : {"winograd", "channel_lanes"}) {
      const Plan plan =
          plan_conv(desc, weight.desc(), {}, options, {.strategy = strategy, .output_strides = {desc.strides}});
      if (!detail::state_of(plan).kernel->may_overwrite_last_operand()) continue;
      ++overwritten;
      Tensor expected(desc);
      plan.run({x.view(), weight.view(), residual.view()}, {expected.view()});
      Tensor result = residual;
      Tensor workspace({DType::u8, {static_cast<std::int64_t>(plan.workspace_bytes())}});
      const std::array inputs{x.view(), weight.view(), result.view()};
      detail::state_of(plan).launch({inputs, std::span(inputs).last(1), workspace.elements().front()}, nullptr);
      ASSERT_TRUE(same_memory(result, expected)) << plan.explain();
    }
  });
  EXPECT_GT(overwritten, 0);
}

TEST(GraphConstants, KernelsThatNameOneFormPackAlike) {
  for_random_cases(150, [](Random& random) {
    const DType dtype = random_float(random);
    const auto drawn = [&](const Dims& shape) {
      return Tensor(dtype, shape, normal_values(random, TensorDesc(dtype, shape).elements()));
    };
    const auto strided = [&](const Dims& shape) {
      return TensorDesc(dtype, shape, random_strides(random, shape, Role::output));
    };
    const std::int64_t groups = random.pick({1, 1, 2, 16});
    const std::int64_t in = random.between(1, 40 / groups);
    const std::int64_t out = random.between(1, 40 / groups);
    const Tensor matrix = drawn({in * groups, out * groups});
    expect_forms_are_true(
        random, matrix, [&] { return strided({random.between(1, random.pick({3, 30})), in * groups}); },
        [&](const TensorDesc& a, const PlanOptions& how) { return plan_matmul(a, matrix.desc(), {}, {}, how); });

    const bool transposed = random.one_in(3);
    const std::int64_t taps = random.between(1, 4);
    const Dims stride{random.between(1, 3), random.between(1, 2)};
    const Tensor filter = drawn({(transposed ? in : out) * groups, transposed ? out : in, taps, taps});
    const Padding padding = transposed ? (taps - 1) / 2 : taps / 2;
    expect_forms_are_true(
        random, filter, [&] { return strided({1, in * groups, random.between(1, 3), random.between(1, 20)}); },
        [&](const TensorDesc& x, const PlanOptions& how) {
          return transposed ? plan_conv_transpose(x, filter.desc(), {},
                                                  {.stride = stride, .padding = padding, .groups = groups}, how)
                            : plan_conv(x, filter.desc(), {},
                                        {.stride = stride, .padding = padding, .groups = groups}, how);
        });
  });
}

}  // namespace
}  // namespace tilewright::testing
