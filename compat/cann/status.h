// How the aclnn functions fail.
#pragma once

#include <ostream>

#include "acl/errors.h"
#include "acl/handles.h"
#include "aclnn/acl_meta.h"
#include "aclnn/opdev/op_errno.h"
#include "tilewright/dims.h"
#include "tilewright/error.h"

namespace tilewright {

inline std::ostream& operator<<(std::ostream& stream, const Dims& dims) { return stream << to_string(dims); }

}  // namespace tilewright

namespace tilewright::cann {

using acl::Handles;
using acl::refuse;

template <class... Parts>
[[noreturn]] void invalid(const Parts&... parts) {
  refuse(ACLNN_ERR_PARAM_INVALID, parts...);
}

template <class T>
T* not_null(T* pointer, std::string_view name) {
  return acl::required(pointer, name, ACLNN_ERR_PARAM_NULLPTR);
}

template <class Object>
std::shared_ptr<Object> live(const void* handle, std::string_view name) {
  return Handles<Object>::find(not_null(handle, name), name, ACLNN_ERR_PARAM_INVALID);
}

/// An interface's statuses for the library's errors.
struct ErrorStatuses {
  int invalid;
  int unsupported;
  acl::Statuses others;
};

inline constexpr ErrorStatuses kAclnnStatuses{
    ACLNN_ERR_PARAM_INVALID, ACLNN_ERR_INNER_NULLPTR, {ACLNN_ERR_INNER_CREATE_EXECUTOR, ACLNN_ERR_INNER}};

template <class Body>
int guarded(const char* function, const Body& body, const ErrorStatuses& statuses = kAclnnStatuses) noexcept {
  const auto translated = [&] {
    try {
      body();
    } catch (const Error& error) {
      throw acl::Failure(error.code() == ErrorCode::invalid_argument ? statuses.invalid
                         : error.code() == ErrorCode::out_of_memory  ? statuses.others.out_of_memory
                                                                     : statuses.unsupported,
                         error.what());
    }
  };
  return acl::guarded(function, translated, statuses.others);
}

}  // namespace tilewright::cann
