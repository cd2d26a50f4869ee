#pragma once

#include <stdexcept>
#include <string>

namespace tilewright {

enum class ErrorCode {
  invalid_argument,  ///< The call is wrong on every back end.
  unsupported,       ///< The call makes sense, but this build, machine or strategy cannot do it.
  out_of_memory,
  device,
};

/// What every failure throws. The message names the operator, the argument, its value and what is allowed.
/// Outputs are untouched.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace tilewright
