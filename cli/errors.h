// The command's own failures. main() turns them, and the library's, into a message and an exit status.
#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace tilewright::cli {

/// The command line is wrong.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file cannot be read or written, or does not hold what it should.
class FileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  FileError(const std::string& action, int error_number)
      : std::runtime_error(action + ": " + std::generic_category().message(error_number)) {}
};

/// Calls `work`. Its errors, the library's included, become a `Failure` that starts with `subject`: a file, a flag.
template <class Failure, class Work>
auto about(const std::string& subject, const Work& work) {
  try {
    return work();
  } catch (const std::runtime_error& failure) {
    throw Failure(subject + ": " + failure.what());
  }
}

}  // namespace tilewright::cli
