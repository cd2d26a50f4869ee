#include "acl/errors.h"

#include <array>
#include <cstdio>

#include "acl/acl.h"

namespace tilewright::acl {
namespace {

// Plain arrays, so that failing needs no memory, and works in the destructors that run as a program ends.
using Text = std::array<char, 4096>;
thread_local Text pending{};
thread_local Text handed_out{};

/// Older messages move back, and the oldest are cut off.
int record(const char* function, const char* why, int status) noexcept {
  Text joined{};
  const char* const separator = pending[0] == '\0' ? "" : "\n";
  if (std::snprintf(joined.data(), joined.size(), "%s: %s (status %d)%s%s", function, why, status, separator,
                    pending.data()) > 0) {
    pending = joined;
  }
  return status;
}

}  // namespace

int report_exception(const char* function, Statuses statuses) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return record(function, failure.what(), failure.status());
  } catch (const std::bad_alloc&) {
    return record(function, "out of memory", statuses.out_of_memory);
  } catch (const std::exception& error) {
    return record(function, error.what(), statuses.internal);
  } catch (...) {
    return record(function, "an unknown exception", statuses.internal);
  }
}

void warn(const std::string& message) { std::fprintf(stderr, "tilewright: warning: %s\n", message.c_str()); }

}  // namespace tilewright::acl

const char* aclGetRecentErrMsg() {
  using tilewright::acl::handed_out;
  using tilewright::acl::pending;
  if (pending[0] == '\0') return nullptr;
  handed_out = pending;
  pending[0] = '\0';
  return handed_out.data();
}
