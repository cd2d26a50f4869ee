#include <algorithm>
#include <cmath>

#include "aclnnop/aclnn_circular_pad2d.h"
#include "aclnnop/aclnn_circular_pad2d_backward.h"
#include "aclnnop/aclnn_circular_pad3d.h"
#include "aclnnop/aclnn_circular_pad3d_backward.h"
#include "aclnnop/aclnn_constant_pad_nd.h"
#include "aclnnop/aclnn_pad2d_backward.h"
#include "aclnnop/aclnn_reflection_pad1d.h"
#include "aclnnop/aclnn_reflection_pad1d_backward.h"
#include "aclnnop/aclnn_reflection_pad2d.h"
#include "aclnnop/aclnn_reflection_pad3d.h"
#include "aclnnop/aclnn_reflection_pad3d_backward.h"
#include "aclnnop/aclnn_replication_pad1d.h"
#include "aclnnop/aclnn_replication_pad1d_backward.h"
#include "aclnnop/aclnn_replication_pad2d.h"
#include "aclnnop/aclnn_replication_pad3d.h"
#include "aclnnop/aclnn_replication_pad3d_backward.h"
#include "cann/call.h"
#include "tilewright/pad.h"

namespace tilewright::cann {
namespace {

/// The pairs start at the last axis.
Margins margins_of(const Dims& pads, std::size_t rank) {
  Margins margins(rank);
  for (std::size_t pair = 0; pair < pads.size() / 2; ++pair)
    margins[rank - 1 - pair] = {pads[2 * pair], pads[2 * pair + 1]};
  return margins;
}

Margins checked_margins(const Argument& self, PadMode mode, std::size_t axes, const aclIntArray* padding) {
  const Dims pads = read_ints("padding", padding, {2 * axes});
  check_rank(self, axes + 1, axes + 2);
  Margins margins = margins_of(pads, self.rank());
  for (std::size_t axis = self.rank() - axes - 1; axis < self.rank(); ++axis) {
    const int64_t length = self.shape()[axis];
    if (length == 0) invalid("self has shape ", self.shape(), ", but only its batch axis may be empty");
    if (mode != PadMode::edge && std::max(margins[axis].before, margins[axis].after) >= length)
      invalid("padding is ", pads, ", but must be less than the axes that it pads, of ", self.shape());
  }
  return margins;
}

void add_pad(Call& call, const Argument& x, const Argument& y, const PadOptions& options) {
  call.add_step({x}, {call.destination(y)}, [&](const PlanOptions& how) { return plan_pad(x.desc, options, how); });
}

void pad_from_self(Call& call, PadMode mode, std::size_t axes, const aclTensor* self, const aclIntArray* padding,
                   const aclTensor* out) {
  const Argument x =
      call.input("self", self, mode == PadMode::circular ? kFloats | Types{ACL_INT8, ACL_INT32} : kMovable);
  const Argument y = call.output("out", out, x.type);
  add_pad(call, x, y, {checked_margins(x, mode, axes, padding), mode});
}

void pad_backward(Call& call, PadMode mode, std::size_t axes, const aclTensor* grad_output, const aclTensor* self,
                  const aclIntArray* padding, const aclTensor* grad_input) {
  const Argument grad =
      call.input("gradOutput", grad_output, mode == PadMode::circular ? kFloats : kFloats | kComplex | ACL_DOUBLE);
  const Argument x = call.input("self", self, grad.type);
  const Argument dx = call.output("gradInput", grad_input, x.type);
  const PadGradOptions options{checked_margins(x, mode, axes, padding), mode};
  check_shape(dx, x.shape());
  check_shape(grad, plan_pad(x.desc, {options.pads, mode}, {.backend = Backend::reference}).outputs()[0].shape);
  call.add_step({grad}, {call.destination(dx)},
                [&](const PlanOptions& how) { return plan_pad_grad(grad.desc, options, how); });
}

/// The byte nearest to `value`, in one of the formats that the library only moves. Ties go to the even code.
std::byte nearest_byte(aclDataType type, double value) {
  const auto magnitude_of = [&](int code) {
    if (type == ACL_FLOAT8_E8M0) return std::ldexp(1, code - 127);
    if (type == ACL_FLOAT4_E1M2) return code / 4.0;
    return code < 2 ? code / 2.0 : std::ldexp(2 + code % 2, code / 2 - 2);
  };
  const int codes = type == ACL_FLOAT8_E8M0 ? 255 : 8;
  int code = 0;
  for (; code + 1 < codes; ++code) {
    const double middle = (magnitude_of(code) + magnitude_of(code + 1)) / 2;
    if (!(std::abs(value) > middle || (std::abs(value) == middle && code % 2 == 1))) break;
  }
  if (type == ACL_FLOAT8_E8M0) return static_cast<std::byte>(std::isnan(value) ? codes : code);
  return static_cast<std::byte>((std::signbit(value) ? code + codes : code) * 0x11);
}

void pad_with_constant(Call& call, const aclTensor* self, const aclIntArray* pad, const aclScalar* value,
                       const aclTensor* out) {
  const Argument x = call.input("self", self, kMovable | kFloat4);
  Dims pads = read_ints("pad", pad);
  const Scalar fill =
      Scalar::from_bytes(kNumbers.has(x.type) ? read_element("value", value, x.dtype())
                                              : std::vector{nearest_byte(x.type, read_double("value", value))});
  const Argument y = call.output("out", out, x.type);
  if (pads.size() % 2 != 0 || pads.size() > 2 * x.rank())
    invalid("pad is ", pads, ", but must have at most one pair for each axis of ", x.shape());
  if (kFloat4.has(x.type) && !pads.empty()) {
    if (pads[0] % 2 != 0 || pads[1] % 2 != 0)
      invalid("pad is ", pads, ", but its first pair must be even for 4-bit elements");
    pads[0] /= 2;
    pads[1] /= 2;
  }
  add_pad(call, x, y, {margins_of(pads, x.rank()), PadMode::constant, fill});
}

}  // namespace
}  // namespace tilewright::cann

using namespace tilewright::cann;
using tilewright::PadMode;

aclnnStatus aclnnConstantPadNdGetWorkspaceSize(const aclTensor* self, const aclIntArray* pad,
                                               const aclScalar* value, aclTensor* out, uint64_t* workspaceSize,
                                               aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_with_constant(call, self, pad, value, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnConstantPadNd)

aclnnStatus aclnnReflectionPad1dGetWorkspaceSize(const aclTensor* self, const aclIntArray* padding, aclTensor* out,
                                                 uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_from_self(call, PadMode::reflect, 1, self, padding, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnReflectionPad1d)

aclnnStatus aclnnReflectionPad2dGetWorkspaceSize(const aclTensor* self, const aclIntArray* padding, aclTensor* out,
                                                 uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_from_self(call, PadMode::reflect, 2, self, padding, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnReflectionPad2d)

aclnnStatus aclnnReflectionPad3dGetWorkspaceSize(const aclTensor* self, const aclIntArray* padding, aclTensor* out,
                                                 uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_from_self(call, PadMode::reflect, 3, self, padding, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnReflectionPad3d)

aclnnStatus aclnnReplicationPad1dGetWorkspaceSize(const aclTensor* self, const aclIntArray* padding, aclTensor* out,
                                                  uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_from_self(call, PadMode::edge, 1, self, padding, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnReplicationPad1d)

aclnnStatus aclnnReplicationPad2dGetWorkspaceSize(const aclTensor* self, const aclIntArray* padding, aclTensor* out,
                                                  uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_from_self(call, PadMode::edge, 2, self, padding, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnReplicationPad2d)

aclnnStatus aclnnReplicationPad3dGetWorkspaceSize(const aclTensor* self, const aclIntArray* padding, aclTensor* out,
                                                  uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_from_self(call, PadMode::edge, 3, self, padding, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnReplicationPad3d)

aclnnStatus aclnnCircularPad2dGetWorkspaceSize(const aclTensor* self, const aclIntArray* padding, aclTensor* out,
                                               uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_from_self(call, PadMode::circular, 2, self, padding, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnCircularPad2d)

aclnnStatus aclnnCircularPad3dGetWorkspaceSize(const aclTensor* self, const aclIntArray* padding, aclTensor* out,
                                               uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_from_self(call, PadMode::circular, 3, self, padding, out); });
}
TILEWRIGHT_PHASE_TWO(aclnnCircularPad3d)

aclnnStatus aclnnReflectionPad1dBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* self,
                                                         const aclIntArray* padding, aclTensor* gradInput,
                                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pad_backward(call, PadMode::reflect, 1, gradOutput, self, padding, gradInput);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnReflectionPad1dBackward)

aclnnStatus aclnnReflectionPad2dBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* self,
                                                         const aclIntArray* padding, aclTensor* gradInput,
                                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pad_backward(call, PadMode::reflect, 2, gradOutput, self, padding, gradInput);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnReflectionPad2dBackward)

aclnnStatus aclnnReflectionPad3dBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* self,
                                                         const aclIntArray* padding, aclTensor* gradInput,
                                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pad_backward(call, PadMode::reflect, 3, gradOutput, self, padding, gradInput);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnReflectionPad3dBackward)

aclnnStatus aclnnReplicationPad1dBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* self,
                                                          const aclIntArray* padding, aclTensor* gradInput,
                                                          uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_backward(call, PadMode::edge, 1, gradOutput, self, padding, gradInput); });
}
TILEWRIGHT_PHASE_TWO(aclnnReplicationPad1dBackward)

aclnnStatus aclnnReplicationPad2dBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* self,
                                                          const aclIntArray* padding, aclTensor* gradInput,
                                                          uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_backward(call, PadMode::edge, 2, gradOutput, self, padding, gradInput); });
}
TILEWRIGHT_PHASE_TWO(aclnnReplicationPad2dBackward)

aclnnStatus aclnnReplicationPad3dBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* self,
                                                          const aclIntArray* padding, aclTensor* gradInput,
                                                          uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor,
                   [&](Call& call) { pad_backward(call, PadMode::edge, 3, gradOutput, self, padding, gradInput); });
}
TILEWRIGHT_PHASE_TWO(aclnnReplicationPad3dBackward)

aclnnStatus aclnnCircularPad2dBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* self,
                                                       const aclIntArray* padding, aclTensor* gradInput,
                                                       uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pad_backward(call, PadMode::circular, 2, gradOutput, self, padding, gradInput);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnCircularPad2dBackward)

aclnnStatus aclnnCircularPad3dBackwardGetWorkspaceSize(const aclTensor* gradOutput, const aclTensor* self,
                                                       const aclIntArray* padding, aclTensor* gradInput,
                                                       uint64_t* workspaceSize, aclOpExecutor** executor) {
  return phase_one(__func__, workspaceSize, executor, [&](Call& call) {
    pad_backward(call, PadMode::circular, 3, gradOutput, self, padding, gradInput);
  });
}
TILEWRIGHT_PHASE_TWO(aclnnCircularPad3dBackward)
