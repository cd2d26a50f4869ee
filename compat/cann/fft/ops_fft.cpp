#include <algorithm>
#include <array>
#include <optional>

#include "acl/blocks.h"
#include "acl/device.h"
#include "cann/fft/transform.h"
#include "cann/status.h"
#include "cann_ops_fft.h"

namespace tilewright::cann {
namespace {

/// Never changed: planning replaces it.
struct FftPlan {
  static constexpr std::string_view kNoun = "FFT plan: it was never created, or has been destroyed";

  int type = 0;
  std::optional<Plan> forward{};
  std::optional<Plan> backward{};
};

template <class Body>
aclfftResult fft_guarded(const char* function, const Body& body) {
  return static_cast<aclfftResult>(guarded(
      function, body, {ACLFFT_INVALID_VALUE, ACLFFT_NOT_SUPPORTED, {ACLFFT_ALLOC_FAILED, ACLFFT_INTERNAL_ERROR}}));
}

template <class T>
T* given(T* pointer, std::string_view name) {
  return acl::required(pointer, name, ACLFFT_INVALID_VALUE);
}

std::shared_ptr<FftPlan> held(aclfftHandle plan) {
  return Handles<FftPlan>::find(given(plan, "plan"), "plan", ACLFFT_INVALID_PLAN);
}

bool is_double(int type) { return type == ACLFFT_Z2Z || type == ACLFFT_D2Z || type == ACLFFT_Z2D; }

std::shared_ptr<FftPlan> planned(const Dims& lengths, int type, int batch, int dim_type) {
  if (batch < 1 || std::ranges::min(lengths) < 1)
    refuse(ACLFFT_INVALID_SIZE, "the sizes are ", lengths, " and batch is ", batch, ", but all must be positive");
  if (dim_type != ACLFFT_HORIZONTAL && dim_type != ACLFFT_VERTICAL)
    refuse(ACLFFT_INVALID_VALUE, "dimType is ", dim_type, ", but must be ACLFFT_HORIZONTAL or ACLFFT_VERTICAL");
  if (type != ACLFFT_C2C && type != ACLFFT_R2C && type != ACLFFT_C2R && !is_double(type))
    refuse(ACLFFT_INVALID_TYPE, "type is ", type, ", but must be an aclfftType");
  if (is_double(type) || lengths.size() > (type == ACLFFT_C2C ? 2 : 1))
    refuse(ACLFFT_NOT_IMPLEMENTED, "no device has double precision, 3-D plans or 2-D real transforms here");
  const FftShape shape{lengths, batch, dim_type == ACLFFT_VERTICAL};
  auto plan = std::make_shared<FftPlan>(FftPlan{type});
  if (type != ACLFFT_C2R)
    plan->forward = plan_transform(type == ACLFFT_C2C ? FftKind::complex : FftKind::real_to_complex, shape, false);
  if (type != ACLFFT_R2C)
    plan->backward = plan_transform(type == ACLFFT_C2C ? FftKind::complex : FftKind::complex_to_real, shape, true);
  return plan;
}

aclfftResult create_planned(const char* function, aclfftHandle* plan, const Dims& lengths, int type, int batch,
                            int dim_type = ACLFFT_HORIZONTAL) {
  return fft_guarded(function, [&] {
    *given(plan, "plan") = nullptr;
    *plan = static_cast<aclfftHandle>(Handles<FftPlan>::add(planned(lengths, type, batch, dim_type)));
  });
}

aclfftResult make_plan(const char* function, aclfftHandle plan, size_t* work_size, const Dims& lengths, int type,
                       int batch, int dim_type = ACLFFT_HORIZONTAL) {
  return fft_guarded(function, [&] {
    if (held(plan)->type != 0) refuse(ACLFFT_INVALID_VALUE, "plan has been made already");
    Handles<FftPlan>::replace(plan, planned(lengths, type, batch, dim_type), "plan", ACLFFT_INVALID_PLAN);
    if (work_size != nullptr) *work_size = 0;
  });
}

aclfftResult execute(const char* function, aclfftHandle plan, int type, void* input, void* output, int direction) {
  return fft_guarded(function, [&] {
    const auto state = held(plan);
    const std::array addresses{given(input, "idata"), given(output, "odata")};
    if (is_double(type)) refuse(ACLFFT_NOT_IMPLEMENTED, "no device has double precision here");
    if (state->type == 0) refuse(ACLFFT_INVALID_PLAN, "plan has not been made yet");
    if (state->type != type)
      refuse(ACLFFT_INVALID_TYPE, "the plan's type is ", state->type, ", but this call takes ", type);
    if (direction != ACLFFT_FORWARD && direction != ACLFFT_BACKWARD)
      refuse(ACLFFT_INVALID_VALUE, "direction is ", direction, ", but must be ACLFFT_FORWARD or ACLFFT_BACKWARD");
    const Plan& chosen = direction == ACLFFT_FORWARD ? *state->forward : *state->backward;
    const auto bytes = [](const TensorDesc& desc) { return static_cast<std::size_t>(desc.dense_bytes()); };
    acl::check_range("idata", {input, bytes(chosen.inputs()[0])}, ACLFFT_INVALID_VALUE);
    acl::check_range("odata", {output, bytes(chosen.outputs()[0])}, ACLFFT_INVALID_VALUE);
    run_transform(chosen, addresses, {});
  });
}

}  // namespace
}  // namespace tilewright::cann

using namespace tilewright::cann;

aclfftResult aclfftPlan1d(aclfftHandle* plan, int nx, aclfftType type, int batch, int dimType) {
  return create_planned(__func__, plan, {nx}, type, batch, dimType);
}

aclfftResult aclfftPlan2d(aclfftHandle* plan, int batch, int nx, int ny, aclfftType type) {
  return create_planned(__func__, plan, {nx, ny}, type, batch);
}

aclfftResult aclfftPlan3d(aclfftHandle* plan, int nx, int ny, int nz, aclfftType type) {
  return create_planned(__func__, plan, {nx, ny, nz}, type, 1);
}

aclfftResult aclfftCreate(aclfftHandle* plan) {
  return fft_guarded(__func__, [&] {
    given(plan, "plan");
    *plan = static_cast<aclfftHandle>(Handles<FftPlan>::add(std::make_shared<FftPlan>()));
  });
}

aclfftResult aclfftMakePlan1d(aclfftHandle plan, int nx, aclfftType type, int batch, int dimType,
                              size_t* workSize) {
  return make_plan(__func__, plan, workSize, {nx}, type, batch, dimType);
}

aclfftResult aclfftMakePlan2d(aclfftHandle plan, int batch, int nx, int ny, aclfftType type, size_t* workSize) {
  return make_plan(__func__, plan, workSize, {nx, ny}, type, batch);
}

aclfftResult aclfftMakePlan3d(aclfftHandle plan, int nx, int ny, int nz, aclfftType type, size_t* workSize) {
  return make_plan(__func__, plan, workSize, {nx, ny, nz}, type, 1);
}

aclfftResult aclfftExecC2C(aclfftHandle plan, aclfftComplex* idata, aclfftComplex* odata, int direction) {
  return execute(__func__, plan, ACLFFT_C2C, idata, odata, direction);
}

aclfftResult aclfftExecR2C(aclfftHandle plan, aclfftReal* idata, aclfftComplex* odata) {
  return execute(__func__, plan, ACLFFT_R2C, idata, odata, ACLFFT_FORWARD);
}

aclfftResult aclfftExecC2R(aclfftHandle plan, aclfftComplex* idata, aclfftReal* odata) {
  return execute(__func__, plan, ACLFFT_C2R, idata, odata, ACLFFT_BACKWARD);
}

aclfftResult aclfftExecZ2Z(aclfftHandle plan, aclfftDoubleComplex* idata, aclfftDoubleComplex* odata,
                           int direction) {
  return execute(__func__, plan, ACLFFT_Z2Z, idata, odata, direction);
}

aclfftResult aclfftExecD2Z(aclfftHandle plan, aclfftDoubleReal* idata, aclfftDoubleComplex* odata) {
  return execute(__func__, plan, ACLFFT_D2Z, idata, odata, ACLFFT_FORWARD);
}

aclfftResult aclfftExecZ2D(aclfftHandle plan, aclfftDoubleComplex* idata, aclfftDoubleReal* odata) {
  return execute(__func__, plan, ACLFFT_Z2D, idata, odata, ACLFFT_BACKWARD);
}

aclfftResult aclfftSetStream(aclfftHandle plan, aclrtStream stream) {
  return fft_guarded(__func__, [&] {
    held(plan);
    tilewright::acl::check_stream(stream, ACLFFT_INVALID_VALUE);
  });
}

aclfftResult aclfftDestroy(aclfftHandle plan) {
  return fft_guarded(__func__, [&] { Handles<FftPlan>::remove(given(plan, "plan"), "plan", ACLFFT_INVALID_PLAN); });
}

const char* aclfftGetErrorString(aclfftResult result) {
  switch (result) {
    case ACLFFT_SUCCESS: return "success";
    case ACLFFT_INVALID_PLAN: return "invalid plan";
    case ACLFFT_ALLOC_FAILED: return "allocation failed";
    case ACLFFT_INVALID_TYPE: return "invalid type";
    case ACLFFT_INVALID_VALUE: return "invalid value";
    case ACLFFT_INTERNAL_ERROR: return "internal error";
    case ACLFFT_EXEC_FAILED: return "execution failed";
    case ACLFFT_SETUP_FAILED: return "setup failed";
    case ACLFFT_INVALID_SIZE: return "invalid size";
    case ACLFFT_UNALIGNED_DATA: return "unaligned data";
    case ACLFFT_INCOMPLETE_PARAMETER_LIST: return "incomplete parameter list";
    case ACLFFT_INVALID_DEVICE: return "invalid device";
    case ACLFFT_PARSE_ERROR: return "parse error";
    case ACLFFT_NO_WORKSPACE: return "no workspace";
    case ACLFFT_NOT_IMPLEMENTED: return "not implemented";
    case ACLFFT_NOT_SUPPORTED: return "not supported";
  }
  return "unknown result";
}
