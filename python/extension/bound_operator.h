#pragma once

#include <memory>
#include <span>
#include <vector>

#include "errors.h"
#include "graph.h"
#include "operand.h"
#include "tilewright/catalog.h"

namespace tilewright::python {

/// Given as an operator's `backend`, it makes the call return its plan instead of running it. So plan() goes
/// through the operator's own Python function, with its defaults and its checks.
struct PlanRequest {
  nb::object backend;
  nb::object constant_weight;
  nb::object progress;  ///< None, or else the plan is tuned, and this hears of each trial.
};

Backend read_backend(nb::handle value, Argument argument);

/// What an operator's Python function calls.
class BoundOperator {
 public:
  /// None leaves an option out if it is named in `may_be_none`, and is an error elsewhere: axis=None must not
  /// pass for the default when other libraries read it as "all axes". None always leaves out an optional
  /// input. The scalar option named `element` is an element of the first input; the others are real numbers.
  BoundOperator(std::string_view name, const nb::args& may_be_none, std::string_view element);

  /// Takes the inputs and options in the catalog's order, then out, strategy and backend.
  nb::object operator()(const nb::args& arguments) const;

 private:
  struct Reading {
    bool may_be_none;
    bool is_element;
  };

  OptionValue read_plain_option(std::size_t index, nb::handle value, const Operand& first_input,
                                std::size_t inputs) const;
  nb::object add_node(const std::shared_ptr<Graph>& graph, std::span<PyObject* const> arrays,
                      std::span<PyObject* const> items) const;

  const Operator* op_;
  std::vector<Reading> readings_;  ///< One per option.
  std::size_t optional_inputs_ = 0;
};

}  // namespace tilewright::python
