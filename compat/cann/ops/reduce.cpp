#include <bitset>

#include "aclnnop/aclnn_linalg_vector_norm.h"
#include "aclnnop/aclnn_norm.h"
#include "cann/call.h"
#include "tilewright/reduce.h"

namespace tilewright::cann {
namespace {

void check_axes(std::string_view name, const Dims& axes, std::size_t rank) {
  std::bitset<kMaxRank> seen;
  for (const int64_t entry : axes) {
    const std::size_t axis = checked_axis(acl::text("an entry of ", name), entry, rank);
    if (seen[axis]) invalid(name, " is ", axes, ", but must not name an axis twice");
    seen.set(axis);
  }
}

/// `type` is aclnnLinalgVectorNorm's, whose parameters also have other names.
void norm(Call& call, const aclTensor* self, const aclScalar* order, const aclIntArray* axes, bool keep,
          std::optional<int> type, const aclTensor* out) {
  const Argument x = call.input("self", self, kFloats);
  const std::string_view axes_name = type ? "dims" : "dim";
  LpNormOptions options{read_double(type ? "ord" : "pScalar", order), read_ints(axes_name, axes), keep};
  const Argument y = call.output("out", out, {x.type, ACL_FLOAT});
  if (type) check_type("dtype", *type, y.type);
  check_axes(axes_name, options.axes, x.rank());
  options.dtype = y.dtype();
  // CANN gives zeros for every order, where PyTorch and the library refuse some.
  if (x.desc.elements() == 0) options.p = 2;
  Operand result = call.destination(y);
  // Programs often give a scalar the shape [1].
  const bool is_scalar = x.rank() == 0 || (!keep && (options.axes.empty() || options.axes.size() == x.rank()));
  if (is_scalar && y.shape() == Dims{1}) result = result.viewed_as({y.dtype(), {}});
  call.add_step({x}, {result}, [&](const PlanOptions& how) { return plan_lp_norm(x.desc, options, how); });
}

}  // namespace
}  // namespace tilewright::cann

using namespace tilewright::cann;

aclnnStatus aclnnNormGetWorkspaceSize(const aclTensor* self, const aclScalar* pScalar, const aclIntArray* dim,
                                      bool keepdim, aclTensor* out, uint64_t* workspaceSize,
                                      aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { norm(call, self, pScalar, dim, keepdim, std::nullopt, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnNorm)

aclnnStatus aclnnLinalgVectorNormGetWorkspaceSize(const aclTensor* self, const aclScalar* ord,
                                                  const aclIntArray* dims, bool keepDims, aclDataType dtype,
                                                  aclTensor* out, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { norm(call, self, ord, dims, keepDims, dtype, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnLinalgVectorNorm)
