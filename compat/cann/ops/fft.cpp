#include "tilewright/fft.h"
#include "aclnnop/acl_rfft1d.h"
#include "cann/call.h"

namespace tilewright::cann {
namespace {

/// Pairs of floats as complex numbers, if the strides allow it.
std::optional<Operand> as_complex(const Operand& pairs) {
  const std::size_t last = pairs.rank() - 1;
  TensorDesc desc(DType::c64, std::span(pairs.shape().data(), last));
  for (std::size_t axis = 0; axis < last; ++axis) {
    if (desc.shape[axis] > 1 && pairs.desc.strides[axis] % 2 != 0) return std::nullopt;
    desc.strides[axis] = pairs.desc.strides[axis] / 2;
  }
  return pairs.desc.strides[last] == 1 ? std::optional(pairs.viewed_as(desc)) : std::nullopt;
}

void real_fft(Call& call, const aclTensor* self, int64_t n, int64_t dim, int64_t norm, const aclTensor* out) {
  constexpr std::array kNorms{FftNorm::backward, FftNorm::forward, FftNorm::ortho};
  const Argument x = call.input("self", self, ACL_FLOAT);
  const Argument y = call.output("out", out, ACL_FLOAT);
  check_rank(x, 1, 7);
  const std::size_t axis = checked_axis("dim", dim, x.rank());
  if (norm < 1 || norm > std::ssize(kNorms)) invalid("norm is ", norm, ", but must be 1, 2 or 3");
  const int64_t length = n == -1 ? x.shape()[axis] : n;
  if (length < 1) invalid("n is ", n, ", but must be positive, or -1 for an axis that is not empty");
  Dims shape = x.shape();
  shape[axis] = length / 2 + 1;
  shape.push_back(2);
  check_shape(y, shape);
  if (y.desc.elements() == 0) return;
  call.add_step({x}, {*as_complex(call.destination(y, {.dense = !as_complex(y)}))}, [&](const PlanOptions& how) {
    return plan_rfftn(x.desc, {Dims{length}, Dims{dim}, kNorms[norm - 1]}, how);
  });
}

}  // namespace
}  // namespace tilewright::cann

using namespace tilewright::cann;

aclnnStatus aclRfft1DGetWorkspaceSize(const aclTensor* self, int64_t n, int64_t dim, int64_t norm, aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) { real_fft(call, self, n, dim, norm, out); });
}
TILEWRIGHT_PHASE_TWO(aclRfft1D)
