#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

#include "tilewright/tensor.h"

namespace tilewright::python {

/// Work on less ends in microseconds, whereas getting the GIL back from a busy thread takes milliseconds.
inline bool is_worth_releasing_gil(const TensorDesc& desc) {
  constexpr std::int64_t kMostBytesUnderGil = 4096;
  return desc.dense_bytes() > kMostBytesUnderGil;
}

/// Lets other Python threads run while it lives. If the interpreter exits meanwhile, see thread_exit.cpp.
class WithoutGil {
 public:
  /// Takes the GIL back for a while, on the same thread. nanobind's gil_scoped_acquire would look the thread's
  /// state up in the interpreter, which may have gone.
  class Interlude {
   public:
    explicit Interlude(const WithoutGil& released) noexcept { PyEval_RestoreThread(released.state_); }
    Interlude(const Interlude&) = delete;
    Interlude& operator=(const Interlude&) = delete;
    ~Interlude() { PyEval_SaveThread(); }
  };

  WithoutGil() noexcept : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_;
};

}  // namespace tilewright::python
