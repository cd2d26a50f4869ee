#include "support/samples.h"

#include <map>

#include "core/dtype_kinds.h"
#include "support/calls.h"

namespace tilewright::testing {
namespace {

using std::int64_t;

std::map<std::string_view, SampleMaker>& added_samples() {
  static std::map<std::string_view, SampleMaker> samples;
  return samples;
}

Sample sample_of(std::string_view op, int64_t images) {
  if (const auto found = added_samples().find(op); found != added_samples().end()) return found->second(images);
  const auto floats = [](const Dims& shape) { return TensorDesc(DType::f32, shape); };
  const TensorDesc x = floats({images, 8, 20, 24});
  const TensorDesc half = floats({images, 8, 10, 12});
  const TensorDesc weight = floats({8, 8, 2, 2});
  const Dims two{2};
  const std::vector outputs{Output{DType::i8, {0.25}}};
  if (op == "broadcast_to" || op == "expand") return {{floats({images, 1, 20, 1})}, {{"shape", x.shape}}};
  if (op == "to_packed") return {{x}, {{"format", "NC1HWC0"}}};
  if (op == "from_packed") return {{floats({images, 1, 20, 24, 8})}, {{"format", "NC1HWC0"}, {"shape", x.shape}}};
  if (op == "cast") return {{x}, {{"dtype", DType::bf16}}};
  if (op == "pad" || op == "pad_grad")
    return {{x}, {{"pads", Margins{{0, 0}, {0, 0}, {1, 2}, {3, 1}}}, {"mode", "reflect"}}};
  if (op == "max_pool") return {{x}, {{"kernel", Dims{3}}, {"stride", two}, {"return_indices", true}}};
  if (op == "max_pool_grad") return {{x, half}, {{"kernel", two}}};
  if (op == "max_pool_grad_with_argmax")
    return {{half, {DType::i64, half.shape}}, {{"input_shape", x.shape}, {"kernel", two}}};
  if (op == "group_norm") return {{x}, {{"groups", int64_t{2}}, {"weight", floats({8})}}};
  if (op == "group_norm_grad") return {{x, x, floats({images, 2}), floats({images, 2})}, {{"groups", int64_t{2}}}};
  if (op == "lp_norm_grad") return {{x, floats({}), floats({})}, {{"p", Scalar(3.0)}}};
  if (op == "activate") return {{x}, {{"activation", "silu"}}};
  if (op == "conv" || op == "conv_transpose") return {{half, weight}, {{"stride", two}, {"bias", floats({8})}}};
  if (op == "conv_input_grad") return {{half, weight}, {{"input_shape", x.shape}, {"stride", two}}};
  if (op == "conv_weight_grad") return {{x, half}, {{"weight_shape", weight.shape}, {"stride", two}}};
  if (op == "quantized_conv_transpose")
    return {{{DType::i8, half.shape}, {DType::i8, weight.shape}}, {{"outputs", outputs}}};
  if (op == "quantize") return {{{DType::i32, x.shape}}, {{"output", outputs}}};
  if (op == "to_panels") return {{{DType::c64, {images, 20, 24}}}, {{"width", int64_t{8}}}};
  if (op == "from_panels")
    return {{sample_plan(find_operator("to_panels"), images).outputs()[0]}, {{"n", int64_t{24}}}};
  if (op == "hfftn" || op == "irfftn") return {{{DType::c64, x.shape}}};
  return {std::vector(find_operator(op).inputs.size(), x)};
}

}  // namespace

SampleOf::SampleOf(std::string_view op, SampleMaker make) { added_samples()[op] = make; }

SampleCall sample_call(const Operator& op, int64_t images) {
  Sample sample = sample_of(op.name, images);
  std::vector<OptionValue> values;
  for (const OptionInfo& option : op.options) {
    auto given = sample.options.extract(option.name);
    values.push_back(given ? given.mapped() : OptionValue{});
  }
  EXPECT_TRUE(sample.options.empty()) << op.name << " has no option " << sample.options.begin()->first;
  return {sample.inputs, values};
}

Plan sample_plan(const Operator& op, int64_t images, const PlanOptions& how) {
  const SampleCall call = sample_call(op, images);
  return op.plan(call.inputs, call.options, how);
}

SampleInputs::SampleInputs(const Plan& plan) {
  Random random(0);
  for (const TensorDesc& desc : plan.inputs()) {
    const int64_t count = desc.elements() * (is_complex(desc.dtype) ? 2 : 1);
    Values values = is_integer(desc.dtype) ? integer_values(random, count, 0, 9) : normal_values(random, count);
    // Each window's first cell.
    for (int64_t i = 0; desc.dtype == DType::i64 && i < count; ++i)
      values[i] = static_cast<double>(i / 12 % 10 * 48 + i % 12 * 2);
    inputs_.emplace_back(desc).assign(values);
  }
}

std::deque<Tensor> SampleInputs::results_of(const Plan& plan) const {
  std::vector<TensorView> in;
  in.reserve(inputs_.size());
  for (const Tensor& input : inputs_) in.push_back(input.view());
  std::deque<Tensor> results;
  std::vector<TensorView> out;
  for (const TensorDesc& desc : plan.outputs()) out.push_back(results.emplace_back(desc).view());
  plan.run(in, out);
  return results;
}

std::vector<std::byte> SampleInputs::bits_from(const Plan& plan) const {
  std::vector<std::byte> bits;
  for (const Tensor& result : results_of(plan))
    bits.insert(bits.end(), result.memory().begin(), result.memory().end());
  return bits;
}

Values SampleInputs::values_from(const Plan& plan) const {
  Values all;
  for (const Tensor& result : results_of(plan)) std::ranges::copy(result.values(), std::back_inserter(all));
  return all;
}

}  // namespace tilewright::testing
