#include "tilewright/max_pool.h"
#include "aclnnop/aclnn_max_pool.h"
#include "aclnnop/aclnn_max_pool2d_with_indices.h"
#include "aclnnop/aclnn_max_pool2d_with_indices_backward.h"
#include "aclnnop/aclnn_max_pool3d_with_argmax.h"
#include "aclnnop/aclnn_max_pool3d_with_argmax_backward.h"
#include "cann/call.h"

namespace tilewright::cann {
namespace {

constexpr Types kIndices{ACL_INT32, ACL_INT64};

/// PyTorch's way to give them, which all but aclnnMaxPool follow.
struct Windows {
  const aclIntArray* kernel;
  const aclIntArray* stride;
  const aclIntArray* padding;
  const aclIntArray* dilation;
  bool ceil_mode;
};

/// How the winners are remembered. What a mask holds is private: here, int32 indices from its first byte on.
enum class Winners : bool { indices, mask };

int64_t entry(const Dims& values, std::size_t axis) { return values[values.size() == 1 ? 0 : axis]; }

bool all_ones(const Dims& values) { return values == Dims::filled(values.size(), 1); }

MaxPoolOptions checked_windows(std::size_t axes, const Argument& self, const Windows& windows, Winners winners) {
  MaxPoolOptions options;
  options.kernel = read_ints("kernelSize", windows.kernel, {1, axes});
  options.stride = read_ints("stride", windows.stride, {0, 1, axes});
  const Dims padding = read_ints("padding", windows.padding, {1, axes});
  options.dilation = read_ints("dilation", windows.dilation, {1, axes});
  options.ceil_mode = windows.ceil_mode;
  options.layout = self.is_channels_last() ? Layout::channels_last : Layout::channels_first;
  check_rank(self, axes + 1, axes + 2);
  Margins margins;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const int64_t cells = entry(padding, axis);
    if (cells < 0 || cells > entry(options.kernel, axis) / 2)
      invalid("padding is ", padding, ", but must be 0 to half of kernelSize, which is ", options.kernel);
    margins.push_back({cells, cells});
  }
  options.padding = Padding(margins);
  if (winners == Winners::mask || !self.is_channels_last()) check_channels_first(self);
  if (winners == Winners::mask && !all_ones(options.dilation))
    invalid("dilation is ", options.dilation, ", but must be 1 with a mask");
  return options;
}

void check_laid_out_like(const Argument& tensor, const Argument& self) {
  check_rank(tensor, self.rank(), self.rank());
  if (tensor.format != ACL_FORMAT_ND && tensor.is_channels_last() != self.is_channels_last())
    invalid(tensor.name, " has format ", tensor.format, ", but must have its channels where self has them");
}

void add_pooling(Call& call, const Operand& x, const std::vector<Operand>& outputs, MaxPoolOptions options) {
  options.return_indices = outputs.size() > 1;
  if (options.return_indices) options.index_dtype = outputs[1].dtype();
  call.add_step({x}, outputs, [&](const PlanOptions& how) { return plan_max_pool(x.desc, options, how); });
}

/// Checks a mask's shape, and returns whether it holds anything: one cell to a window needs no index, and has no
/// room for one.
bool check_mask(const Operand& mask, const Operand& x, const MaxPoolOptions& options) {
  const Dims pooled = plan_max_pool(x.desc, options, {.backend = Backend::reference}).outputs()[0].shape;
  const int64_t taps = TensorDesc(DType::i8, {entry(options.kernel, 0), entry(options.kernel, 1)}).elements();
  const int64_t windows = TensorDesc(DType::i8, {pooled[2], pooled[3]}).elements();
  check_rank(mask, 3, 4);
  check_shape(mask.batched(4), {pooled[0], pooled[1], taps, ((windows + 15) / 16 + 1) * 32});
  return taps > 1;
}

void pool(Call& call, std::size_t axes, Winners winners, const aclTensor* self, const Windows& windows,
          const aclTensor* out, const aclTensor* indices) {
  const Argument input = call.input("self", self, kFloats);
  const Argument values = call.output("out", out, input.type);
  const Argument places = call.output("indices", indices, winners == Winners::mask ? ACL_INT8 : kIndices);
  const MaxPoolOptions options = checked_windows(axes, input, windows, winners);
  check_laid_out_like(values, input);
  const Operand x = input.batched(axes + 2);
  std::vector outputs{call.destination(values).batched(axes + 2)};
  if (winners == Winners::indices) {
    check_laid_out_like(places, input);
    check_shape(places, values.shape());
    outputs.push_back(call.destination(places).batched(axes + 2));
  } else if (check_mask(places, x, options)) {
    outputs.push_back(call.destination(places, {.dense = true}).viewed_as({DType::i32, outputs[0].shape()}));
  }
  add_pooling(call, x, outputs, options);
}

void pool_backward(Call& call, std::size_t axes, Winners winners, const aclTensor* grad_output,
                   const aclTensor* self, const aclTensor* indices, const Windows& windows,
                   const aclTensor* grad_input) {
  const Argument gradient = call.input("gradOutput", grad_output, kFloats);
  const Argument input = call.input("self", self, gradient.type);
  const Argument places = call.input("indices", indices, winners == Winners::mask ? ACL_INT8 : kIndices);
  const Argument out = call.output("gradInput", grad_input, input.type);
  const MaxPoolOptions options = checked_windows(axes, input, windows, winners);
  check_laid_out_like(gradient, input);
  check_laid_out_like(out, input);
  check_shape(out, input.shape());
  if (winners == Winners::indices) check_shape(places, gradient.shape());
  const Operand x = input.batched(axes + 2);
  const Operand grad = gradient.batched(axes + 2);
  const Operand dx = call.destination(out).batched(axes + 2);

  if (winners == Winners::mask && !check_mask(places, x, options)) {
    call.add_step({x, grad}, {dx}, [&](const PlanOptions& how) {
      return plan_max_pool_grad(
          x.desc, grad.desc, {options.kernel, options.stride, options.padding, options.dilation, options.ceil_mode},
          how);
    });
    return;
  }
  const Operand argmax = winners == Winners::mask ? call.dense(places).viewed_as({DType::i32, grad.shape()})
                                                  : places.batched(axes + 2);
  call.add_step({grad, argmax}, {dx}, [&](const PlanOptions& how) {
    return plan_max_pool_grad_with_argmax(grad.desc, argmax.desc,
                                          {x.shape(), options.kernel, options.stride, options.padding,
                                           options.dilation, options.ceil_mode, options.layout},
                                          how);
  });
}

/// ONNX's way: `pads` lists the starts of the axes before their ends, and the stride is 1 by default.
void onnx_pool(Call& call, const aclTensor* self, const Windows& windows, int64_t auto_pad, const aclTensor* out) {
  const Argument input = call.input("self", self, kFloats | kIntegers | ACL_UINT16);
  const Argument values = call.output("out", out, input.type);
  MaxPoolOptions options{.kernel = read_ints("kernelShape", windows.kernel, {1, 2}),
                         .stride = read_ints("strides", windows.stride, {0, 1, 2}),
                         .ceil_mode = windows.ceil_mode};
  const Dims pads = read_ints("pads", windows.padding, {0, 1, 2, 4});
  const Dims dilations = read_ints("dilations", windows.dilation, {0, 1, 2, 4});
  if (options.stride.empty()) options.stride = {1};
  if (auto_pad != 0) invalid("autoPad is ", auto_pad, ", but must be 0");
  if (!all_ones(dilations)) invalid("dilations is ", dilations, ", but must be 1");
  check_rank(input, 3, 4);
  check_laid_out_like(values, input);
  check_channels_first(input);
  Margins margins(2);
  for (std::size_t axis = 0; axis < 2 && !pads.empty(); ++axis) {
    const auto [before, after] = margins[axis] = {pads[axis % pads.size()], pads[(axis + 2) % pads.size()]};
    const int64_t kernel = entry(options.kernel, axis);
    if (before < 0 || after < 0 || before > kernel || after > kernel - before)
      invalid("pads is ", pads, ", but the two of an axis must sum to 0 to kernelShape, which is ", options.kernel);
  }
  options.padding = Padding(margins);
  add_pooling(call, input.batched(4), {call.destination(values).batched(4)}, options);
}

}  // namespace
}  // namespace tilewright::cann

using namespace tilewright::cann;

aclnnStatus aclnnMaxPoolGetWorkspaceSize(const aclTensor* self, const aclIntArray* kernelShape,
                                         const aclIntArray* strides, int64_t autoPad, const aclIntArray* pads,
                                         const aclIntArray* dilations, int64_t ceilMode, aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    onnx_pool(call, self, {kernelShape, strides, pads, dilations, ceilMode != 0}, autoPad, out);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnMaxPool)

aclnnStatus aclnnMaxPool2dWithIndicesGetWorkspaceSize(const aclTensor* self, const aclIntArray* kernelSize,
                                                      const aclIntArray* stride, const aclIntArray* padding,
                                                      const aclIntArray* dilation, bool ceilMode, aclTensor* out,
                                                      aclTensor* indices, uint64_t* workspaceSize,
                                                      aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pool(call, 2, Winners::indices, self, {kernelSize, stride, padding, dilation, ceilMode}, out, indices);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnMaxPool2dWithIndices)

aclnnStatus aclnnMaxPool2dWithMaskGetWorkspaceSize(const aclTensor* self, const aclIntArray* kernelSize,
                                                   const aclIntArray* stride, const aclIntArray* padding,
                                                   const aclIntArray* dilation, bool ceilMode, aclTensor* out,
                                                   aclTensor* indices, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pool(call, 2, Winners::mask, self, {kernelSize, stride, padding, dilation, ceilMode}, out, indices);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnMaxPool2dWithMask)

aclnnStatus aclnnMaxPool3dWithArgmaxGetWorkspaceSize(const aclTensor* self, const aclIntArray* kernelSize,
                                                     const aclIntArray* stride, const aclIntArray* padding,
                                                     const aclIntArray* dilation, bool ceilMode, aclTensor* out,
                                                     aclTensor* indices, uint64_t* workspaceSize,
                                                     aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pool(call, 3, Winners::indices, self, {kernelSize, stride, padding, dilation, ceilMode}, out, indices);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnMaxPool3dWithArgmax)

aclnnStatus aclnnMaxPool2dWithIndicesBackwardGetWorkspaceSize(
    const aclTensor* gradOutput, const aclTensor* self, const aclTensor* indices, const aclIntArray* kernelSize,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation, bool ceilMode,
    aclTensor* gradInput, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pool_backward(call, 2, Winners::indices, gradOutput, self, indices,
                  {kernelSize, stride, padding, dilation, ceilMode}, gradInput);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnMaxPool2dWithIndicesBackward)

aclnnStatus aclnnMaxPool2dWithMaskBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* self,
                                                           const aclTensor* indices, const aclIntArray* kernelSize,
                                                           const aclIntArray* stride, const aclIntArray* padding,
                                                           const aclIntArray* dilation, bool ceilMode,
                                                           aclTensor* gradInput, uint64_t* workspaceSize,
                                                           aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pool_backward(call, 2, Winners::mask, gradOutput, self, indices,
                  {kernelSize, stride, padding, dilation, ceilMode}, gradInput);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnMaxPool2dWithMaskBackward)

aclnnStatus aclnnMaxPool3dWithArgmaxBackwardGetWorkspaceSize(
    const aclTensor* gradOutput, const aclTensor* self, const aclTensor* indices, const aclIntArray* kernelSize,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation, bool ceilMode,
    aclTensor* gradInput, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pool_backward(call, 3, Winners::indices, gradOutput, self, indices,
                  {kernelSize, stride, padding, dilation, ceilMode}, gradInput);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnMaxPool3dWithArgmaxBackward)
