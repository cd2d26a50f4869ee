// tilewright._native. It knows no operator by name: the package's functions pick theirs from the catalog.
#include <nanobind/nanobind.h>

#include <string>
#include <utility>

#include "array.h"
#include "bound_operator.h"
#include "errors.h"
#include "expr.h"
#include "gpu_memory.h"
#include "graph.h"
#include "numpy_arrays.h"
#include "options.h"
#include "outputs.h"
#include "plan_type.h"
#include "tilewright/threads.h"
#include "tilewright/tune.h"
#include "tilewright/version.h"
#include "torch_threads.h"

namespace tilewright::python {
namespace {

void bind_operators(nb::module_& module) {
  nb::class_<PlanRequest>(module, "PlanRequest")
      .def(nb::init<nb::object, nb::object, nb::object>(), nb::arg("backend").none(),
           nb::arg("constant_weight").none(), nb::arg("progress").none() = nb::none());
  module.def(
      "bind_operator",
      [](const nb::str& name, const nb::args& may_be_none, const nb::str& element) {
        // A function, because Python calls one faster than an object with __call__.
        return nb::cpp_function([op = BoundOperator(name.c_str(), may_be_none, element.c_str())](
                                    const nb::args& arguments) { return op(arguments); });
      },
      nb::arg("name"), nb::arg("may_be_none"), nb::arg("element") = "");
  module.def(
      "options_of",
      [](const nb::str& name) {
        nb::dict defaults;
        for (const OptionInfo& option : find_operator(name.c_str()).options)
          defaults[to_str(option.name)] = to_str(option_text(option.default_value));
        return defaults;
      },
      "The catalog's options for an operator, in order, each with its default as text.");
  module.def("operator_names", [] {
    nb::list names;
    for (const Operator& op : operators()) names.append(to_str(op.name));
    return names;
  });
}

void bind_runtime(nb::module_& module) {
  module.attr("version") = to_str(version());
  module.def("backends", [] {
    nb::list names;
    for (const Backend backend : backends()) names.append(to_str(name_of(backend)));
    return names;
  });
  module.def("use_bank", [](const nb::bytes& path) { use_bank({path.c_str(), path.size()}); });
  module.def("get_num_threads", &get_num_threads);
  module.def(
      "set_num_threads",
      [](nb::handle n) {
        const Argument argument{"set_num_threads", "n"};
        const std::int64_t threads = read_integer(n, argument);
        if (!std::in_range<int>(threads))
          fail(PyExc_ValueError, argument, "is " + quote(n) + "; it must be 1 to 1024");

        set_num_threads(static_cast<int>(threads));
      },
      nb::arg("n").none());
}

}  // namespace
}  // namespace tilewright::python

NB_MODULE(_native, module) {
  using namespace tilewright::python;
  // A plan that is still alive at exit is not a fault, and the library prints nothing.
  nb::set_leak_warnings(false);
  import_numpy();
  translate_library_errors();
  bind_gpu_memory(module);
  bind_array(module);
  bind_output(module);
  bind_plan(module);
  bind_graph(module);
  bind_expr(module);
  bind_operators(module);
  bind_torch_threads(module);
  bind_runtime(module);
}
