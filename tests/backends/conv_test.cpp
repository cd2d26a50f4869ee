#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/conv_shapes.h"

namespace tilewright::testing {
namespace {

using Descs = OperatorCall::Descs;

OperatorCall random_call(Random& random, Direction direction, DType dtype, Precision precision = Precision::full) {
  Shapes shapes = random_shapes(random);
  shapes.options.activation = random.pick({Activation{}, Activation{}, Activation::relu(), Activation::silu()});
  shapes.options.precision = precision;
  OperatorCall call(planner(direction, shapes));
  const auto add = [&](const TensorDesc& desc) {
    call.with(desc, normal_values(random, desc.elements()), random.between(0, 3));
  };
  const bool from_cells = direction == Direction::forward || direction == Direction::weight_grad;
  add(random_desc(random, dtype, from_cells ? shapes.cells : shapes.windows));
  add(random_desc(random, dtype, direction == Direction::weight_grad ? shapes.windows : shapes.weight));
  if (direction <= Direction::transposed && random.one_in(2)) {
    add(random_desc(random, random.pick({dtype, DType::f32}),
                    {shapes.channels_of(from_cells ? shapes.windows : shapes.cells)}));
  }
  call.scatter_outputs(random);
  return call;
}

/// One tap on dense planes, which the shapes above seldom are.
OperatorCall random_pointwise_call(Random& random) {
  const Direction direction = random_direction(random);
  const DType dtype = random.pick({DType::f32, DType::f32, DType::f64});
  const bool is_forward = direction == Direction::forward;
  const std::int64_t groups = random.pick<std::int64_t>({1, 1, 2});
  const std::int64_t ins = random.pick<std::int64_t>({1, 5, 32, 259});
  const std::int64_t outs = random.between(1, ins > 32 ? 14 : 110);
  const Dims x{random.between(1, 2), groups * ins, random.between(1, 3), random.between(16, 70)};
  const Dims y{x[0], groups * outs, x[2], x[3]};
  Shapes shapes{is_forward ? x : y,
                is_forward ? y : x,
                {groups * (is_forward ? outs : ins), is_forward ? ins : outs, 1, 1},
                {},
                {0}};
  shapes.options.groups = groups;
  shapes.options.activation = random.pick({Activation{}, Activation::relu(), Activation::silu()});
  OperatorCall call(planner(direction, shapes));
  std::vector descs{TensorDesc(dtype, x), random_desc(random, dtype, shapes.weight)};
  if (direction != Direction::input_grad && random.one_in(2)) descs.push_back(random_desc(random, dtype, {y[1]}));
  for (const TensorDesc& desc : descs)
    call.with(desc, normal_values(random, desc.elements()), random.between(0, 3));
  return call;
}

bool draws_pointwise(Random& random) { return sweeps_are_on(Hardware::cpu) && random.one_in(5); }

/// The promise is 2e-5 of the largest sum of absolute products. Ordinary data does as well by the largest result,
/// or by one product if all the results have cancelled.
void expect_close(const Values& actual, const Values& exact, DType dtype) {
  expect_accurate(actual, exact, 5 * std::max(largest_magnitude(exact), 1.0), dtype);
}

void expect_every_strategy_is_close(const OperatorCall& call, StrategySweep& sweep) {
  const Values exact = call.exact()[0];
  call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan& plan) {
    expect_close(results[0], exact, plan.outputs()[0].dtype);
  });
}

OperatorCall random_quantized_call(Random& random) {
  const Shapes shapes = random_shapes(random);
  // The Ascend back end would refuse nearly all the others.
  const bool suits_the_cube = sweeps_are_on(Hardware::ascend);
  const DType dtype = suits_the_cube ? DType::i8 : random.pick({DType::i8, DType::u8});
  const std::int64_t least = dtype == DType::i8 ? -128 : 0;
  const std::int64_t channels = shapes.channels_of(shapes.cells);
  const ConvOptions& given = shapes.options;
  QuantizedConvTransposeOptions options{given.stride, given.padding, shapes.output_padding, given.dilation,
                                        given.groups};
  options.layout = given.layout;
  options.x_zero_point = random.pick({std::int64_t{0}, least + 128, random.between(least, least + 255)});
  for (std::int64_t outputs = random.between(1, 2); outputs > 0; --outputs)
    options.outputs.push_back(random_output(random, channels));
  if (suits_the_cube) {
    options.x_zero_point = 0;
    for (Output& output : options.outputs) {
      if (output.dtype == DType::f32) output.dtype = DType::f16;
      for (float& scale : output.scale)
        scale = std::bit_cast<float>(std::bit_cast<std::uint32_t>(scale) >> 13 << 13);
    }
  }
  OperatorCall call([=](Descs in, const PlanOptions& how) {
    return plan_quantized_conv_transpose(in[0], in[1], in.size() > 2 ? std::optional(in[2]) : std::nullopt, options,
                                         how);
  });
  const auto add = [&](const TensorDesc& desc, std::int64_t low, std::int64_t high) {
    call.with(desc, integer_values(random, desc.elements(), low, high), random.between(0, 3));
  };
  add(random_desc(random, dtype, shapes.windows), least, least + 255);
  add(random_desc(random, DType::i8, shapes.weight), -128, 127);
  if (random.one_in(2)) add(random_desc(random, DType::i32, {channels}), -100'000, 100'000);
  call.scatter_outputs(random);
  return call;
}

BACKENDS_TEST(Conv, EveryStrategyIsWithinThePromisedError) {
  StrategySweep sweep;
  for_random_cases(250, [&](Random& random) {
    const Direction direction = random_direction(random);
    const Precision precision = random.one_in(6) ? Precision::direct : Precision::full;
    expect_every_strategy_is_close(draws_pointwise(random)
                                       ? random_pointwise_call(random)
                                       : random_call(random, direction, random_float(random), precision),
                                   sweep);
  });
}

CPU_AND_CUDA_TEST(Conv, EveryWeightGradientIsWithinThePromisedError) {
  StrategySweep sweep;
  for_random_cases(120, [&](Random& random) {
    expect_every_strategy_is_close(random_call(random, Direction::weight_grad, random_float(random)), sweep);
  });
}

BACKENDS_TEST(Conv, EveryStrategySumsIntegersExactly) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(150, [&](Random& random) {
    const OperatorCall call = random_quantized_call(random);
    const OperatorCall::Results expected = call.results(call.plan({.backend = Backend::reference}));
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) { EXPECT_EQ(results, expected); });
  });
}

CPU_AND_CUDA_TEST(Conv, Hf32RoundsTheOperandsAlone) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(30, [&](Random& random) {
    const Direction direction = random.one_in(3) ? Direction::weight_grad : random_direction(random);
    const OperatorCall call = random_call(random, direction, DType::f32, Precision::hf32);
    const Values expected = call.results(call.plan({.backend = Backend::reference}))[0];
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      expect_close(results[0], expected, DType::f32);
    });
  });
  const Tensor x(DType::f32, {1, 1, 3}, {1 + 0x1p-11, -1 - 0x1p-11, 1 + 0x1.fp-12});
  const Tensor weight(DType::f32, {1, 1, 1}, {1});
  Tensor y(x.desc());
  conv(x.view(), weight.view(), std::nullopt, y.view(), {.precision = Precision::hf32});
  EXPECT_EQ(y.values(), (Values{1 + 0x1p-10, -1 - 0x1p-10, 1}));
}

TEST(CpuConv, EightBitFloatsAreRoundedOnce) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(40, [&](Random& random) {
    const Direction direction = random.one_in(3) ? Direction::weight_grad : random_direction(random);
    const DType dtype = random.pick({DType::f8_e4m3fn, DType::f8_e5m2, DType::hif8});
    const Shapes shapes = random_shapes(random);
    OperatorCall call(planner(direction, shapes));
    // Sums of small integers are exact in any order.
    const bool from_cells = direction == Direction::forward || direction == Direction::weight_grad;
    for (const Dims& shape : {from_cells ? shapes.cells : shapes.windows,
                              direction == Direction::weight_grad ? shapes.windows : shapes.weight}) {
      const TensorDesc desc = random_desc(random, dtype, shape);
      call.with(desc, integer_values(random, desc.elements(), -1, 1));
    }
    const Values expected = call.results(call.plan({.backend = Backend::reference}))[0];
    call.scatter_outputs(random);
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) { EXPECT_EQ(results[0], expected); });
  });
}

TEST(CpuConv, TheBitsDoNotDependOnThreadsOrAddresses) {
  for_random_cases(100, [&](Random& random) {
    const Direction direction = random.one_in(3) ? Direction::weight_grad : random_direction(random);
    const OperatorCall call = draws_pointwise(random) ? random_pointwise_call(random)
                                                      : random_call(random, direction, random_float(random));
    const Plan plan = call.plan({.output_strides = call.output_strides()});
    for (const Explanation::Candidate& candidate : plan.explanation().candidates) {
      if (candidate.applies) call.expect_same_bits_on_any_threads(candidate.name);
    }
  });
}

BACKENDS_TEST(Conv, AConstantWeightGivesTheSameBits) {
  StrategySweep sweep;
  for_random_cases(40, [&](Random& random) {
    const Direction direction = random_direction(random);
    const OperatorCall call = draws_pointwise(random) ? random_pointwise_call(random)
                              : random.one_in(3)      ? random_quantized_call(random)
                                                      : random_call(random, direction, random_float(random));
    const auto check = [&](const OperatorCall::Results& expected, const Plan& plan) {
      const Plan holding = plan.with_constant_weight(Tensor(call.input(1)).view());
      EXPECT_LE(holding.workspace_bytes(), plan.workspace_bytes());
      std::vector<TensorView> inputs{call.input(0).view()};
      if (holding.inputs().size() > 1) inputs.push_back(call.input(2).view());
      std::deque<Tensor> outputs;
      std::vector<TensorView> views;
      for (const TensorDesc& desc : holding.outputs()) views.push_back(outputs.emplace_back(desc).view());
      run_exactly(holding, inputs, views);
      for (std::size_t i = 0; i < outputs.size(); ++i) EXPECT_EQ(outputs[i].values(), expected[i]);
    };
    call.sweep(sweep, check);
    const Plan reference = call.plan({.backend = Backend::reference});
    check(call.results(reference), reference);
  });
}

/// Of repeated elements, which take no memory.
TensorDesc repeated(DType dtype, const Dims& shape) { return {dtype, shape, Dims::filled(shape.size(), 0)}; }

CPU_AND_CUDA_TEST(Conv, LongSumsDoNotStall) {
  constexpr std::int64_t kTerms = 400'000;
  const Tensor x(DType::f32, {1}, {0.1});
  const Tensor one(DType::f32, {1}, {1});
  const double exact = x.values()[0] * kTerms;
  const auto check = [&](const Planner& plan_for) {
    StrategySweep sweep(Coverage::those_that_apply);
    sweep.run(plan_for, std::span<const Dims>(), [&](const Plan& plan) {
      Tensor y(plan.outputs()[0]);
      const std::array inputs{TensorView(x.view().data(), plan.inputs()[0]),
                              TensorView(one.view().data(), plan.inputs()[1])};
      run_exactly(plan, inputs, y.view());
      for (const double sum : y.values()) EXPECT_NEAR(sum, exact, exact * 4e-6);
    });
  };
  check([&](const PlanOptions& how) {
    return plan_conv(repeated(DType::f32, {1, kTerms, 2}), repeated(DType::f32, {2, kTerms / 2, 2}), std::nullopt,
                     {.groups = 2}, how);
  });
  check([&](const PlanOptions& how) {
    const TensorDesc data = repeated(DType::f32, {2, 2, kTerms / 2});
    return plan_conv_weight_grad(data, data, {.weight_shape = {2, 1, 1}, .groups = 2}, how);
  });
  // The terms of a transposed convolution's results may come from its channels, or from its taps.
  for (const std::int64_t taps : {std::int64_t{1}, kTerms}) {
    check([&](const PlanOptions& how) {
      return plan_conv_transpose(repeated(DType::f32, {1, kTerms / taps, taps}),
                                 repeated(DType::f32, {kTerms / taps, 1, taps}), std::nullopt,
                                 {.padding = taps - 1}, how);
    });
  }
}

OperatorCall plain_call(const ConvOptions& options) {
  return OperatorCall(
      [=](Descs in, const PlanOptions& how) { return plan_conv(in[0], in[1], std::nullopt, options, how); });
}

OperatorCall transposed_call(const ConvTransposeOptions& options) {
  return OperatorCall([=](Descs in, const PlanOptions& how) {
    return plan_conv_transpose(in[0], in[1], std::nullopt, options, how);
  });
}

CPU_AND_CUDA_TEST(Conv, AlikeChannelsAreWithinThePromisedError) {
  // Their rounding errors add up, and do not average out.
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(6, [&](Random& random) {
    const auto channels = random.pick<std::int64_t>({64, 256, 2048});
    const std::int64_t stride = random.between(1, 2);
    const std::int64_t side = stride + 2;
    const Values x = normal_values(random, 64);
    const Values weight = normal_values(random, 2 * side * side);
    const auto call_on = [&](std::int64_t copies, const Values& cells, const Values& taps) {
      OperatorCall call = transposed_call({.stride = {stride}, .padding = 1});
      const auto add = [&](const TensorDesc& desc, const Values& once) {
        Values values;
        for (std::int64_t copy = 0; copy < copies; ++copy) values.insert(values.end(), once.begin(), once.end());
        call.with(desc, values);
      };
      add({DType::f32, {1, copies, 8, 8}}, cells);
      add({DType::f32, {copies, 2, side, side}}, taps);
      return call;
    };
    const auto magnitudes = [](Values values) {
      for (double& value : values) value = std::abs(value);
      return values;
    };
    const Values once = call_on(1, x, weight).exact()[0];
    const double bound = 2e-5 * largest_magnitude(call_on(1, magnitudes(x), magnitudes(weight)).exact()[0]);
    call_on(channels, x, weight).sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      for (std::size_t i = 0; i < once.size(); ++i)
        ASSERT_NEAR(results[0][i] / static_cast<double>(channels), once[i], bound);
    });
  });
}

BACKENDS_TEST(Conv, HugeCellsDoNotOverflowOnTheWay) {
  StrategySweep sweep(Coverage::those_that_apply);
  OperatorCall call = plain_call({.padding = 1});
  call.with(DType::f32, {1, 4, 9, 9}, Values(324, 1e38)).with(DType::f32, {9, 4, 3, 3}, Values(324, 1e-10));
  expect_every_strategy_is_close(call, sweep);
}

BACKENDS_TEST(Conv, AnInfinityReachesOnlyItsWindows) {
  StrategySweep sweep(Coverage::those_that_apply);
  Values x(200, 1);
  x[45] = std::numeric_limits<double>::infinity();
  OperatorCall call = plain_call({});
  call.with(DType::f32, {1, 2, 10, 10}, x).with(DType::f32, {3, 2, 3, 3}, Values(54, 1));
  call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
    EXPECT_EQ(std::ranges::count(results[0], x[45]), 27);
    EXPECT_EQ(std::ranges::count_if(results[0], [](double y) { return std::abs(y - 18) < 1e-4; }), 3 * 64 - 27);
  });
}

BACKENDS_TEST(Conv, CroppedCellsLeaveNoTrace) {
  StrategySweep sweep(Coverage::those_that_apply);
  Random random(1);
  Values x = normal_values(random, 64);
  std::fill(x.end() - 8, x.end(), 1e6);
  OperatorCall call = transposed_call({.padding = {{1, 3}, {1, 1}}});
  call.with(DType::f32, {1, 1, 8, 8}, x).with(DType::f32, {1, 2, 3, 3}, normal_values(random, 18));
  expect_every_strategy_is_close(call, sweep);
}

CPU_AND_CUDA_TEST(Conv, ExtremeBytesAreSummedExactly) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(12, [&](Random& random) {
    // Around the most channels that Winograd's method takes.
    const std::int64_t stride = random.between(1, 2);
    const std::int64_t channels = (stride == 1 ? 114 : 2048) + random.between(0, 1);
    const QuantizedConvTransposeOptions options{.stride = {stride}, .outputs = {{DType::i32}}};
    OperatorCall call([=](Descs in, const PlanOptions& how) {
      return plan_quantized_conv_transpose(in[0], in[1], std::nullopt, options, how);
    });
    const bool alternates = random.one_in(2);
    const auto add = [&](const TensorDesc& desc, double usual, double other) {
      Values values(desc.elements(), usual);
      for (double& value : values) value = alternates && random.one_in(2) ? other : usual;
      call.with(desc, values);
    };
    add({DType::u8, {1, channels, 4, 4}}, 255, 0);
    add({DType::i8, {channels, 1, stride + 2, stride + 2}}, -128, 127);
    const OperatorCall::Results expected = call.results(call.plan({.backend = Backend::reference}));
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) { EXPECT_EQ(results, expected); });
  });
}

TEST(CpuConv, HugeKernelsAreBoundedOrRefused) {
  Target target = host_target();
  target.cores = 2;
  const Plan plan =
      plan_conv_weight_grad({DType::f32, {1, 1, 1 << 24}}, {DType::f32, {1, 1, (1 << 24) - (1 << 20) + 1}},
                            {.weight_shape = {1, 1, 1 << 20}}, {.target = target});
  // A vector of sums for each tap, and one of their errors.
  EXPECT_LT(plan.workspace_bytes(), (3 << 20) * target.vector_bytes());
  const TensorDesc deep = repeated(DType::f32, {1, std::int64_t{1} << 50, 1});
  EXPECT_TRUE(
      fails_with([&] { plan_conv(deep, deep, std::nullopt, {}); }, {"conv", "2^30"}, ErrorCode::unsupported));
}

TEST(CpuConv, EveryStrategyTakesLongFiltersWithFewChannels) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(24, [&](Random& random) {
    const Direction direction = random_direction(random);
    const bool is_forward = direction == Direction::forward;
    const std::int64_t many = random.pick<std::int64_t>({1, 7, 40});
    const std::int64_t few = random.between(1, 3);
    Shapes shapes{{random.between(1, 2), is_forward ? many : few}, {}, {}, {.stride = {}, .dilation = {}}, {0}};
    shapes.windows = {shapes.cells[0], is_forward ? few : many};
    shapes.weight = {shapes.windows[1], shapes.cells[1]};
    Margins margins;
    for (std::int64_t axes = random.between(1, 2), axis = 0; axis < axes; ++axis) {
      const std::int64_t kernel = random.between(5, axes == 1 ? 700 : 24);
      const std::int64_t stride = random.between(kernel / 5, kernel + 3);
      const std::int64_t padding = random.between(0, kernel / 2 - 1);
      shapes.windows.push_back(random.between(1, axes == 1 ? 9 : 4));
      const std::int64_t dilation = random.pick<std::int64_t>({1, 1, 2, 3});
      shapes.cells.push_back((shapes.windows[axis + 2] - 1) * stride + (kernel - 1) * dilation + 1 - 2 * padding);
      shapes.options.dilation.push_back(dilation);
      shapes.weight.push_back(kernel);
      shapes.options.stride.push_back(stride);
      margins.push_back({padding, padding});
    }
    shapes.options.padding = Padding(margins);
    const DType dtype = random_float(random);
    OperatorCall call(planner(direction, shapes));
    for (const TensorDesc& desc :
         {TensorDesc(dtype, is_forward ? shapes.cells : shapes.windows), random_desc(random, dtype, shapes.weight)})
      call.with(desc, normal_values(random, desc.elements()));
    expect_every_strategy_is_close(call, sweep);
    call.expect_same_bits_on_any_threads(is_forward ? "dot_products" : "overlap_add");
  });
}

TEST(CpuConv, LongFiltersWithFewChannelsNeedLittleMoreThanTheirWeights) {
  for (const InstructionSet isa : instruction_sets()) {
    const PlanOptions how{
        .target = Target{.isa = isa, .cores = 2, .l1_bytes = 32 << 10, .l2_bytes = 1 << 20, .l3_bytes = 32 << 20}};
    for (const auto& [taps, hop] : {std::pair{1024, 256}, {4096, 1024}, {2048, 32}}) {
      const TensorDesc basis(DType::f32, {taps + 2, 1, taps});
      const Plan inverse_stft =
          plan_conv_transpose({DType::f32, {1, taps + 2, 200}}, basis, std::nullopt, {.stride = {hop}}, how);
      const Plan forward = plan_conv({DType::f32, {1, taps + 2, 4 * taps}}, {DType::f32, {1, taps + 2, taps}},
                                     std::nullopt, {.stride = {hop}}, how);
      for (const Plan& plan : {inverse_stft, forward})
        EXPECT_LT(plan.workspace_bytes(), 4 * basis.dense_bytes()) << plan.explain();
    }
  }
}

BACKENDS_TEST(Conv, TinyBf16NumbersAreNotFlushed) {
  StrategySweep sweep(Coverage::those_that_apply);
  for (const auto& [x, weight] : {std::pair{0x1p-130, 0x1p100}, {0x1p100, 0x1p-130}, {0x1p-66, 0x1p-66}}) {
    OperatorCall call = plain_call({});
    call.with(DType::bf16, {1, 4, 3}, Values(12, x)).with(DType::bf16, {16, 4, 1}, Values(64, weight));
    call.sweep(sweep, [expected = 4 * x * weight](const OperatorCall::Results& results, const Plan&) {
      EXPECT_EQ(results[0], Values(48, expected));
    });
  }
}

TEST(CpuConv, OneTinyBf16NumberLeavesTheOtherResultsAsTheyAre) {
  // With AVX-512's bf16 instruction, it changes the kernel for its own tile, whose size depends on the threads.
  constexpr std::int64_t kCells = 50;
  Random random(1);
  const Values weight = normal_values(random, 32 * 64);
  Values x = normal_values(random, 64 * kCells);
  const auto other_cells = [&] {
    OperatorCall call = plain_call({});
    call.with(DType::bf16, {1, 64, kCells}, x).with(DType::bf16, {32, 64, 1}, weight);
    Values y = call.results(call.plan())[0];
    for (std::size_t i = 0; i < y.size(); i += kCells) y[i] = 0;
    return y;
  };
  const Values before = other_cells();
  x[0] = 0x1p-100;
  EXPECT_EQ(other_cells(), before);
}

BACKENDS_TEST(Conv, NoTermsGiveTheBias) {
  StrategySweep sweep(Coverage::those_that_apply);
  OperatorCall call([](Descs in, const PlanOptions& how) {
    return plan_conv_transpose(in[0], in[1], in[2], {.stride = {2}}, how);
  });
  call.with(DType::f32, {1, 0, 2}, {}).with(DType::f32, {0, 2, 1}, {}).with(DType::f32, {2}, {5, 7});
  call.sweep(sweep, [](const OperatorCall::Results& results, const Plan&) {
    EXPECT_EQ(results[0], (Values{5, 5, 5, 7, 7, 7}));
  });

  OperatorCall no_images([](Descs in, const PlanOptions& how) {
    return plan_conv_weight_grad(in[0], in[1], {.weight_shape = {2, 1, 2}}, how);
  });
  no_images.with(DType::f32, {0, 1, 4}, {}).with(DType::f32, {0, 2, 3}, {});
  no_images.sweep(sweep,
                  [](const OperatorCall::Results& results, const Plan&) { EXPECT_EQ(results[0], Values(4, 0)); });
}

BACKENDS_TEST(Conv, HugeStepsNeedNeitherTimeNorMemory) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 59;
  StrategySweep sweep(Coverage::those_that_apply);
  const auto expect = [&](const OperatorCall::PlanFor& plan_for, const Values& expected) {
    OperatorCall call(plan_for);
    call.with(DType::f32, {1, 1, 2}, {1, 2}).with(DType::f32, {1, 1, 2}, {10, 100});
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan& plan) {
      EXPECT_EQ(results[0], expected);
      EXPECT_LT(plan.workspace_bytes(), 1 << 16);
    });
  };
  const auto forward = [](const ConvOptions& options) {
    return [=](Descs in, const PlanOptions& how) { return plan_conv(in[0], in[1], std::nullopt, options, how); };
  };
  for (const Precision precision : {Precision::full, Precision::direct}) {
    expect(forward({.stride = {kHuge}, .padding = kHuge, .precision = precision}), {0, 210, 0});
    expect(forward({.stride = {kHuge}, .padding = kHuge, .dilation = {kHuge}, .precision = precision}), {100, 10});
    const ConvTransposeOptions options{
        .stride = {kHuge}, .padding = {{kHuge, kHuge - 1}}, .dilation = {kHuge}, .precision = precision};
    expect([=](Descs in,
               const PlanOptions& how) { return plan_conv_transpose(in[0], in[1], std::nullopt, options, how); },
           {120, 0});
  }
  expect(
      [](Descs in, const PlanOptions& how) {
        return plan_conv_weight_grad(
            in[0], in[1], {.weight_shape = {1, 1, 2}, .stride = {kHuge}, .padding = kHuge, .dilation = {kHuge}},
            how);
      },
      {100, 10});
}

void expect_bounded_workspace(const Target& target) {
  const TensorDesc weight(DType::f32, {64, 32, 3, 3, 3});
  // The weights are packed as they are, and transformed to at most nine times their size.
  const auto limit = static_cast<std::size_t>(10 * weight.dense_bytes() + 2 * 4 * target.l2_bytes);
  for (const std::int64_t side : {35, 160}) {
    const TensorDesc x(DType::f32, {1, 64, side, side, side});
    for (const std::int64_t stride : {1, 2}) {
      const Plan plan =
          plan_conv_transpose(x, weight, std::nullopt, {.stride = {stride}, .padding = 1}, {.target = target});
      const TensorDesc& y = plan.outputs()[0];
      EXPECT_LT(plan.workspace_bytes(), limit);
      EXPECT_LT(plan_conv(y, weight, std::nullopt, {.stride = {stride}, .padding = 1}, {.target = target})
                    .workspace_bytes(),
                limit);
      // It also keeps the sums of up to 32 tasks.
      EXPECT_LT(plan_conv_weight_grad(y, x, {weight.shape, {stride}, 1}, {.target = target}).workspace_bytes(),
                limit + 32 * weight.dense_bytes());
    }
  }
}

TEST(CpuConv, WinogradYieldsToDotProductsWhereItSavesLittle) {
  Target target = host_target();
  const bool has_dot_products = (target.isa == InstructionSet::avx2 && target.extensions.avx_vnni) ||
                                (target.isa == InstructionSet::avx512 && target.extensions.avx512_vnni) ||
                                (target.isa == InstructionSet::neon && target.extensions.neon_dot);
  if (!has_dot_products) GTEST_SKIP() << "no dot products of bytes";
  const auto strategy = [&] {
    return plan_quantized_conv_transpose({DType::i8, {320, 256, 8, 8}}, {DType::i8, {256, 128, 4, 4}}, std::nullopt,
                                         {.stride = {2}, .padding = 1, .outputs = {{DType::i32}}},
                                         {.target = target})
        .strategy();
  };
  EXPECT_EQ(strategy(), "channel_lanes");
  target.extensions = {};
  EXPECT_EQ(strategy(), "winograd");
}

TEST(CpuConv, WorkspaceDoesNotGrowWithTheData) {
  for (const InstructionSet isa : instruction_sets()) {
    for (const std::int64_t l2_kib : {512, 1024, 1280, 2048}) {
      SCOPED_TRACE(::testing::Message() << name_of(isa) << ", " << l2_kib << " KiB");
      expect_bounded_workspace(
          {.isa = isa, .cores = 2, .l1_bytes = 32 << 10, .l2_bytes = l2_kib << 10, .l3_bytes = 32 << 20});
    }
  }
}

}  // namespace
}  // namespace tilewright::testing
