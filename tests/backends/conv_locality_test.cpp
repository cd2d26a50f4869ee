// A convolution's result must be as accurate as its own window allows, whatever lies beside that window.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/conv_shapes.h"

namespace tilewright::testing {
namespace {

constexpr double kPromise = 2e-5;

/// A convolution whose values a test shapes before it is called. The data is channels-first.
struct Layer {
  Layer(Direction layer_direction, const Shapes& layer_shapes)
      : direction(layer_direction),
        shapes(layer_shapes),
        x_shape(is_forward() ? shapes.cells : shapes.windows),
        images(x_shape[0]),
        groups(shapes.options.groups),
        channels(x_shape[1] / groups),
        filters((is_forward() ? shapes.windows : shapes.cells)[1] / groups),
        cells(TensorDesc(DType::f32, x_shape).elements() / images / x_shape[1]),
        taps(TensorDesc(DType::f32, shapes.weight).elements() / shapes.weight[0] / shapes.weight[1]),
        x(images * groups * channels * cells),
        weights(groups * filters * channels * taps) {}

  bool is_forward() const { return direction == Direction::forward; }

  /// Calls set(value, plane, channel, cell), where a plane is one group of one image.
  template <class Set>
  void each_cell(Set set) {
    for (std::int64_t i = 0; i < std::ssize(x); ++i)
      set(x[i], i / cells / channels, i / cells % channels, i % cells);
  }

  /// Calls set(value, filter, channel, tap). Filters are numbered through all the groups.
  template <class Set>
  void each_weight(Set set) {
    for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
      const std::int64_t inner = is_forward() ? channels : filters;
      const std::int64_t outer = is_forward() ? filters : channels;
      const std::int64_t first = i / taps / inner % outer;
      const std::int64_t second = i / taps % inner;
      set(weights[i], i / taps / inner / outer * filters + (is_forward() ? first : second),
          is_forward() ? second : first, i % taps);
    }
  }

  OperatorCall call(DType dtype = DType::f32) const {
    OperatorCall made(planner(direction, shapes));
    made.with(dtype, x_shape, x).with(dtype, shapes.weight, weights);
    return made;
  }

  /// For each plane, tap and result: what that tap reads of `planes`, which have one number for each cell.
  Values read_by_taps(const Values& planes) const {
    Shapes one_hot = shapes;
    (is_forward() ? one_hot.cells : one_hot.windows)[1] = groups;
    (is_forward() ? one_hot.windows : one_hot.cells)[1] = groups * taps;
    one_hot.weight[0] = one_hot.windows[1];
    one_hot.weight[1] = one_hot.cells[1] / groups;
    Layer picker(direction, one_hot);
    picker.x = planes;
    picker.each_weight([&](double& weight, auto filter, auto, auto tap) { weight = filter % taps == tap ? 1 : 0; });
    return picker.call().exact()[0];
  }

  /// For each result: its filter's absolute sum, times the largest cell that it reads with a tap that is not all
  /// zeros.
  Values local_scales() {
    Values largest(images * groups * cells);
    each_cell([&](double value, auto plane, auto, auto cell) {
      largest[plane * cells + cell] = std::max(largest[plane * cells + cell], std::abs(value));
    });
    Values tap_sums(groups * filters * taps);
    each_weight(
        [&](double weight, auto filter, auto, auto tap) { tap_sums[filter * taps + tap] += std::abs(weight); });
    const Values read = read_by_taps(largest);
    const std::int64_t results = std::ssize(read) / (images * groups * taps);
    Values scales(images * groups * filters * results);
    for (std::int64_t i = 0; i < std::ssize(scales); ++i) {
      double sum = 0;
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const double tap_sum = tap_sums[i / results % (groups * filters) * taps + tap];
        sum += tap_sum;
        if (tap_sum > 0)
          scales[i] = std::max(scales[i], read[(i / results / filters * taps + tap) * results + i % results]);
      }
      scales[i] *= sum;
    }
    return scales;
  }

  Direction direction;
  Shapes shapes;
  Dims x_shape;
  std::int64_t images;
  std::int64_t groups;
  std::int64_t channels;  ///< Of one group, as are the filters.
  std::int64_t filters;
  std::int64_t cells;
  std::int64_t taps;
  Values x;
  Values weights;
};

/// Layers that the fast forms take, with many patches.
Shapes fast_shapes(Random& random, Direction direction) {
  const std::int64_t groups = random.pick<std::int64_t>({1, 1, 2});
  const std::int64_t channels = random.pick<std::int64_t>({1, 3, 16, 20, 64});
  const std::int64_t filters = random.pick<std::int64_t>({2, 5, channels > 20 ? 3 : 18});
  const bool is_forward = direction == Direction::forward;
  Shapes shapes{{1, groups * (is_forward ? channels : filters)},
                {1, groups * (is_forward ? filters : channels)},
                {groups * (is_forward ? filters : channels), is_forward ? channels : filters},
                {.stride = {}, .dilation = {}, .groups = groups},
                {0}};
  Margins margins;
  for (std::int64_t axes = random.between(1, 3), axis = 0; axis < axes; ++axis) {
    const std::int64_t stride = random.one_in(3) ? 2 : 1;
    const std::int64_t dilation = stride == 1 && random.one_in(4) ? random.between(2, 3) : 1;
    const std::int64_t longest = random.one_in(2) || axes == 3 ? 3 : axes == 2 ? 6 : 20;
    const std::int64_t kernel = random.between(stride + 1, longest * (is_forward ? 1 : stride));
    const Margin margin{random.between(0, kernel / 2), random.between(0, kernel / 2)};
    shapes.windows.push_back(random.between(3, axes == 1 ? 60 : axes == 2 ? 14 : 6));
    shapes.cells.push_back((shapes.windows[axis + 2] - 1) * stride + (kernel - 1) * dilation + 1 - margin.before -
                           margin.after);
    shapes.weight.push_back(kernel);
    shapes.options.stride.push_back(stride);
    shapes.options.dilation.push_back(dilation);
    margins.push_back(margin);
  }
  shapes.options.padding = Padding(margins);
  return shapes;
}

/// With normal values.
Layer random_layer(Random& random) {
  const Direction direction = random_direction(random);
  Shapes shapes = fast_shapes(random, direction);
  if (random.one_in(3)) {
    do {
      shapes = random_shapes(random);
    } while (shapes.options.layout != Layout::channels_first);
  }
  Layer layer(direction, shapes);
  layer.x = normal_values(random, std::ssize(layer.x));
  layer.weights = normal_values(random, std::ssize(layer.weights));
  return layer;
}

/// Outliers, holes, a high dynamic range, or channels that are all alike.
void roughen_cells(Random& random, Layer& layer) {
  const double outlier = random.pick({3.0, 10.0, 100.0, -9999.0, 1e20, 1e33});
  const std::int64_t rarity = random.pick<std::int64_t>({2, 10, 60});
  const std::int64_t kind = random.between(0, 4);
  const Values first_plane = normal_values(random, layer.cells);
  Values factors(layer.cells, 1);
  for (double& factor : factors) {
    if (kind == 0) factor = random.one_in(rarity) ? 1 : 0;
    if (kind == 1) factor = std::exp(4 * random.normal());
    if (kind > 1 && random.one_in(rarity)) factor = outlier;
  }
  layer.each_cell([&](double& value, auto, auto channel, auto cell) {
    if (kind == 2) value = first_plane[cell] > 0 ? 1 + first_plane[cell] / 100 : first_plane[cell] / 100 - 1;
    if (kind != 3 || channel == layer.channels - 1) value *= factors[cell];
  });
}

/// Empty taps in all the filters or in one, a filter of zeros, one dominant tap, or channels that are all alike.
void roughen_weights(Random& random, Layer& layer) {
  const std::int64_t kind = random.between(0, 8);
  const std::int64_t chosen_tap = random.between(0, layer.taps - 1);
  const std::int64_t chosen_filter = random.between(0, layer.groups * layer.filters - 1);
  const std::int64_t period = random.pick<std::int64_t>({1, 2, 9});
  layer.each_weight([&](double& weight, auto filter, auto channel, auto tap) {
    if (kind == 0 && tap > chosen_tap) weight = 0;
    if (kind == 1 && tap == chosen_tap && filter == chosen_filter) weight = 0;
    if (kind == 2 && filter == chosen_filter) weight = 0;
    if (kind == 3) weight = std::abs(weight);
    if (kind == 4 || kind == 5) weight = (0.3 + static_cast<double>(filter) / 7) / (channel % period == 0 ? 2 : 1);
    if ((kind == 3 || kind == 4) && tap != chosen_tap) weight /= 1000;
  });
}

void expect_local_bound(Layer& layer, StrategySweep& sweep) {
  const OperatorCall call = layer.call();
  const Values exact = call.exact()[0];
  const Values scales = layer.local_scales();
  call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
    for (std::size_t i = 0; i < exact.size(); ++i) ASSERT_NEAR(results[0][i], exact[i], kPromise * scales[i]) << i;
  });
}

Layer square_layer(std::int64_t channels, std::int64_t side, std::int64_t padding = 1) {
  const std::int64_t windows = side + 2 * padding - 2;
  Layer layer(
      Direction::forward,
      {{1, channels, side, side}, {1, 4, windows, windows}, {4, channels, 3, 3}, {.padding = padding}, {0}});
  Random random(1);
  layer.x = normal_values(random, std::ssize(layer.x));
  layer.weights = normal_values(random, std::ssize(layer.weights));
  return layer;
}

BACKENDS_TEST(Conv, EveryStrategyIsWithinTheLocalBound) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(200, [&](Random& random) {
    Layer layer = random_layer(random);
    roughen_cells(random, layer);
    roughen_weights(random, layer);
    expect_local_bound(layer, sweep);
  });
}

TEST(CpuConv, SixteenBitResultsAddOnlyTheirRounding) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(30, [&](Random& random) {
    Layer layer = random_layer(random);
    roughen_cells(random, layer);
    // A tiny cell changes the kernel for bf16 pairs.
    if (random.one_in(3)) layer.x[0] = 0x1p-100;
    const OperatorCall call = layer.call(DType::bf16);
    const Values exact = call.exact()[0];
    const Values scales = layer.local_scales();
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      for (std::size_t i = 0; i < exact.size(); ++i)
        ASSERT_NEAR(results[0][i], exact[i], kPromise * scales[i] + 0x1p-8 * std::abs(exact[i])) << i;
    });
  });
}

TEST(CpuConv, TheLocalBoundHoldsWhereRoundingErrorsAddUp) {
  // The channels are equal, and so are most of a filter's weights for them.
  StrategySweep sweep(Coverage::those_that_apply);
  for (const double corner : {90.0, 2.5}) {
    Layer layer = square_layer(64, 24);
    const Values first = layer.x;
    layer.each_cell([&](double& value, auto, auto, auto cell) { value = first[cell]; });
    layer.each_weight([&](double& weight, auto filter, auto channel, auto tap) {
      weight = (0.013 + static_cast<double>(filter) / 70) * (tap == 0 ? corner : 1) / (channel < 32 ? 1 : 2);
    });
    expect_local_bound(layer, sweep);
  }
}

TEST(CpuConv, TheLocalBoundHoldsOnTheWorstCellsForEachForm) {
  // Each image is about one patch. Its signs make the points large, its channels agree with the weights' signs, and
  // the window of a corner is smaller than the rest by a ratio that the guard may or may not allow.
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(24, [&](Random& random) {
    const std::int64_t axes = random.between(1, 3);
    const std::int64_t kernel = axes == 1 ? random.pick<std::int64_t>({3, 11}) : 3;
    const std::int64_t windows = kernel == 11 ? 22 : axes == 1 ? 6 : 4;
    const std::int64_t side = windows + kernel - 1;
    const std::int64_t channels = axes == 3 ? 32 : 64;
    Shapes shapes{{36, channels}, {36, 12}, {12, channels}, {}, {0}};
    for (std::int64_t axis = 0; axis < axes; ++axis) {
      shapes.cells.push_back(side);
      shapes.windows.push_back(windows);
      shapes.weight.push_back(kernel);
    }
    Layer layer(Direction::forward, shapes);
    const auto sign_of = [](std::int64_t channel) { return channel % 3 == 0 ? -1 : 1; };
    const std::int64_t kind = random.between(0, 2);
    layer.each_weight([&](double& weight, auto filter, auto channel, auto tap) {
      weight = sign_of(channel) * (kind == 2 ? 0.3 + static_cast<double>(filter) / 7 : std::abs(random.normal()));
      if (kind == 1 && tap > 0) weight /= 4;
    });
    Values planes;
    for (std::int64_t image = 0; image < layer.images; ++image) {
      const std::array<std::int64_t, 3> signs{random.between(0, 1 << 30), random.between(0, 1 << 30),
                                              random.between(0, 1 << 30)};
      const double ratio = std::exp2(static_cast<double>(image % 12) / 2);
      for (std::int64_t cell = 0; cell < layer.cells; ++cell) {
        double value = 1 + random.normal() / 100;
        bool is_in_window = true;
        for (std::int64_t axis = 0, rest = cell; axis < axes; ++axis, rest /= side) {
          value *= (signs[axis] >> rest % side & 1) != 0 ? -1 : 1;
          is_in_window = is_in_window && rest % side < kernel;
        }
        planes.push_back(is_in_window ? value / ratio : value);
      }
    }
    layer.each_cell([&](double& value, auto plane, auto channel, auto cell) {
      value = sign_of(channel) * planes[plane * layer.cells + cell];
    });
    expect_local_bound(layer, sweep);
  });
}

TEST(CpuConv, TheLocalBoundHoldsAtTheEndsOfTheRange) {
  StrategySweep sweep(Coverage::those_that_apply);
  for (const auto& [cell_scale, weight_scale] : {std::pair{0x1p-140, 0x1p60},
                                                 {0x1p60, 0x1p-140},
                                                 {0x1p-64, 0x1p-68},
                                                 {0x1p125, 0x1p-20},
                                                 {0x1p-20, 0x1p125},
                                                 {0x1p100, 0x1p21}}) {
    SCOPED_TRACE(::testing::Message() << cell_scale << " times " << weight_scale);
    Layer layer = square_layer(8, 10);
    layer.each_cell([scale = cell_scale](double& value, auto...) { value = static_cast<float>(value * scale); });
    // One channel keeps its fractions, so that large weights are not refused merely for being whole numbers.
    layer.each_weight([scale = weight_scale](double& weight, auto, auto channel, auto) {
      if (channel > 0 || scale < 1) weight = static_cast<float>(weight * scale);
    });
    expect_local_bound(layer, sweep);
  }
}

BACKENDS_TEST(Conv, EveryStrategySumsWholeNumbersExactly) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(60, [&](Random& random) {
    Layer layer = random_layer(random);
    const std::int64_t least = random.pick<std::int64_t>({-20, 0, 1});
    layer.x = integer_values(random, std::ssize(layer.x), least, random.pick<std::int64_t>({1, 40}));
    // Other filters may have fractions.
    const std::int64_t whole_filters = random.pick({layer.groups * layer.filters, std::int64_t{1}});
    layer.each_weight([&](double& weight, auto filter, auto, auto) {
      if (filter < whole_filters) weight = static_cast<double>(random.between(least, 9));
    });
    const OperatorCall call = layer.call();
    const Values exact = call.exact()[0];
    const std::int64_t filters = layer.groups * layer.filters;
    const std::int64_t per_filter = std::ssize(exact) / layer.images / filters;
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      for (std::int64_t i = 0; i < std::ssize(exact); ++i) {
        if (i / per_filter % filters >= whole_filters) continue;
        ASSERT_EQ(results[0][i], exact[i]) << i;
      }
    });
  });
}

CPU_AND_CUDA_TEST(Conv, HugeCellsThatMeetOnlyZerosLeaveNoTrace) {
  // Every window holds the top row, so the cells alone give no warning.
  Layer layer = square_layer(4, 3, 0);
  layer.each_cell(
      [](double& value, auto, auto channel, auto cell) { value *= channel == 0 && cell < 3 ? 1e8 : 1; });
  layer.each_weight(
      [](double& weight, auto, auto channel, auto tap) { weight *= channel == 0 && tap < 3 ? 0 : 1; });
  StrategySweep sweep(Coverage::those_that_apply);
  const OperatorCall call = layer.call();
  const Values exact = call.exact()[0];
  call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
    expect_accurate(results[0], exact, 5 * largest_magnitude(exact), DType::f32);
  });
}

TEST(CpuConv, HugeCellsThatMeetOnlyTinyTapsAtTheBorderLeaveNoTrace) {
  // A channel that the filters ignore is as loud as those cells, so no window looks small.
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(80, [&](Random& random) {
    const Direction direction = random_direction(random);
    Layer layer(direction, fast_shapes(random, direction));
    if (layer.channels == 1) return;
    const bool is_first = random.one_in(2);
    const std::int64_t weak_taps = random.between(1, layer.taps - 1);
    const double weakness = random.pick({0.1, 1e-2, 1e-4});
    layer.each_weight([&](double& weight, auto, auto channel, auto tap) {
      const bool is_weak = (is_first == layer.is_forward() ? tap : layer.taps - 1 - tap) < weak_taps;
      weight = channel == 0 ? 0 : random.normal() * (is_weak ? weakness : 1);
    });
    layer.each_cell([&](double& value, auto, auto channel, auto cell) {
      const bool is_loud = channel == 0 || (channel == 1 && cell == (is_first ? 0 : layer.cells - 1));
      value = (is_loud ? 1e6 : 1) * (1 + std::abs(random.normal()));
    });
    Layer absolute = layer;
    absolute.each_weight([](double& weight, auto...) { weight = std::abs(weight); });
    const double bound = kPromise * largest_magnitude(absolute.call().exact()[0]);
    const OperatorCall call = layer.call();
    const Values exact = call.exact()[0];
    call.sweep(sweep, [&](const OperatorCall::Results& results, const Plan&) {
      for (std::size_t i = 0; i < exact.size(); ++i) ASSERT_NEAR(results[0][i], exact[i], bound) << i;
    });
  });
}

TEST(CpuConv, OnlyThePatchesBesideAnOutlierLeaveTheFastForm) {
  constexpr std::int64_t kSide = 16;
  Layer layer = square_layer(32, kSide);
  layer.each_weight([](double& weight, auto filter, auto, auto) { weight *= filter == 3 ? 0 : 1; });
  const auto results = [&](const std::string& strategy) {
    const OperatorCall call = layer.call();
    return call.results(call.plan({.strategy = strategy}))[0];
  };
  const Values fast = results("winograd");
  EXPECT_NE(fast, results("channel_lanes"));
  // Only the first patch reads this cell.
  layer.x[kSide + 1] = 1e20;
  const Values guarded = results("winograd");
  const Values direct = results("channel_lanes");
  for (std::int64_t i = 0; i < std::ssize(fast); ++i) {
    const std::int64_t distance = std::max(i % kSide, i / kSide % kSide);
    // The windows that hold the outlier are as large as their patch, and may stay fast.
    if (distance >= 3) {
      ASSERT_EQ(guarded[i], (distance == 3 ? direct : fast)[i]) << i;
    }
  }
}

TEST(CpuConv, TheGuardsDoNotDependOnThreads) {
  for_random_cases(60, [&](Random& random) {
    const Direction direction = random_direction(random);
    Layer layer(direction, fast_shapes(random, direction));
    layer.x = normal_values(random, std::ssize(layer.x));
    layer.weights = normal_values(random, std::ssize(layer.weights));
    roughen_cells(random, layer);
    layer.x[random.between(0, std::ssize(layer.x) - 1)] = std::numeric_limits<double>::quiet_NaN();
    const OperatorCall call = layer.call();
    const Plan plan = call.plan();
    for (const Explanation::Candidate& candidate : plan.explanation().candidates) {
      if (candidate.name == "winograd" && candidate.applies) call.expect_same_bits_on_any_threads(candidate.name);
    }
  });
}

CPU_AND_CUDA_TEST(Conv, DirectPrecisionLeavesAResultToItsWindow) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(40, [&](Random& random) {
    Layer layer = random_layer(random);
    layer.shapes.options.precision = Precision::direct;
    const OperatorCall before = layer.call();
    // A change of sign is one that the guards of a fast form would let pass.
    const std::int64_t changed = random.between(0, layer.cells - 1);
    const double factor = random.pick({-1.0, -1.0, std::numeric_limits<double>::infinity()});
    Layer marked = layer;
    marked.each_cell([&](double& value, auto, auto, auto cell) { value = cell == changed ? 1 : 0; });
    const Values reads_it = marked.local_scales();
    layer.each_cell([&](double& value, auto, auto, auto cell) { value *= cell == changed ? factor : 1; });
    const OperatorCall after = layer.call();
    before.sweep(sweep, [&](const OperatorCall::Results& expected, const Plan& plan) {
      const Values actual = after.results(plan)[0];
      for (std::size_t i = 0; i < actual.size(); ++i) {
        if (reads_it[i] > 0) continue;
        ASSERT_EQ(actual[i], expected[0][i]) << i;
      }
    });
  });
}

CPU_AND_CUDA_TEST(Conv, DirectPrecisionGivesTheSameBitsAtAnyLengthAndLayout) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(60, [&](Random& random) {
    const bool is_transposed = random.one_in(2);
    const std::int64_t groups = random.pick<std::int64_t>({1, 1, 1, 20});
    const std::int64_t channels = groups > 1 ? 2 : random.pick<std::int64_t>({1, 8, 70, 300});
    const std::int64_t filters = groups > 1 ? 1 : random.pick<std::int64_t>({1, 2, 3, 8, 17});
    const std::int64_t kernel = random.pick<std::int64_t>({1, 3, 7, 16});
    const std::int64_t stride = random.pick<std::int64_t>({1, 1, 2, 8});
    const std::int64_t dilation = random.pick<std::int64_t>({1, 1, 3});
    // A causal layer: the first results of the whole are those of its first piece.
    const Margin margin = is_transposed ? Margin{} : Margin{(kernel - 1) * dilation, 0};
    Shapes shapes{{}, {}, {}, {{stride}, Padding(Margins{margin}), {dilation}, groups, {}, Precision::direct}, {0}};
    const Dims filter =
        is_transposed ? Dims{groups * channels, filters, kernel} : Dims{groups * filters, channels, kernel};
    const Values weights = normal_values(random, groups * channels * filters * kernel);
    constexpr std::int64_t kLength = 70;
    const Values cells = normal_values(random, groups * channels * kLength);
    const auto call_on = [&](std::int64_t length, bool channels_last) {
      Values first;
      for (std::int64_t i = 0; i < groups * channels * length; ++i)
        first.push_back(cells[i / length * kLength + i % length]);
      const Dims strides = channels_last ? Dims{0, 1, groups * channels} : Dims{0, length, 1};
      OperatorCall call(planner(is_transposed ? Direction::transposed : Direction::forward, shapes));
      call.with({DType::f32, {1, groups * channels, length}, strides}, first).with(DType::f32, filter, weights);
      return call;
    };
    const std::int64_t length = random.between(1, 12);
    const OperatorCall whole = call_on(kLength, false);
    call_on(length, random.one_in(2)).sweep(sweep, [&](const OperatorCall::Results& results, const Plan& plan) {
      const Values expected = whole.results(whole.plan({.target = plan.target()}))[0];
      const std::int64_t piece_length = plan.outputs()[0].shape[2];
      const std::int64_t whole_length = std::ssize(expected) / (groups * filters);
      for (std::int64_t i = 0; i < std::ssize(results[0]); ++i) {
        if (is_transposed && i % piece_length >= length * stride) continue;
        ASSERT_EQ(results[0][i], expected[i / piece_length * whole_length + i % piece_length]) << i;
      }
    });
  });
}

}  // namespace
}  // namespace tilewright::testing
