#include <algorithm>

#include "aclnnop/aclnn_group_norm.h"
#include "aclnnop/aclnn_group_norm_backward.h"
#include "aclnnop/aclnn_group_norm_silu.h"
#include "aclnnop/aclnn_group_norm_swish.h"
#include "aclnnop/aclnn_group_norm_swish_grad.h"
#include "cann/call.h"
#include "tilewright/group_norm.h"

namespace tilewright::cann {
namespace {

struct Inputs {
  const aclTensor* x;
  const aclTensor* gamma;
  const aclTensor* beta;
};

/// The result, the mean and rstd; or the gradients of x, gamma and beta.
using Outputs = std::array<const aclTensor*, 3>;

/// PyTorch's N, C and HxW.
using Sizes = std::array<int64_t, 3>;

/// The plain form has one type throughout; the fused ones allow float32 beside 16-bit data.
enum class Form : std::uint8_t { plain, silu, swish };

Types own_or_float32(const Argument& x) { return {x.type, ACL_FLOAT}; }

void check_data_format(const char* format) {
  if (format != nullptr && std::string_view(format) != "NCHW")
    invalid("dataFormatOptional is '", format, "', but must be NCHW or null");
}

void check_sizes(const Argument& x, const Sizes& sizes) {
  const Dims positions = std::span(x.shape().begin() + 2, x.shape().end());
  if (sizes != Sizes{x.shape()[0], x.shape()[1], TensorDesc(x.dtype(), positions).elements()})
    invalid("N, C and HxW are ", Dims(sizes), ", but must agree with the shape of ", x.name, ", ", x.shape());
}

void forward(Call& call, Form form, const Inputs& inputs, const std::optional<Sizes>& sizes,
             GroupNormOptions options, const Outputs& outputs) {
  const bool is_swish = form == Form::swish;
  const Argument x = call.input(is_swish ? "x" : "self", inputs.x, kFloats);
  const Types wider = form == Form::plain ? x.type : own_or_float32(x);
  const auto gamma = call.optional_input("gamma", is_swish ? not_null(inputs.gamma, "gamma") : inputs.gamma, wider);
  const auto beta = call.optional_input("beta", is_swish ? not_null(inputs.beta, "beta") : inputs.beta,
                                        gamma ? gamma->type : wider);
  const aclDataType affine = gamma ? gamma->type : beta ? beta->type : x.type;
  const Argument y = call.output(is_swish ? "yOut" : "out", outputs[0], x.type);
  const Argument mean = call.output("meanOut", outputs[1], is_swish ? affine : Types{affine, x.type});
  const Argument rstd = call.output("rstdOut", outputs[2], mean.type);
  check_rank(x, 2, 8);
  check_channels_first(x);
  check_channels_first(y);
  for (const auto& per_channel : {gamma, beta}) {
    if (per_channel) check_shape(*per_channel, {x.shape()[1]});
  }
  if (sizes) check_sizes(x, *sizes);
  if (!(options.eps > 0)) invalid("eps is ", options.eps, ", but must be positive");
  options.return_stats = true;
  call.add_step(
      {x, gamma, beta},
      {call.destination(y, {.in_place = true}), call.destination(mean, {DType::f32}),
       call.destination(rstd, {DType::f32})},
      [&](const PlanOptions& how) { return plan_group_norm(x.desc, desc_of(gamma), desc_of(beta), options, how); });
}

struct Backward {
  Argument grad;
  Argument x;
  Argument mean;
  Argument rstd;
  std::optional<Argument> gamma;
  std::optional<Argument> beta;
  std::array<std::optional<Argument>, 3> wanted;
};

/// Inputs other than x need only have the right number of elements.
void add_backward(Call& call, const Backward& given, const Dims& shape, const GroupNormGradOptions& options) {
  const int64_t channels = shape[1];
  if (options.groups < 1 || channels % options.groups != 0)
    invalid("the number of groups is ", options.groups, ", but must be positive and divide the ", channels,
            " channels");
  check_channels_first(given.x);
  check_channels_first(given.grad);
  if (given.wanted[0]) check_channels_first(*given.wanted[0]);
  const Operand x = call.reshaped(given.x, shape);
  const Operand grad = call.reshaped(given.grad, shape);
  const Operand mean = call.reshaped(given.mean, {shape[0], options.groups});
  const Operand rstd = call.reshaped(given.rstd, mean.shape());

  // The gradients of gamma and beta come in the type of those two, and must not pass through a narrower one.
  const auto is_float32 = [](const std::optional<Argument>& tensor) { return tensor && tensor->type == ACL_FLOAT; };
  const DType affine = is_float32(given.gamma) || is_float32(given.wanted[1]) || is_float32(given.wanted[2])
                           ? DType::f32
                           : x.dtype();
  std::optional<Operand> gamma;
  std::optional<Operand> beta;
  if (given.gamma) gamma = call.converted(call.reshaped(*given.gamma, {channels}), affine);
  if (given.beta) beta = call.converted(call.reshaped(*given.beta, {channels}), affine);
  // Without an activation, only the type of a bias counts.
  if (!gamma && affine != x.dtype()) beta = call.temporary("beta", affine, {channels});

  const auto place = [&](const std::optional<Argument>& out, DType dtype, const Dims& lengths) {
    if (!out) return call.temporary("an unwanted gradient", dtype, lengths);
    if (out->shape() == lengths) return call.destination(*out, {dtype});
    return call.destination(*out, {.dtype = dtype, .dense = true}).viewed_as({dtype, lengths});
  };
  if (given.wanted[0]) check_shape(*given.wanted[0], given.x.shape());
  for (const auto& per_channel : {given.wanted[1], given.wanted[2]}) {
    if (per_channel) check_elements(*per_channel, channels);
  }
  call.add_step({x, grad, mean, rstd, gamma, beta},
                {place(given.wanted[0], x.dtype(), shape), place(given.wanted[1], affine, {channels}),
                 place(given.wanted[2], affine, {channels})},
                [&](const PlanOptions& how) {
                  return plan_group_norm_grad(x.desc, grad.desc, mean.desc, rstd.desc, desc_of(gamma),
                                              desc_of(beta), options, how);
                });
}

void plain_backward(Call& call, const std::array<const aclTensor*, 5>& inputs, const Sizes& sizes, int64_t groups,
                    const aclBoolArray* output_mask, const Outputs& outputs) {
  const auto [grad_out, input, mean, rstd, gamma] = inputs;
  const Argument grad = call.input("gradOut", grad_out, kFloats);
  const Types wider = own_or_float32(grad);
  const std::array<bool, 3> mask = read_output_mask(output_mask);
  const Backward given{grad,
                       call.input("input", input, grad.type),
                       call.input("mean", mean, wider),
                       call.input("rstd", rstd, wider),
                       call.optional_input("gamma", gamma, wider),
                       std::nullopt,
                       {call.output_if(mask[0], "gradInput", outputs[0], grad.type),
                        call.output_if(mask[1], "gradGammaOut", outputs[1], wider),
                        call.output_if(mask[2], "gradBetaOut", outputs[2], wider)}};
  if (std::ranges::min(sizes) < 0) invalid("N, C and HxW are ", Dims(sizes), ", but none may be negative");
  check_rank(given.x, 2, 8);
  check_elements(given.x, TensorDesc(DType::i8, Dims(sizes)).elements());
  const Dims& own = given.x.shape();
  add_backward(call, given, own[0] == sizes[0] && own[1] == sizes[1] ? own : Dims(sizes), {groups});
}

void swish_backward(Call& call, const std::array<const aclTensor*, 6>& inputs, const GroupNormGradOptions& options,
                    const std::array<bool, 2>& wanted, const Outputs& outputs) {
  const auto [dy, mean, rstd, x, gamma, beta] = inputs;
  const Argument grad = call.input("dy", dy, kFloats);
  const Types wider = own_or_float32(grad);
  const Argument means = call.input("mean", mean, wider);
  const Argument rstds = call.input("rstd", rstd, wider);
  const Backward given{
      grad,
      call.input("x", x, grad.type),
      means,
      rstds,
      call.input("gamma", gamma, wider),
      call.input("beta", beta, wider),
      {call.output("dxOut", outputs[0], grad.type), call.output_if(wanted[0], "dgammaOut", outputs[1], wider),
       call.output_if(wanted[1], "dbetaOut", outputs[2], wider)}};
  check_rank(given.x, 2, 8);
  add_backward(call, given, given.x.shape(), options);
}

Activation silu_if(bool wanted, double slope = 1) { return wanted ? Activation::silu(slope) : Activation{}; }

}  // namespace
}  // namespace tilewright::cann

using namespace tilewright::cann;

aclnnStatus aclnnGroupNormGetWorkspaceSize(const aclTensor* self, const aclTensor* gamma, const aclTensor* beta,
                                           int64_t N, int64_t C, int64_t HxW, int64_t group, double eps,
                                           aclTensor* out, aclTensor* meanOut, aclTensor* rstdOut,
                                           uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    forward(call, Form::plain, {self, gamma, beta}, Sizes{N, C, HxW}, {group, eps}, {out, meanOut, rstdOut});
  });
}
TILEWRIGHT_PHASE_TWO(aclnnGroupNorm)

aclnnStatus aclnnGroupNormSiluGetWorkspaceSize(const aclTensor* self, const aclTensor* gamma, const aclTensor* beta,
                                               int64_t group, double eps, aclTensor* out, aclTensor* meanOut,
                                               aclTensor* rstdOut, uint64_t* workspaceSize,
                                               aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    forward(call, Form::silu, {self, gamma, beta}, {}, {group, eps, silu_if(true)}, {out, meanOut, rstdOut});
  });
}
TILEWRIGHT_PHASE_TWO(aclnnGroupNormSilu)

aclnnStatus aclnnGroupNormSiluV2GetWorkspaceSize(const aclTensor* self, const aclTensor* gamma,
                                                 const aclTensor* beta, int64_t group, double eps,
                                                 bool activateSilu, aclTensor* out, aclTensor* meanOut,
                                                 aclTensor* rstdOut, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    forward(call, Form::silu, {self, gamma, beta}, {}, {group, eps, silu_if(activateSilu)},
            {out, meanOut, rstdOut});
  });
}
TILEWRIGHT_PHASE_TWO(aclnnGroupNormSiluV2)

aclnnStatus aclnnGroupNormSwishGetWorkspaceSize(const aclTensor* x, const aclTensor* gamma, const aclTensor* beta,
                                                int64_t numGroups, char* dataFormatOptional, double eps,
                                                bool activateSwish, double swishScale, const aclTensor* yOut,
                                                const aclTensor* meanOut, const aclTensor* rstdOut,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    check_data_format(dataFormatOptional);
    forward(call, Form::swish, {x, gamma, beta}, {}, {numGroups, eps, silu_if(activateSwish, swishScale)},
            {yOut, meanOut, rstdOut});
  });
}
TILEWRIGHT_PHASE_TWO(aclnnGroupNormSwish)

aclnnStatus aclnnGroupNormBackwardGetWorkspaceSize(const aclTensor* gradOut, const aclTensor* input,
                                                   const aclTensor* mean, const aclTensor* rstd,
                                                   const aclTensor* gamma, int64_t N, int64_t C, int64_t HxW,
                                                   int64_t group, const aclBoolArray* outputMask,
                                                   aclTensor* gradInput, aclTensor* gradGammaOut,
                                                   aclTensor* gradBetaOut, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    plain_backward(call, {gradOut, input, mean, rstd, gamma}, {N, C, HxW}, group, outputMask,
                   {gradInput, gradGammaOut, gradBetaOut});
  });
}
TILEWRIGHT_PHASE_TWO(aclnnGroupNormBackward)

aclnnStatus aclnnGroupNormSwishGradGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* mean, const aclTensor* rstd, const aclTensor* x, const aclTensor* gamma,
    const aclTensor* beta, int64_t numGroups, char* dataFormatOptional, double swishScale, bool dgammaIsRequire,
    bool dbetaIsRequire, const aclTensor* dxOut, const aclTensor* dgammaOut, const aclTensor* dbetaOut,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    check_data_format(dataFormatOptional);
    swish_backward(call, {dy, mean, rstd, x, gamma, beta}, {numGroups, silu_if(true, swishScale)},
                   {dgammaIsRequire, dbetaIsRequire}, {dxOut, dgammaOut, dbetaOut});
  });
}
TILEWRIGHT_PHASE_TWO(aclnnGroupNormSwishGrad)
