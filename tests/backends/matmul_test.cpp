#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>

#include "support/accuracy.h"
#include "support/calls.h"
#include "support/plans.h"
#include "support/samples.h"

namespace tilewright::testing {
namespace {

const SampleOf kSample{
    "matmul", [](int64_t images) -> Sample { return {{{DType::f32, {images, 50, 70}}, {DType::f32, {70, 90}}}}; }};

struct Product {
  std::deque<Tensor> inputs;  ///< a, b, the bias if there is one, and the epilogue's operands.
  bool has_bias = false;
  MatmulOptions options;

  Plan plan(const PlanOptions& how) const {
    return plan_matmul(inputs[0].desc(), inputs[1].desc(),
                       has_bias ? std::optional(inputs[2].desc()) : std::nullopt, options, how);
  }

  /// A plan that holds `b` takes the other inputs.
  Tensor run(const Plan& plan, int64_t misalignment = 0) const {
    std::vector<TensorView> views;
    views.reserve(inputs.size());
    for (const Tensor& input : inputs) views.push_back(input.view());
    if (plan.inputs().size() < views.size()) views.erase(views.begin() + 1);
    Tensor result(plan.outputs()[0], misalignment);
    run_exactly(plan, views, result.view());
    return result;
  }

  void for_each_plan(StrategySweep& sweep, const std::function<void(const Plan&)>& check) const {
    sweep.run([&](const PlanOptions& how) { return plan(how); }, std::span<const Dims>(), check);
  }

  /// From the reference, in float64.
  Values exact() const {
    Product wide{{}, has_bias, options};
    for (const Tensor& input : inputs) wide.inputs.emplace_back(DType::f64, input.desc().shape, input.values());
    for (TensorDesc& operand : wide.options.epilogue.operands) operand = {DType::f64, operand.shape};
    return wide.run(wide.plan({.backend = Backend::reference})).values();
  }

  void add(Random& random, const TensorDesc& desc) {
    inputs.emplace_back(desc, random.between(0, 3)).assign(normal_values(random, desc.elements()));
  }
};

/// Row-major, with the last two axes swapped, or anything.
TensorDesc random_view(Random& random, DType dtype, const Dims& shape) {
  const std::size_t rank = shape.size();
  if (rank < 2 || !random.one_in(3)) return {dtype, shape, random_strides(random, shape, Role::input)};
  Dims swapped = shape;
  std::swap(swapped[rank - 1], swapped[rank - 2]);
  Dims strides = TensorDesc(dtype, swapped).strides;
  std::swap(strides[rank - 1], strides[rank - 2]);
  return {dtype, shape, strides};
}

/// Some of the last axes of `shape`, with some lengths turned to 1.
Dims broadcastable_to(Random& random, const Dims& shape) {
  Dims some;
  for (auto axis = static_cast<std::size_t>(random.one_in(2) ? 0 : random.between(0, std::ssize(shape)));
       axis < shape.size(); ++axis)
    some.push_back(random.one_in(4) ? 1 : shape[axis]);
  return some;
}

Product random_operands(Random& random, DType dtype, const Dims& batch, int64_t m, int64_t k, int64_t n) {
  Dims a = broadcastable_to(random, batch);
  Dims b = broadcastable_to(random, batch);
  if (m != 1 || !a.empty() || random.one_in(2)) a.push_back(m);
  a.push_back(k);
  b.push_back(k);
  if (n != 1 || b.size() > 1 || random.one_in(2)) b.push_back(n);
  Product product;
  product.add(random, random_view(random, dtype, a));
  product.add(random, random_view(random, dtype, b));
  return product;
}

/// The functions here change a value by no more than its error, so the bound of the plain product holds.
void add_random_finish(Random& random, Product& product) {
  const TensorDesc result = product.plan({}).outputs()[0];
  const DType sums = result.dtype == DType::f64 ? DType::f64 : DType::f32;
  product.has_bias = random.one_in(2);
  if (product.has_bias) {
    const bool is_usual = result.rank() > 0 && !random.one_in(4);
    const Dims shape = is_usual ? Dims{result.shape[result.rank() - 1]} : broadcastable_to(random, result.shape);
    product.add(random, random_view(random, random.pick({result.dtype, sums}), shape));
  }
  product.options.activation = random.pick({Activation{}, Activation{}, Activation{}, Activation::relu(),
                                            Activation::leaky_relu(0.2), Activation::relu6(), Activation::tanh()});
  if (!random.one_in(3)) return;
  product.add(random, random.one_in(2) ? result
                                       : random_view(random, result.dtype, broadcastable_to(random, result.shape)));
  const Expr sum = Expr() + Expr::operand(1);
  product.options.epilogue = {random.pick({sum, Activation::relu()(sum), Expr::operand(1) - Expr()}),
                              {product.inputs.back().desc()}};
}

/// Every strategy must be accurate, and give the same bits with a constant `b` and on one core.
void check(Random& random, StrategySweep& sweep, const Product& product) {
  const TensorDesc result = product.plan({}).outputs()[0];
  const Values exact = product.exact();
  const Tensor& a = product.inputs[0];
  // The mean absolute product of two normal numbers is 0.64.
  const double scale = 0.64 * static_cast<double>(a.desc().shape[a.desc().rank() - 1]) + 8;
  const int64_t misalignment = random.between(0, 3);
  const Planner planner = [&](const PlanOptions& how) { return product.plan(how); };
  sweep.run(planner, random_strides(random, result.shape, Role::output), [&](const Plan& plan) {
    const Tensor actual = product.run(plan, misalignment);
    ASSERT_TRUE(gaps_are_untouched(actual));
    expect_accurate(actual.values(), exact, scale, result.dtype);
    ASSERT_TRUE(
        same_memory(actual, product.run(plan.with_constant_weight(product.inputs[1].view()), misalignment)));

    Target one_core = plan.target();
    one_core.cores = 1;
    const PlanOptions how{.target = one_core,
                          .strategy = std::string(plan.strategy()),
                          .output_strides = {plan.outputs()[0].strides}};
    ASSERT_TRUE(same_memory(actual, product.run(product.plan(how), misalignment)));
  });
}

int64_t random_length(Random& random, int64_t most) {
  return random.one_in(2) ? random.between(1, std::min<int64_t>(most, 9)) : random.between(1, most);
}

TEST(CpuMatmul, MatchesTheReference) {
  StrategySweep sweep;
  for_random_cases(250, [&](Random& random) {
    const Dims batch = random.pick<Dims>({{}, {}, {3}, {2, 3}});
    const int64_t most = batch.empty() ? 150 : 40;
    const int64_t m = random_length(random, most);
    const int64_t n = random_length(random, most);
    const int64_t k =
        random.one_in(30) ? 0 : random_length(random, std::clamp<int64_t>(most * 1500 / (m * n), 20, 700));
    Product product = random_operands(random, random_float(random), batch, m, k, n);
    add_random_finish(random, product);
    check(random, sweep, product);
  });
}

TEST(CpuMatmul, SplitsLongSums) {
  StrategySweep sweep;
  for_random_cases(30, [&](Random& random) {
    const int64_t m = random.between(1, 5);
    const int64_t n = random.between(1, 5);
    Product product = random_operands(random, random_float(random), random.pick<Dims>({{}, {}, {2}}), m,
                                      random.between(4000, 300'000 / (m * n)), n);
    add_random_finish(random, product);
    check(random, sweep, product);
  });
}

TEST(CpuMatmul, ReadsWideRowsInPlace) {
  StrategySweep sweep(Coverage::those_that_apply);
  for_random_cases(12, [&](Random& random) {
    const int64_t m = random.between(1, 7);
    Product product =
        random_operands(random, random_float(random), {}, m, random.between(1, 30), random.between(4200, 9000) / m);
    add_random_finish(random, product);
    check(random, sweep, product);
  });
}

// A plain float32 sum of this many equal terms would be off by several percent.
TEST(CpuMatmul, StaysAccurateOverMillionsOfTerms) {
  constexpr int64_t kTerms = 6'000'000;
  StrategySweep sweep(Coverage::those_that_apply);
  for (const int64_t batch : {1, 16}) {
    Product product;
    product.inputs.emplace_back(TensorDesc(DType::f32, {batch, 1, kTerms / batch})).assign(Values(kTerms, 0.1F));
    product.inputs.emplace_back(TensorDesc(DType::f32, {batch, kTerms / batch, 1})).assign(Values(kTerms, 1));
    const int64_t terms_of_each = kTerms / batch;
    const double sum = 0.1F * static_cast<double>(terms_of_each);
    product.for_each_plan(sweep, [&](const Plan& plan) {
      expect_accurate(product.run(plan).values(), Values(batch, sum), sum, DType::f32);
    });
  }
}

// The bf16 dot product takes subnormal numbers for 0, in its operands and in its sums.
TEST(CpuMatmul, KeepsTinyBfloat16Numbers) {
  StrategySweep sweep(Coverage::those_that_apply);
  for (const auto& [left, right] : {std::pair{0x1p-130, 0x1p100}, {0x1p100, 0x1p-130}, {0x1p-66, 0x1p-66}}) {
    Product product;
    product.inputs.emplace_back(DType::bf16, Dims{40, 32}, Values(1280, left));
    product.inputs.emplace_back(DType::bf16, Dims{32, 40}, Values(1280, right));
    const Values exact(1600, 32 * left * right);
    product.for_each_plan(sweep, [&](const Plan& plan) {
      EXPECT_EQ(product.run(plan).values(), exact);
      EXPECT_EQ(product.run(plan.with_constant_weight(product.inputs[1].view())).values(), exact);
    });
  }
}

// Padding and repeated rows must not carry a NaN or an infinity to a neighbour.
TEST(CpuMatmul, SpoilsOnlyTheResultsThatReadANonFiniteNumber) {
  StrategySweep sweep;
  for_random_cases(40, [&](Random& random) {
    Product product = random_operands(random, random_float(random), {}, random_length(random, 40),
                                      random_length(random, 70), random_length(random, 70));
    for (Tensor& input : product.inputs) {
      Values values = input.values();
      values[random.between(0, std::ssize(values) - 1)] =
          random.pick({std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()});
      input.assign(values);
    }
    product.options.activation = random.pick({Activation{}, Activation::leaky_relu()});
    const auto kinds = [](Values values) {
      for (double& value : values) value = std::isnan(value) ? 1 : std::isinf(value) ? value : 0;
      return values;
    };
    const Values exact = kinds(product.exact());
    product.for_each_plan(sweep, [&](const Plan& plan) { EXPECT_EQ(kinds(product.run(plan).values()), exact); });
  });
}

TEST(CpuMatmul, ChoosesByShapeAndOrientation) {
  const auto strategy = [](const TensorDesc& a, const TensorDesc& b) {
    return std::string(plan_matmul(a, b, std::nullopt).strategy());
  };
  const TensorDesc rows(DType::f32, {1024, 1024});
  const TensorDesc columns(DType::f32, {1024, 1024}, {1, 1024});
  const TensorDesc vector(DType::f32, {1024});
  EXPECT_EQ(strategy(vector, columns), "few_rows_dot");
  EXPECT_EQ(strategy(vector, rows), "few_rows_axpy");
  EXPECT_EQ(strategy(rows, vector), "few_columns_dot");
  EXPECT_EQ(strategy(columns, vector), "few_columns_axpy");
  EXPECT_EQ(strategy(rows, columns), "packed_panels");
}

}  // namespace
}  // namespace tilewright::testing
