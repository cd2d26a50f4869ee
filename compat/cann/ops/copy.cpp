#include "aclnnop/aclnn_channel_shuffle.h"
#include "aclnnop/aclnn_expand.h"
#include "aclnnop/aclnn_permute.h"
#include "cann/call.h"
#include "tilewright/broadcast.h"
#include "tilewright/transpose.h"

namespace tilewright::cann {
namespace {

void expand_to(Call& call, const aclTensor* self, const aclIntArray* size, const aclTensor* out) {
  const Argument x = call.input("self", self, kFloats | Types{ACL_INT8, ACL_UINT8, ACL_INT32, ACL_INT64, ACL_BOOL});
  const Dims shape = read_ints("size", size);
  const Argument y = call.output("out", out, x.type);
  if (shape != y.shape()) invalid("size is ", shape, ", but must be the shape of out, ", y.shape());
  call.add_step({x}, {call.destination(y)},
                [&](const PlanOptions& how) { return plan_broadcast_to(x.desc, {shape}, how); });
}

void permute(Call& call, const aclTensor* self, const aclIntArray* dims, const aclTensor* out) {
  const Argument x = call.input("self", self, kMovable);
  const Argument y = call.output("out", out, x.type);
  const Dims axes = read_ints("dims", dims, {x.rank()});
  call.add_step({x}, {call.destination(y)},
                [&](const PlanOptions& how) { return plan_transpose(x.desc, {axes}, how); });
}

/// The channels are a matrix with a row per group, and it is transposed.
void shuffle_channels(Call& call, const aclTensor* self, int64_t groups, const aclTensor* out) {
  const Argument input = call.input("self", self, kFloats | kIntegers | kComplex | Types{ACL_DOUBLE, ACL_BOOL});
  const Argument output = call.output("out", out, input.type);
  check_rank(input, 3, 7);
  check_shape(output, input.shape());
  const int64_t channels = input.shape()[1];
  if (groups < 1 || channels % groups != 0)
    invalid("groups is ", groups, ", but must be positive and divide the ", channels, " channels");
  if (channels == 0) return;
  const Operand x = input.split(1, groups).permuted({0, 2, 1});
  call.add_step({x}, {call.destination(output).split(1, channels / groups)},
                [&](const PlanOptions& how) { return plan_copy(x.desc, how); });
}

}  // namespace
}  // namespace tilewright::cann

using namespace tilewright::cann;

aclnnStatus aclnnExpandGetWorkspaceSize(const aclTensor* self, const aclIntArray* size, aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) { expand_to(call, self, size, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnExpand)

aclnnStatus aclnnPermuteGetWorkspaceSize(const aclTensor* self, const aclIntArray* dims, aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) { permute(call, self, dims, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnPermute)

aclnnStatus aclnnChannelShuffleGetWorkspaceSize(const aclTensor* self, int64_t groups, aclTensor* out,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { shuffle_channels(call, self, groups, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnChannelShuffle)
