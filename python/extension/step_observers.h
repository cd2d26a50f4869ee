// Timing and tracing the steps of a graph's plan. Both are called while the GIL may be released.
#pragma once

#include <chrono>
#include <vector>

#include "errors.h"
#include "options.h"
#include "tilewright/plan.h"

namespace tilewright::python {

class StepTimer final : public StepObserver {
 public:
  void before(const Plan& /*step*/) override { start_ = Clock::now(); }
  void after(const Plan& step) override {
    const std::chrono::duration<double> taken = Clock::now() - start_;
    steps_.emplace_back(step, taken.count());
  }

  nb::list to_list() const {
    nb::list list;
    for (const auto& [step, seconds] : steps_)
      list.append(
          nb::make_tuple(to_str(step.op()), to_str(step.strategy()), to_str(step.explanation().problem), seconds));
    return list;
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_;
  std::vector<std::pair<Plan, double>> steps_;
};

/// Runs each step inside the context manager that a Python function returns for its operator's name.
class StepTracer final : public StepObserver {
 public:
  explicit StepTracer(nb::handle around) : around_(around) {}
  StepTracer(const StepTracer&) = delete;
  StepTracer& operator=(const StepTracer&) = delete;
  /// Leaves the context of a step that threw. An error in that would only hide the step's own.
  ~StepTracer() override {
    if (!entered_) return;
    const nb::error_scope keeps_pending_error;
    Py_XDECREF(PyObject_CallMethod(entered_.ptr(), "__exit__", "OOO", Py_None, Py_None, Py_None));
    PyErr_Clear();
  }

  void before(const Plan& step) override {
    const nb::gil_scoped_acquire gil;
    const nb::object context = around_(to_str(step.op()));
    context.attr("__enter__")();
    entered_ = context;
  }
  void after(const Plan& /*step*/) override {
    const nb::gil_scoped_acquire gil;
    std::exchange(entered_, {}).attr("__exit__")(nb::none(), nb::none(), nb::none());
  }

 private:
  nb::handle around_;
  nb::object entered_;
};

}  // namespace tilewright::python
