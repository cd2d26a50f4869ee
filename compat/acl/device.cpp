// Start-up, the device, contexts and streams. Calls finish at once, so all that these have is a lifetime.
#include "acl/device.h"

#include <atomic>

#include "acl/acl.h"
#include "acl/handles.h"

namespace tilewright::acl {
namespace {

struct Stream {
  static constexpr std::string_view kNoun = "stream: it was never created, or was destroyed or reset";
};

struct Context {
  static constexpr std::string_view kNoun = "context: it was never created, or was destroyed or reset";
};

enum class Phase { fresh, initialised, finalised };

std::atomic<Phase> phase = Phase::fresh;
std::atomic<int64_t> device_users = 0;

void check_device(int32_t device) {
  if (device != 0) refuse(ACL_ERROR_RT_INVALID_DEVICEID, "deviceId is ", device, ", but the only device is 0");
}

}  // namespace

void check_stream(aclrtStream stream, int status) {
  if (stream != nullptr) Handles<Stream>::find(stream, "stream", status);
}

}  // namespace tilewright::acl

using namespace tilewright::acl;

aclError aclInit(const char* /*configPath*/) {
  return guarded(__func__, [] {
    if (phase.exchange(Phase::initialised) == Phase::initialised)
      refuse(ACL_ERROR_REPEAT_INITIALIZE, "it was called before, with no aclFinalize since");
  });
}

aclError aclFinalize() {
  return guarded(__func__, [] {
    if (phase.exchange(Phase::finalised) == Phase::finalised)
      refuse(ACL_ERROR_REPEAT_FINALIZE, "it was called before, with no aclInit since");
  });
}

const char* aclrtGetSocName() { return "Ascend910B2"; }

aclError aclrtSetDevice(int32_t deviceId) {
  return guarded(__func__, [&] {
    check_device(deviceId);
    ++device_users;
  });
}

aclError aclrtResetDevice(int32_t deviceId) {
  return guarded(__func__, [&] {
    check_device(deviceId);
    int64_t users = device_users;
    while (users > 0 && !device_users.compare_exchange_weak(users, users - 1)) {
    }
    if (users > 1) return;
    Handles<Stream>::clear();
    Handles<Context>::clear();
  });
}

aclError aclrtGetDevice(int32_t* deviceId) {
  return guarded(__func__, [&] {
    required(deviceId, "deviceId");
    if (device_users == 0 && Handles<Context>::empty())
      refuse(ACL_ERROR_RT_CONTEXT_NULL, "no device is set: call aclrtSetDevice first");
    *deviceId = 0;
  });
}

aclError aclrtGetDeviceCount(uint32_t* count) {
  return guarded(__func__, [&] { *required(count, "count") = 1; });
}

aclError aclrtGetRunMode(aclrtRunMode* runMode) {
  return guarded(__func__, [&] { *required(runMode, "runMode") = ACL_HOST; });
}

aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }

aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId) {
  return guarded(__func__, [&] {
    required(context, "context");
    check_device(deviceId);
    *context = Handles<Context>::add(std::make_shared<Context>());
  });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return guarded(__func__, [&] {
    Handles<Context>::find(required(context, "context"), "context", ACL_ERROR_RT_CONTEXT_NULL);
  });
}

aclError aclrtDestroyContext(aclrtContext context) {
  return guarded(__func__, [&] {
    Handles<Context>::remove(required(context, "context"), "context", ACL_ERROR_RT_CONTEXT_NULL);
  });
}

aclError aclrtCreateStream(aclrtStream* stream) {
  return guarded(__func__, [&] {
    required(stream, "stream");
    *stream = Handles<Stream>::add(std::make_shared<Stream>());
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return guarded(__func__, [&] { check_stream(stream, ACL_ERROR_RT_STREAM_CONTEXT); });
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout) {
  return guarded(__func__, [&] {
    if (timeout < -1) refuse(ACL_ERROR_RT_PARAM_INVALID, "timeout is ", timeout, ", but must be -1 or more");
    check_stream(stream, ACL_ERROR_RT_STREAM_CONTEXT);
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return guarded(__func__, [&] {
    Handles<Stream>::remove(required(stream, "stream"), "stream", ACL_ERROR_RT_STREAM_CONTEXT);
  });
}
