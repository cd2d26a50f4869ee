#include "tilewright/softmax.h"
#include "aclnnop/aclnn_logsoftmax.h"
#include "aclnnop/aclnn_logsoftmax_backward.h"
#include "aclnnop/aclnn_softmax.h"
#include "aclnnop/aclnn_softmax_backward.h"
#include "cann/call.h"

namespace tilewright::cann {
namespace {

enum class Scale : bool { linear, log };

/// The type in which to give a result that ends as `out`, so that it is rounded to 16 bits at most once.
DType result_dtype(const Argument& in, const Argument& out) {
  return in.dtype() == out.dtype() || in.dtype() == DType::f64 ? in.dtype() : DType::f32;
}

void forward(Call& call, Scale scale, const aclTensor* self, int64_t dim, const aclTensor* out) {
  const Argument x = call.input("self", self, kFloats | ACL_DOUBLE);
  const Argument y = call.output("out", out, kFloats | ACL_DOUBLE);
  const auto axis = static_cast<int64_t>(checked_axis("dim", dim, x.rank()));
  const DType dtype = result_dtype(x, y);
  call.add_step({x}, {call.destination(y, {.dtype = dtype, .in_place = true})}, [&](const PlanOptions& how) {
    return scale == Scale::log ? plan_log_softmax(x.desc, {axis, dtype}, how)
                               : plan_softmax(x.desc, {axis, dtype}, how);
  });
}

void backward(Call& call, Scale scale, const aclTensor* grad_output, const aclTensor* output, int64_t dim,
              const aclTensor* out) {
  const Argument gradient = call.input("gradOutput", grad_output, kFloats);
  const Argument result = call.input("output", output, gradient.type);
  const Argument dx = call.output("out", out, kFloats);
  const SoftmaxGradOptions options{static_cast<int64_t>(checked_axis("dim", dim, result.rank()))};
  check_shape(gradient, result.shape());
  const DType dtype = result_dtype(result, dx);
  const Operand y = call.converted(result, dtype);
  const Operand grad = call.converted(gradient, dtype);
  call.add_step({y, grad}, {call.destination(dx, {.dtype = dtype, .in_place = true})}, [&](const PlanOptions& how) {
    return (scale == Scale::log ? plan_log_softmax_grad : plan_softmax_grad)(y.desc, grad.desc, options, how);
  });
}

}  // namespace
}  // namespace tilewright::cann

using namespace tilewright::cann;

aclnnStatus aclnnSoftmaxGetWorkspaceSize(const aclTensor* self, int64_t dim, aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { forward(call, Scale::linear, self, dim, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnSoftmax)

aclnnStatus aclnnLogSoftmaxGetWorkspaceSize(const aclTensor* self, int64_t dim, aclTensor* out,
                                            uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { forward(call, Scale::log, self, dim, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnLogSoftmax)

aclnnStatus aclnnSoftmaxBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* output, int64_t dim,
                                                 aclTensor* out, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { backward(call, Scale::linear, gradOutput, output, dim, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnSoftmaxBackward)

aclnnStatus aclnnLogSoftmaxBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* output,
                                                    int64_t dim, aclTensor* out, uint64_t* workspaceSize,
                                                    aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { backward(call, Scale::log, gradOutput, output, dim, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnLogSoftmaxBackward)
