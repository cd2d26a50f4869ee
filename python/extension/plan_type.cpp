// This type is made with Python's own API, for the sake of vectorcall. A call through nanobind's __call__ builds
// two tuples and two dictionaries, which takes longer than a small operator.
#include "plan_type.h"

#include <structmember.h>

#include <array>
#include <cstddef>
#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "options.h"
#include "step_observers.h"
#include "tilewright/tune.h"

namespace tilewright::python {
namespace {

struct PlanObject {
  PyObject head;
  vectorcallfunc call;
  const BoundPlan* bound;  ///< Owned.
};

// Never released: a static object's destructor would run after the interpreter has gone.
PyTypeObject* plan_type = nullptr;

const BoundPlan& bound_of(PyObject* self) { return *reinterpret_cast<PlanObject*>(self)->bound; }

/// Throws the exception that is being handled again, in a function of nanobind's, which knows how to translate it.
[[gnu::cold]] PyObject* raise_in_python() noexcept {
  try {
    const std::exception_ptr thrown = std::current_exception();
    return PyObject_CallNoArgs(nb::cpp_function([&thrown] { std::rethrow_exception(thrown); }).ptr());
  } catch (...) {
    return PyErr_NoMemory();
  }
}

/// Python gives the values of the keywords after the positional arguments.
[[gnu::always_inline]] inline nb::object run(PyObject* self, PyObject* const* values, Py_ssize_t count,
                                             PyObject* keywords, StepObserver* observer) {
  PlanArguments arguments;
  arguments.inputs = {values, static_cast<std::size_t>(count)};
  arguments.observer = observer;
  if (keywords != nullptr) {
    values += arguments.inputs.size();
    for (PyObject* const keyword : items_of(keywords)) arguments.add_keyword(keyword, *values++);
  }
  return bound_of(self)(arguments);
}

PyObject* call(PyObject* self, PyObject* const* values, std::size_t count_and_flag, PyObject* keywords) noexcept
    try {
  return run(self, values, PyVectorcall_NARGS(count_and_flag), keywords, nullptr).release().ptr();
} catch (...) {
  return raise_in_python();
}

PyObject* profile(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) noexcept try {
  StepTimer timer;
  run(self, values, count, keywords, &timer);
  return timer.to_list().release().ptr();
} catch (...) {
  return raise_in_python();
}

PyObject* call_traced(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) noexcept try {
  if (count == 0) throw nb::type_error("traced: it takes a function, and then the plan's arguments");
  StepTracer tracer(values[0]);
  return run(self, values + 1, count - 1, keywords, &tracer).release().ptr();
} catch (...) {
  return raise_in_python();
}

/// Python keeps a method of any signature under one type, and its flags tell which it has.
template <class Method>
PyCFunction as_method(Method* method) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(method));
}

void destroy(PyObject* self) noexcept {
  delete &bound_of(self);
  PyObject_Free(self);
  Py_DECREF(plan_type);
}

/// Adapts a function of a Plan to any of Python's slots, whose further arguments it has no use for.
template <auto function, class... Unused>
PyObject* slot(PyObject* self, Unused... /*unused*/) noexcept try {
  return function(bound_of(self).plan()).release().ptr();
} catch (...) {
  return raise_in_python();
}

nb::str strategy(const Plan& plan) { return to_str(plan.strategy()); }
nb::bool_ tuned(const Plan& plan) { return nb::bool_(is_tuned(plan)); }
nb::int_ workspace_bytes(const Plan& plan) { return nb::int_(plan.workspace_bytes()); }
nb::str explain(const Plan& plan) { return to_str(plan.explain()); }

nb::tuple applicable_strategies(const Plan& plan) {
  nb::list names;
  for (const auto& candidate : plan.explanation().candidates) {
    if (candidate.applies) names.append(to_str(candidate.name));
  }
  return nb::tuple(names);
}

nb::str describe(const Plan& plan) {
  return to_str("<tilewright.Plan " + std::string(plan.op()) + " of " + to_string(plan.inputs().front()) + ": " +
                std::string(plan.strategy()) + " on " + std::string(name_of(plan.backend())) + ">");
}

constexpr const char* kDoc =
    "An operator bound to dtypes, shapes and strides, with its strategy chosen.\n\n"
    "Made by tilewright.plan. It holds no array unless its weight is constant, and many threads may\n"
    "call it at once.\n\n"
    "p(*inputs, out=None, workspace=None, stream=None, **named_inputs) runs on arrays laid out like those\n"
    "it was made from, and returns `out` or a new array.\n\n"
    "It takes the operator's arrays in order or by name, the optional ones only if plan() had them.\n"
    "With a constant weight, the first array will do, and any operands of an epilogue.\n"
    "`workspace` is a contiguous, writable array of at least `workspace_bytes`; without one, the thread's\n"
    "own scratch memory is used. `stream` is a device stream's handle, which the CPU ignores.";

}  // namespace

nb::object to_python(BoundPlan plan) {
  auto bound = std::make_unique<const BoundPlan>(std::move(plan));
  nb::object object = checked(PyObject_New(PyObject, plan_type));
  auto& fields = *reinterpret_cast<PlanObject*>(object.ptr());
  fields.call = call;
  fields.bound = bound.release();
  return object;
}

void bind_plan(nb::module_& module) {
  // The type goes on referring to these tables, each of which ends in an empty entry.
  static auto properties = std::to_array<PyGetSetDef>({
      {"strategy", slot<strategy>, nullptr, "The name of the chosen strategy. Names may change between releases.",
       nullptr},
      {"tuned", slot<tuned>, nullptr, "Whether its choices came from the tuned bank.", nullptr},
      {"strategies", slot<applicable_strategies>, nullptr, "The strategies that can be forced, in the order tried.",
       nullptr},
      {"workspace_bytes", slot<workspace_bytes>, nullptr, "The scratch memory that a run needs.", nullptr},
      {},
  });
  static auto methods = std::to_array<PyMethodDef>({
      {"explain", slot<explain>, METH_NOARGS,
       "explain($self, /)\n--\n\nThe strategy, its tiling and why earlier strategies declined, as text for "
       "people."},
      {"profile", as_method(profile), METH_FASTCALL | METH_KEYWORDS,
       "profile($self, /, *inputs, **keywords)\n--\n\nRun a graph's plan once, and return a tuple for each of its "
       "steps:\nthe operator, its strategy, its problem as text, and the seconds that it took."},
      {"traced", as_method(call_traced), METH_FASTCALL | METH_KEYWORDS,
       "traced($self, around, /, *inputs, **keywords)\n--\n\nCall a graph's plan, with each of its steps inside "
       "`with around(operator):`."},
      {},
  });
  static auto members = std::to_array<PyMemberDef>({
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(PlanObject, call), READONLY, nullptr},
      {},
  });
  const reprfunc repr = slot<describe>;
  auto slots = std::to_array<PyType_Slot>({
      {Py_tp_doc, const_cast<char*>(kDoc)},
      {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
      {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
      {Py_tp_repr, reinterpret_cast<void*>(repr)},
      {Py_tp_getset, properties.data()},
      {Py_tp_methods, methods.data()},
      {Py_tp_members, members.data()},
      {},
  });
  constexpr unsigned kFlags =
      Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION;
  PyType_Spec spec{"tilewright.Plan", sizeof(PlanObject), 0, Py_TPFLAGS_DEFAULT | kFlags, slots.data()};
  nb::object type = checked(PyType_FromSpec(&spec));
  module.attr("Plan") = type;
  plan_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

}  // namespace tilewright::python
