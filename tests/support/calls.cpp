#include "support/calls.h"

#include <algorithm>
#include <cmath>

#include "core/dtype_kinds.h"

namespace tilewright::testing {
namespace {

std::vector<TensorDesc> descs_of(const std::deque<Tensor>& tensors) {
  std::vector<TensorDesc> descs;
  descs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) descs.push_back(tensor.desc());
  return descs;
}

/// Bit for bit, but for NaNs: of two, an instruction passes on the one that the compiler happened to put first.
bool same_values(const Values& a, const Values& b) {
  return std::ranges::equal(a, b, [](double x, double y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  });
}

}  // namespace

OperatorCall& OperatorCall::with(DType dtype, const Dims& shape, const Values& values) {
  return with({dtype, shape}, values);
}

OperatorCall& OperatorCall::with(const TensorDesc& desc, const Values& values, std::int64_t misalignment) {
  inputs_.emplace_back(desc, misalignment).assign(values);
  return *this;
}

void OperatorCall::scatter_outputs(Random& random) {
  const Plan natural = plan();
  for (const TensorDesc& output : natural.outputs()) {
    output_strides_.push_back(random.one_in(2) ? output.strides
                                               : random_strides(random, output.shape, Role::output));
  }
  misalignment_ = random.one_in(2) ? 0 : random.between(1, 9);
}

Plan OperatorCall::plan(const PlanOptions& how) const { return plan_for_(descs_of(inputs_), how); }

OperatorCall::Results OperatorCall::run(const Plan& plan, const std::deque<Tensor>& inputs,
                                        std::int64_t misalignment) const {
  std::vector<TensorView> in;
  in.reserve(inputs.size());
  for (const Tensor& tensor : inputs) in.push_back(tensor.view());
  std::deque<Tensor> outputs;
  std::vector<TensorView> out;
  for (const TensorDesc& desc : plan.outputs()) out.push_back(outputs.emplace_back(desc, misalignment).view());
  run_exactly(plan, in, out);
  Results results;
  for (const Tensor& output : outputs) {
    EXPECT_TRUE(gaps_are_untouched(output));
    results.push_back(output.values());
  }
  return results;
}

OperatorCall::Results OperatorCall::results(const Plan& plan) const { return run(plan, inputs_, misalignment_); }

OperatorCall::Results OperatorCall::exact() const {
  std::deque<Tensor> wide;
  for (const Tensor& input : inputs_)
    wide.emplace_back(is_complex(input.desc().dtype) ? DType::c128 : DType::f64, input.desc().shape,
                      input.values());
  return run(plan_for_(descs_of(wide), {.backend = Backend::reference}), wide, 0);
}

void OperatorCall::sweep(StrategySweep& sweep,
                         const std::function<void(const Results&, const Plan&)>& check) const {
  sweep.run([&](const PlanOptions& how) { return plan(how); }, output_strides_,
            [&](const Plan& forced) { check(results(forced), forced); });
}

void OperatorCall::expect_same_bits_on_any_threads(const std::string& strategy) const {
  const int threads_before = get_num_threads();
  set_num_threads(8);
  const auto on = [&](int cores, std::int64_t misalignment) {
    std::deque<Tensor> moved;
    for (const Tensor& input : inputs_) moved.emplace_back(input.desc(), misalignment).assign(input.values());
    Target target = sweeps_are_on(Hardware::cuda) ? cuda_targets().back() : tiny_target(instruction_sets().back());
    target.cores = cores;
    return run(plan({.target = target, .strategy = strategy, .output_strides = output_strides_}), moved,
               misalignment);
  };
  const Results alone = on(1, 0);
  for (const int cores : {2, 3, 8})
    EXPECT_TRUE(std::ranges::equal(on(cores, cores - 2), alone, same_values)) << cores << " cores";
  set_num_threads(threads_before);
}

void OperatorCall::expect_works_in_place(StrategySweep& sweep, std::size_t input) const {
  const TensorDesc& given = inputs_[input].desc();
  const TensorDesc shared(given.dtype, given.shape, output_strides_[0]);
  OperatorCall apart(plan_for_);
  for (std::size_t i = 0; i < inputs_.size(); ++i)
    apart.with(i == input ? shared : inputs_[i].desc(), inputs_[i].values());
  apart.output_strides_ = output_strides_;
  apart.sweep(sweep, [&](const Results& expected, const Plan& forced) {
    std::deque<Tensor> tensors = apart.inputs_;
    std::vector<TensorView> in;
    in.reserve(tensors.size());
    for (Tensor& tensor : tensors) in.push_back(tensor.view());
    std::vector<TensorView> out{in[input]};
    for (const TensorDesc& desc : forced.outputs().subspan(1)) out.push_back(tensors.emplace_back(desc).view());
    run_exactly(forced, in, out);
    EXPECT_TRUE(same_values(tensors[input].values(), expected[0]));
    EXPECT_TRUE(gaps_are_untouched(tensors[input]));
    for (std::size_t i = 1; i < out.size(); ++i)
      EXPECT_TRUE(same_values(tensors[in.size() + i - 1].values(), expected[i]));
  });
}

Values normal_values(Random& random, std::int64_t count, double spread, double centre) {
  Values values(count);
  for (double& value : values) value = centre + spread * random.normal();
  return values;
}

Values integer_values(Random& random, std::int64_t count, std::int64_t least, std::int64_t most) {
  Values values(count);
  for (double& value : values) value = static_cast<double>(random.between(least, most));
  return values;
}

Output random_output(Random& random, std::int64_t channels) {
  Output output{random.pick({DType::i8, DType::i8, DType::u8, DType::f16, DType::f32, DType::i32})};
  output.relu = random.one_in(3);
  if (output.dtype == DType::i32) return output;
  output.scale.resize(random.one_in(2) ? channels : 1);
  for (float& scale : output.scale) scale = random.pick({0.5F, 3.0F, static_cast<float>(random.normal() / 300)});
  if (size_of(output.dtype) > 1) return output;
  output.zero_point.resize(random.one_in(2) ? channels : 1);
  for (std::int32_t& zero_point : output.zero_point)
    zero_point = static_cast<std::int32_t>(random.between(-256, 255));
  return output;
}

double largest_magnitude(const Values& values) {
  double largest = 0;
  for (const double value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

}  // namespace tilewright::testing
