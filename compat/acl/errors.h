// Inside, a failure is an exception. At the C boundary it becomes a status, and a message for aclGetRecentErrMsg.
#pragma once

#include <new>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "acl/acl_base.h"

namespace tilewright::acl {

class [[gnu::visibility("default")]] Failure : public std::runtime_error {
 public:
  Failure(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  int status() const noexcept { return status_; }

 private:
  int status_;
};

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// The parts name the argument, its value and what is allowed.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(int status, const Parts&... parts) {
  throw Failure(status, text(parts...));
}

template <class T>
T* required(T* pointer, std::string_view name, int status = ACL_ERROR_INVALID_PARAM) {
  if (pointer == nullptr) refuse(status, name, " is null");
  return pointer;
}

/// What an interface answers to the exceptions that are not a Failure.
struct Statuses {
  int out_of_memory = ACL_ERROR_BAD_ALLOC;
  int internal = ACL_ERROR_INTERNAL_ERROR;
};

/// Records the exception that is being handled, and returns its status.
int report_exception(const char* function, Statuses statuses) noexcept;

/// The body of every C function. Success is 0 in all of CANN's interfaces.
template <class Body>
int guarded(const char* function, const Body& body, Statuses statuses = {}) noexcept {
  try {
    body();
    return 0;
  } catch (...) {
    return report_exception(function, statuses);
  }
}

/// For a mistake that a device lets pass. It goes to standard error, since nobody asks why a call succeeded.
void warn(const std::string& message);

}  // namespace tilewright::acl
