#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace tilewright::python {

/// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() noexcept : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Before 3.14, an exiting interpreter ends a daemon thread here by unwinding its stack, which would abort
      // the process. Wait for the exit instead, as later versions do.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace tilewright::python
