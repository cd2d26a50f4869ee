#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <deque>
#include <new>

#include "support/samples.h"

// Sanitizers bring an operator new of their own.
#if !defined(TILEWRIGHT_SANITIZED)

namespace {

std::atomic<std::int64_t> allocations = 0;
std::atomic<std::int64_t> failing_allocation = -1;
std::atomic<std::int64_t> live_bytes = 0;

void release(void* memory) {
  live_bytes -= static_cast<std::int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  void* const memory = allocations++ == failing_allocation ? nullptr : std::malloc(bytes + 1);
  if (memory == nullptr) throw std::bad_alloc();
  live_bytes += static_cast<std::int64_t>(malloc_usable_size(memory));
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { release(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { release(memory); }

namespace tilewright::testing {
namespace {

void expect_run_makes_none(const Plan& plan) {
  std::deque<Tensor> tensors;
  std::array<std::vector<TensorView>, 2> views;
  for (const TensorDesc& desc : plan.inputs()) views[0].push_back(tensors.emplace_back(desc).view());
  for (const TensorDesc& desc : plan.outputs()) views[1].push_back(tensors.emplace_back(desc).view());
  std::vector<std::byte> workspace(plan.workspace_bytes());
  const std::int64_t before = allocations;
  plan.run(views[0], views[1], {workspace});
  EXPECT_EQ(allocations, before);
}

TEST(Allocation, ARunWithAWorkspaceMakesNone) {
  const Tensor x({DType::f32, {300, 200}});
  const PlanOptions how{.target = tiny_target(instruction_sets().back())};
  for (const Plan& plan :
       {plan_transpose(x.desc(), {}, how), plan_softmax(x.desc(), {0}, how), plan_softmax(x.desc(), {1}, how),
        plan_cast(x.desc(), {DType::hif8}, how), plan_to_packed(x.desc(), {PackedFormat::fractal_nz}, how)}) {
    Tensor y(plan.outputs()[0]);
    std::vector<std::byte> workspace(plan.workspace_bytes());
    const std::int64_t before = allocations;
    plan.run({x.view()}, {y.view()}, {workspace});
    EXPECT_EQ(allocations, before) << plan.explain();
  }
}

TEST(Allocation, PaddingAndPoolingMakeNoneByAnyStrategy) {
  const Tensor x({DType::f32, {2, 3, 20, 40}});
  const Tensor grad({DType::f32, {2, 3, 10, 20}});
  const Tensor indices({DType::i64, grad.desc().shape});
  const auto expect_none = [](const Planner& planner, std::initializer_list<TensorView> inputs) {
    Tensor out(planner({}).outputs()[0]);
    StrategySweep(Coverage::those_that_apply).run(planner, out.desc().strides, [&](const Plan& plan) {
      std::vector<std::byte> workspace(plan.workspace_bytes());
      const std::int64_t before = allocations;
      plan.run(inputs, {out.view()}, {workspace});
      EXPECT_EQ(allocations, before);
    });
  };
  const Margins pads{{0, 0}, {0, 0}, {1, 2}, {3, 1}};
  expect_none([&](const PlanOptions& how) { return plan_pad(x.desc(), {pads, PadMode::reflect}, how); },
              {x.view()});
  expect_none([&](const PlanOptions& how) { return plan_pad_grad(x.desc(), {pads, PadMode::edge}, how); },
              {x.view()});
  expect_none([&](const PlanOptions& how) { return plan_max_pool(x.desc(), {{3}}, how); }, {x.view()});
  expect_none([&](const PlanOptions& how) { return plan_max_pool_grad(x.desc(), grad.desc(), {{2}}, how); },
              {x.view(), grad.view()});
  expect_none(
      [&](const PlanOptions& how) {
        return plan_max_pool_grad_with_argmax(grad.desc(), indices.desc(), {x.desc().shape, {2}}, how);
      },
      {grad.view(), indices.view()});
}

TEST(Allocation, NormsMakeNoneByAnyStrategy) {
  const TensorDesc x(DType::f16, {2, 6, 5, 4});
  const TensorDesc stats(DType::f32, {2, 3});
  const TensorDesc per_channel(DType::f16, {6});
  const std::array<Planner, 6> planners{
      [&](const PlanOptions& how) { return plan_group_norm(x, per_channel, {}, {3}, how); },
      [&](const PlanOptions& how) { return plan_group_norm_grad(x, x, stats, stats, per_channel, {}, {3}, how); },
      [&](const PlanOptions& how) { return plan_lp_norm(x, {2.5, {0, 2}}, how); },
      [&](const PlanOptions& how) { return plan_lp_norm(x, {0.01}, how); },
      [&](const PlanOptions& how) { return plan_lp_norm_grad(x, per_channel, per_channel, {2, {0, 2, 3}}, how); },
      [&](const PlanOptions& how) { return plan_activate(x, {Activation::silu()}, how); }};
  for (const Planner& planner : planners) {
    StrategySweep(Coverage::those_that_apply).run(planner, std::span<const Dims>(), expect_run_makes_none);
  }
}

TEST(Allocation, AGraphMakesNone) {
  Graph graph;
  const Graph::Value x = graph.input({DType::f32, {2, 6, 5}});
  const Graph::Value each = graph.input({DType::f32, {6}});
  const std::vector<Graph::Option> options{{"groups", 3}, {"weight", each}, {"bias", each}};
  const std::vector<Graph::Value> y = graph.add_all("group_norm", {x}, {{"groups", 3}, {"return_stats", true}});
  graph.output(graph.add("group_norm_grad", {x, y[0], y[1], y[2]}, options));
  expect_run_makes_none(plan_graph(graph));
}

TEST(Allocation, ConvolutionsMakeNoneByAnyStrategy) {
  const auto expect_none = [](const Planner& planner, const Tensor* weight) {
    StrategySweep(Coverage::those_that_apply).run(planner, std::span<const Dims>(), [&](const Plan& plan) {
      expect_run_makes_none(plan);
      if (weight != nullptr) expect_run_makes_none(plan.with_constant_weight(weight->view()));
    });
  };
  const TensorDesc x(DType::f32, {2, 4, 6, 6});
  const Tensor weight({DType::f32, {4, 4, 3, 3}});
  const Tensor depthwise({DType::f32, {4, 1, 3, 3}});
  const Tensor narrow({DType::i8, weight.desc().shape});
  const TensorDesc bias(DType::f32, {4});
  const TensorDesc sums(DType::i32, {4});
  const Output by_channel{DType::i8, {1, 2, 3, 4}};
  expect_none([&](const PlanOptions& how) { return plan_conv(x, weight.desc(), bias, {}, how); }, &weight);
  expect_none([&](const PlanOptions& how) { return plan_conv(x, depthwise.desc(), {}, {.groups = 4}, how); },
              &depthwise);
  expect_none([&](const PlanOptions& how) { return plan_conv_transpose(x, weight.desc(), bias, {{2}}, how); },
              &weight);
  expect_none([&](const PlanOptions& how) { return plan_conv_input_grad(x, weight.desc(), {{2, 4, 8, 8}}, how); },
              &weight);
  expect_none([&](const PlanOptions& how) { return plan_conv_weight_grad(x, x, {{4, 4, 3, 3}, {1}, 1}, how); },
              nullptr);
  expect_none(
      [&](const PlanOptions& how) {
        return plan_quantized_conv_transpose({DType::u8, x.shape}, narrow.desc(), sums,
                                             {.stride = {2}, .outputs = {by_channel, {DType::f16}}}, how);
      },
      &narrow);
  expect_none([&](const PlanOptions& how) { return plan_quantize({DType::i32, x.shape}, {by_channel}, how); },
              nullptr);
}

TEST(Allocation, FourierTransformsMakeNoneByAnyStrategy) {
  StrategySweep sweep;
  sweep.run([](const PlanOptions& how) { return plan_fftn({DType::c64, {3, 256}}, {.axes = {{1}}}, how); },
            std::span<const Dims>(), expect_run_makes_none);
  for (const auto plan_for : {plan_fftn, plan_rfftn, plan_irfftn}) {
    const Planner planner = [&](const PlanOptions& how) {
      return plan_for({DType::f32, {3, 6, 31}}, {.axes = {{1, 2}}}, how);
    };
    sweep.run(planner, std::span<const Dims>(), expect_run_makes_none);
  }
}

TEST(Allocation, FailureIsAnErrorWhereverItHappens) {
  int refused = 0;
  for (std::int64_t nth = 0; nth < 120; ++nth) {
    const Tensor x({DType::f32, {100 + nth, 5}});
    Tensor y(x.desc());
    failing_allocation = allocations + nth;
    try {
      softmax(x.view(), y.view());
    } catch (const Error& error) {
      refused += error.code() == ErrorCode::out_of_memory ? 1 : -1000;
    }
    failing_allocation = -1;
  }
  EXPECT_GT(refused, 20);
}

TEST(Allocation, AFailureWhilePlanningAnyOperatorLeaksNothing) {
  for (const Operator& op : operators()) {
    const SampleCall call = sample_call(op, 2);
    // The first plan also builds what all share.
    sample_plan(op, 3);
    int refusals = 0;
    for (std::int64_t nth = 0, made = 1; nth <= made; ++nth) {
      // A sort does without memory that it cannot get, and this forgets the plan that is then cached.
      use_bank("");
      const std::int64_t before = live_bytes;
      const std::int64_t first = allocations;
      failing_allocation = first + nth;
      std::optional<ErrorCode> code;
      try {
        op.plan(call.inputs, call.options);
      } catch (const Error& error) {
        code = error.code();
      }
      failing_allocation = -1;
      made = allocations - first;
      if (!code) continue;
      ++refusals;
      ASSERT_TRUE(code == ErrorCode::out_of_memory && live_bytes == before) << op.name << ", allocation " << nth;
    }
    EXPECT_GT(refusals, 10) << op.name;
  }
}

/// No two of the calls have the same shapes. What the second half holds must not exceed what the first did.
void expect_flat_memory(std::int64_t calls) {
  constexpr std::int64_t kSide = 20;
  std::vector<float> x(kSide * kSide * kSide * 8, 1);
  std::vector<float> y(4 * x.size());
  struct Peaks {
    std::int64_t live = 0;
    std::int64_t heap = 0;
  };
  std::array<Peaks, 2> peaks;
  Random random(0);
  for (std::int64_t call = 0; call < calls; ++call) {
    // An axis of one cell may have any stride, which makes the call a new one.
    TensorDesc desc(DType::f32, {1, random.between(2, kSide), random.between(2, kSide), random.between(2, kSide)});
    desc.strides[0] = call;
    const TensorDesc weight(DType::f32, {2, desc.shape[1], 2, 2});
    const std::array<std::function<Plan()>, 8> planners{
        [&] { return plan_transpose(desc); },
        [&] { return plan_softmax(desc, {call / 8 % 4}); },
        [&] { return plan_pad(desc, {{{0, 0}, {0, 0}, {1, 1}, {1, 0}}, PadMode::reflect}); },
        [&] { return plan_max_pool(desc, {{2}}); },
        [&] { return plan_group_norm(desc, {}, {}, {1}); },
        [&] { return plan_lp_norm(desc); },
        [&] { return plan_conv(desc, weight, {}, {}); },
        [&] { return plan_rfftn(desc, {.axes = Dims{3}}); }};
    const Plan plan = planners[call % planners.size()]();
    const std::array inputs{TensorView(x.data(), desc), TensorView(x.data(), weight)};
    const TensorView result(y.data(), plan.outputs()[0]);
    plan.run(std::span(inputs).first(plan.inputs().size()), {&result, 1});
    if (call % 100 != 0) continue;
    Peaks& peak = peaks[2 * call / calls];
    const struct mallinfo2 heap = mallinfo2();
    peak = {std::max<std::int64_t>(peak.live, live_bytes),
            std::max(peak.heap, static_cast<std::int64_t>(heap.arena + heap.hblkhd))};
  }
  // The cached plans are a random few, so their size varies a little.
  EXPECT_LT(peaks[1].live, peaks[0].live + (128 << 10));
  EXPECT_LT(peaks[1].heap, peaks[0].heap + (1 << 20));
}

TEST(Allocation, MemoryStaysFlatAsShapesChange) { expect_flat_memory(40'000); }
TEST(SlowAllocation, MemoryStaysFlatOverAMillionCalls) { expect_flat_memory(1'000'000); }

}  // namespace
}  // namespace tilewright::testing

#endif
