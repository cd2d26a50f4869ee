#include <mutex>
#include <optional>

#include "acl/device.h"
#include "cann/fft/transform.h"
#include "cann/operand.h"
#include "cann/status.h"
#include "fft_api.h"

namespace tilewright::cann {
namespace {

using AsdSip::asdFftType;

constexpr int kInvalid = AsdSip::ACL_ERROR_INVALID_PARAM;
// SiP's own limits.
constexpr int64_t kLongest = int64_t{1} << 27;
constexpr int64_t kLargestFactor = 199;

struct SipHandle {
  static constexpr std::string_view kNoun = "FFT handle: it was never created, or has been destroyed";

  std::mutex mutex;
  asdFftType type = AsdSip::ASCEND_FFT_C2C;
  std::optional<Plan> planned;
  std::byte* workspace = nullptr;
  aclrtStream stream = nullptr;

  const Plan& plan() const {
    if (!planned) refuse(kInvalid, "handle has no plan yet");
    return *planned;
  }
};

/// SiP has one status for every mistake, so those of the checks shared with aclnn become that.
template <class Body>
int sip_guarded(const char* function, const Body& body) {
  const auto with_one_status = [&] {
    try {
      body();
    } catch (const acl::Failure& failure) {
      throw acl::Failure(kInvalid, failure.what());
    }
  };
  return guarded(function, with_one_status,
                 {kInvalid, kInvalid, {AsdSip::ACL_ERROR_INTERNAL_ERROR, AsdSip::ACL_ERROR_INTERNAL_ERROR}});
}

template <class Body>
int with_handle(const char* function, const void* handle, const Body& body) {
  return sip_guarded(function, [&] {
    const auto state = live<SipHandle>(handle, "handle");
    const std::scoped_lock lock(state->mutex);
    body(*state);
  });
}

void check_length(int64_t length) {
  if (length < 1 || length > kLongest) invalid("an FFT size is ", length, ", but must be 1 to 2^27");
  int64_t rest = length;
  for (int64_t factor = 2; factor <= kLargestFactor; ++factor) {
    while (rest % factor == 0) rest /= factor;
  }
  if (rest > 1) invalid("an FFT size is ", length, ", but must have no prime factor above ", kLargestFactor);
}

FftKind checked_kind(asdFftType type, std::size_t axes) {
  if (type == AsdSip::ASCEND_FFT_C2C) return FftKind::complex;
  if (type == AsdSip::ASCEND_FFT_R2C) return FftKind::real_to_complex;
  if (type == AsdSip::ASCEND_FFT_C2R) return FftKind::complex_to_real;
  if (type == AsdSip::ASCEND_FFT_C2C_SEP && axes != 2) return FftKind::split;
  invalid("fftType is ", type, ", but must be ASCEND_FFT_C2C, _C2R or _R2C, or in 1-D and 3-D _C2C_SEP");
}

void make_plan(SipHandle& state, const FftShape& shape, asdFftType type, int direction) {
  if (state.planned) invalid("handle has a plan already");
  for (const int64_t length : shape.lengths) check_length(length);
  if (shape.batch < 1) invalid("batchSize is ", shape.batch, ", but must be positive");
  if (direction != AsdSip::ASCEND_FFT_FORWARD && direction != AsdSip::ASCEND_FFT_INVERSE)
    invalid("direction is ", direction, ", but must be ASCEND_FFT_FORWARD or ASCEND_FFT_INVERSE");
  state.planned =
      plan_transform(checked_kind(type, shape.lengths.size()), shape, direction == AsdSip::ASCEND_FFT_INVERSE);
  state.type = type;
}

/// With another rank than the plan's, it need only have as many elements.
void* checked_address(std::string_view name, const aclTensor* handle, const TensorDesc& planned) {
  const auto tensor = live<Tensor>(handle, name);
  const Argument argument =
      checked_argument(name, tensor->view, planned.dtype == DType::c64 ? ACL_COMPLEX64 : ACL_FLOAT);
  if (argument.rank() == planned.rank()) check_shape(argument, planned.shape);
  check_elements(argument, planned.elements());
  if (!argument.is_dense()) invalid(name, " has strides ", argument.desc.strides, ", but must be dense");
  auto* const data = static_cast<std::byte*>(tensor->data.load());
  if (data == nullptr) invalid(name, " has a null address");
  acl::check_range(name, argument.range_at(data), kInvalid, acl::InPadding::warn);
  return data + argument.offset;
}

int execute(const char* function, const void* handle, asdFftType type,
            std::initializer_list<const aclTensor*> tensors) {
  return with_handle(function, handle, [&](const SipHandle& state) {
    const Plan& plan = state.plan();
    if (state.type != type) invalid("the plan's fftType is ", state.type, ", but this call takes ", type);
    std::vector<void*> addresses;
    addresses.reserve(tensors.size());
    for (const aclTensor* tensor : tensors) {
      addresses.push_back(addresses.size() < plan.inputs().size()
                              ? checked_address("an input", tensor, plan.inputs()[0])
                              : checked_address("an output", tensor, plan.outputs()[0]));
    }
    acl::check_stream(state.stream, kInvalid);
    if (plan.workspace_bytes() > 0 && state.workspace == nullptr)
      invalid("the plan needs ", plan.workspace_bytes(), " bytes of workspace, but asdFftSetWorkspace gave none");
    acl::check_range("workspace", {state.workspace, plan.workspace_bytes()}, kInvalid);
    run_transform(plan, addresses, {state.workspace, plan.workspace_bytes()});
  });
}

}  // namespace
}  // namespace tilewright::cann

namespace AsdSip {

using namespace tilewright::cann;

AspbStatus asdFftCreate(asdFftHandle& handle) {
  return sip_guarded(__func__, [&] { handle = Handles<SipHandle>::add(std::make_shared<SipHandle>()); });
}

AspbStatus asdFftDestroy(asdFftHandle handle) {
  return sip_guarded(__func__, [&] { Handles<SipHandle>::remove(handle, "handle", kInvalid); });
}

AspbStatus asdFftMakePlan1D(asdFftHandle handle, int64_t fftSize, asdFftType fftType, asdFftDirection direction,
                            int64_t batchSize, asdFft1dDimType dimType) {
  return with_handle(__func__, handle, [&](SipHandle& state) {
    if (dimType != ASCEND_FFT_HORIZONTAL && dimType != ASCEND_FFT_VERTICAL)
      invalid("dimType is ", dimType, ", but must be ASCEND_FFT_HORIZONTAL or ASCEND_FFT_VERTICAL");
    make_plan(state, {{fftSize}, batchSize, dimType == ASCEND_FFT_VERTICAL}, fftType, direction);
  });
}

AspbStatus asdFftMakePlan2D(asdFftHandle handle, int64_t fftSizeX, int64_t fftSizeY, asdFftType fftType,
                            asdFftDirection direction, int32_t batchSize) {
  return with_handle(__func__, handle, [&](SipHandle& state) {
    make_plan(state, {{fftSizeX, fftSizeY}, batchSize}, fftType, direction);
  });
}

AspbStatus asdFftMakePlan3D(asdFftHandle handle, int64_t fftSizeX, int64_t fftSizeY, int64_t fftSizeZ,
                            asdFftType fftType, asdFftDirection direction, int32_t batchSize) {
  return with_handle(__func__, handle, [&](SipHandle& state) {
    make_plan(state, {{fftSizeX, fftSizeY, fftSizeZ}, batchSize}, fftType, direction);
  });
}

AspbStatus asdFftGetType(asdFftHandle handle, asdFftType& fftType) {
  return with_handle(__func__, handle, [&](const SipHandle& state) { fftType = state.type; });
}

AspbStatus asdFftGetWorkspaceSize(asdFftHandle handle, size_t& workspaceSize) {
  return with_handle(__func__, handle,
                     [&](const SipHandle& state) { workspaceSize = state.plan().workspace_bytes(); });
}

AspbStatus asdFftSetWorkspace(asdFftHandle handle, void* workspace) {
  return with_handle(__func__, handle,
                     [&](SipHandle& state) { state.workspace = static_cast<std::byte*>(workspace); });
}

AspbStatus asdFftSetStream(asdFftHandle handle, void* stream) {
  return with_handle(__func__, handle, [&](SipHandle& state) {
    tilewright::acl::check_stream(stream, kInvalid);
    state.stream = stream;
  });
}

AspbStatus asdFftSynchronize(asdFftHandle handle) {
  return with_handle(__func__, handle,
                     [](const SipHandle& state) { tilewright::acl::check_stream(state.stream, kInvalid); });
}

AspbStatus asdFftExecC2C(asdFftHandle handle, const aclTensor* input, const aclTensor* output) {
  return execute(__func__, handle, ASCEND_FFT_C2C, {input, output});
}

AspbStatus asdFftExecR2C(asdFftHandle handle, const aclTensor* input, const aclTensor* output) {
  return execute(__func__, handle, ASCEND_FFT_R2C, {input, output});
}

AspbStatus asdFftExecC2R(asdFftHandle handle, const aclTensor* input, const aclTensor* output) {
  return execute(__func__, handle, ASCEND_FFT_C2R, {input, output});
}

AspbStatus asdFftExecC2CSeparated(asdFftHandle handle, const aclTensor* inputReal, const aclTensor* inputImag,
                                  const aclTensor* outputReal, const aclTensor* outputImag) {
  return execute(__func__, handle, ASCEND_FFT_C2C_SEP, {inputReal, inputImag, outputReal, outputImag});
}

}  // namespace AsdSip
