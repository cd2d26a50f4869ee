#include "graph.h"

#include <optional>
#include <string>
#include <utility>

#include "bound_operator.h"
#include "gil.h"
#include "options.h"
#include "plan_type.h"
#include "torch_threads.h"

namespace tilewright::python {
namespace {

struct BoundGraph {
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();

  GraphValue wrap(Graph::Value value) const { return {graph, value}; }
  GraphValue add(std::string_view op, nb::handle x, const std::vector<Graph::Option>& options) const {
    return wrap(graph->add(op, {read_value(*graph, x, {op, "x"})}, options));
  }
};

PyTypeObject* value_type = nullptr;

/// Results could not be given the type of anything else.
Operand borrow_numbers(nb::handle array, Argument argument, Access access = Access::read) {
  Operand operand = borrow_anywhere(array, argument, access);
  if (operand.desc.dtype == DType::opaque) fail(PyExc_TypeError, argument, why_opaque(operand));
  return operand;
}

Dims read_dims(nb::handle value, Argument argument) {
  return std::get<Dims>(read_option(value, OptionKind::integers, argument));
}

GraphValue add_input(const BoundGraph& self, const TensorDesc& desc, nb::handle name) {
  return self.wrap(self.graph->input(desc, name.is_none() ? "" : read_word(name, {"graph", "name"})));
}

Constant make_constant(nb::handle x, nb::handle copy) {
  const Argument argument{"Constant", "x"};
  Operand array = borrow_numbers(x, argument, Access::read_for_torch);
  const TensorView view(static_cast<const void*>(array.data), array.desc, array.device);
  if (read_flag(copy, {"Constant", "copy"})) return Constant::copy_of(view);
  // The last plan that holds it may go on a thread that has released the GIL.
  const auto release = [](const Operand* held) {
    const nb::gil_scoped_acquire gil;
    delete held;
  };
  return Constant::borrow(view, std::shared_ptr<const Operand>(new Operand(std::move(array)), release));
}

GraphValue add_view(const GraphValue& x, std::string_view op, const std::vector<Graph::Option>& options) {
  return {x.graph, x.graph->add(op, {x.value}, options)};
}

GraphValue slice(const GraphValue& x, nb::handle axis, nb::handle start, nb::handle stop, nb::handle step) {
  std::vector<Graph::Option> options;
  options.reserve(4);
  for (const auto& [name, given] : {std::pair{"axis", axis}, {"start", start}, {"stop", stop}, {"step", step}}) {
    if (!given.is_none()) options.emplace_back(name, read_integer(given, {"slice", name}));
  }
  return add_view(x, "slice", options);
}

GraphOptions read_passes(nb::handle passes) {
  const Argument argument{"graph", "passes"};
  if (passes.is_none()) return {};
  if (!PyList_Check(passes.ptr()) && !PyTuple_Check(passes.ptr()))
    fail(PyExc_TypeError, argument, "is " + quote(passes) + "; it must be a list of names, or None");
  std::vector<std::string> names;
  for (const nb::handle name : passes) names.emplace_back(read_word(name, argument));
  return {std::move(names)};
}

/// What a BoundPlan needs to know of an operator, for one graph.
struct GraphOperator {
  explicit GraphOperator(const Graph& graph, std::size_t outputs) : names(graph.input_names()) {
    const std::size_t inputs = names.size();
    for (std::size_t i = 0; i < outputs; ++i) names.push_back(i == 0 ? "out" : "out" + std::to_string(i));
    op.name = "graph";
    for (std::size_t i = 0; i < names.size(); ++i) (i < inputs ? op.inputs : op.outputs).emplace_back(names[i]);
  }

  std::vector<std::string> names;
  Operator op;
};

nb::object plan(const BoundGraph& self, nb::handle passes, nb::handle out, nb::handle backend) {
  // A copy, which no other thread can add to.
  const Graph graph = *self.graph;
  if (graph.input_names().empty())
    fail(PyExc_ValueError, {"graph", "the graph"},
         "has no input; it needs one, whose library the results will have");
  GraphOptions options = read_passes(passes);
  PlanOptions how;
  auto team = team_of(backend);
  if (team) {
    team->plan_for(how);
    options.executor = team->context().executor;
  } else if (!backend.is_none()) {
    how.backend = read_backend(backend, {"graph", "backend"});
  }
  const nb::tuple outs = out.is_none()              ? nb::tuple()
                         : PyTuple_Check(out.ptr()) ? nb::tuple(out)
                                                    : nb::make_tuple(out);
  for (const nb::handle array : outs)
    how.output_strides.push_back(borrow_numbers(array, {"graph", "out"}, Access::write).desc.strides);

  const Plan planned = [&] {
    const WithoutGil released;
    return plan_graph(graph, options, how);
  }();
  const auto described = std::make_shared<GraphOperator>(graph, planned.outputs().size());
  return to_python({{described, &described->op}, planned, team ? nb::borrow(backend) : nb::object()});
}

void bind_value(nb::module_& module) {
  const auto desc = [](const GraphValue& self) { return self.graph->desc(self.value); };
  auto type =
      nb::class_<GraphValue>(module, "Value", nb::is_final(),
                             "A tensor of a Graph. An operator that is given one adds a node, and returns another.")
          .def_prop_ro("dtype", [=](const GraphValue& self) { return to_str(name_of(desc(self).dtype)); })
          .def_prop_ro("shape", [=](const GraphValue& self) { return to_tuple(desc(self).shape); })
          .def_prop_ro(
              "strides", [=](const GraphValue& self) { return to_tuple(desc(self).strides); }, "In elements.")
          .def(
              "reshape",
              [](const GraphValue& self, nb::handle shape) {
                return add_view(self, "reshape", {{"shape", read_dims(shape, {"reshape", "shape"})}});
              },
              nb::arg("shape"), "The same elements, in row-major order, in another shape. One length may be -1.")
          .def("slice", &slice, nb::arg("axis"), nb::arg("start") = nb::none(), nb::arg("stop") = nb::none(),
               nb::arg("step") = nb::none(), "Python's slice along one axis.")
          .def("__repr__",
               [=](const GraphValue& self) { return to_str("<tilewright.Value " + to_string(desc(self)) + ">"); });
  type.attr("__module__") = "tilewright";
  value_type = reinterpret_cast<PyTypeObject*>(type.ptr());
}

}  // namespace

const GraphValue* find_graph_value(std::span<PyObject* const> arguments) {
  for (PyObject* const argument : arguments) {
    if (Py_TYPE(argument) == value_type) return nb::inst_ptr<GraphValue>(argument);
  }
  return nullptr;
}

Graph::Value read_value(Graph& graph, nb::handle given, Argument argument) {
  if (Py_TYPE(given.ptr()) == value_type) return nb::cast<const GraphValue&>(given).value;
  if (nb::isinstance<Constant>(given)) return graph.constant(nb::cast<const Constant&>(given));
  const Operand array = borrow_numbers(given, argument);
  return graph.constant({static_cast<const void*>(array.data), array.desc, array.device});
}

void bind_graph(nb::module_& module) {
  using Self = const BoundGraph&;
  const auto optional = [](const char* name) { return nb::arg(name) = nb::none(); };
  bind_value(module);
  nb::class_<Constant>(module, "Constant", nb::is_final(),
                       "An array that several graphs may hold, such as those of one model at several shapes.\n\n"
                       "Their plans share what is folded and packed from it. With `copy=False` it refers to the\n"
                       "array, which must not change.")
      .def(
          "__init__",
          [](Constant* self, nb::handle x, nb::handle copy) { new (self) Constant(make_constant(x, copy)); },
          nb::arg("x"), nb::kw_only(), nb::arg("copy") = true)
      .attr("__module__") = "tilewright";
  nb::class_<BoundGraph>(
      module, "Graph", nb::is_final(),
      "Operators joined into a graph, which is rewritten to do less and then planned as one.\n\n"
      "Call the operators on its values. Any arrays among their arguments are copied as constants.")
      .def(nb::init<>())
      .def(
          "input",
          [](Self self, nb::handle shape, nb::handle dtype, nb::handle strides, nb::handle name) {
            return add_input(self,
                             {read_dtype(dtype, {"graph", "dtype"}), read_dims(shape, {"graph", "shape"}),
                              strides.is_none() ? Dims{} : read_dims(strides, {"graph", "strides"})},
                             name);
          },
          nb::arg("shape"), nb::arg("dtype") = "float32", nb::kw_only(), optional("strides"), optional("name"),
          "Add an input. Strides count elements, and are by default dense and row-major.")
      .def(
          "input_like",
          [](Self self, nb::handle x, nb::handle name) {
            return add_input(self, borrow_numbers(x, {"graph", "x"}, Access::read_for_torch).desc, name);
          },
          nb::arg("x"), nb::kw_only(), optional("name"),
          "Add an input with the dtype, shape and strides of an array.")
      .def(
          "constant", [](Self self, nb::handle x) { return self.wrap(read_value(*self.graph, x, {"graph", "x"})); },
          nb::arg("x"), "Add a copy of an array, or a `Constant`.")
      .def(
          "relu", [](Self self, nb::handle x) { return self.add("relu", x, {}); }, nb::arg("x"),
          "Short for `activate(x, 'relu')`.")
      .def(
          "silu", [](Self self, nb::handle x) { return self.add("silu", x, {}); }, nb::arg("x"),
          "Short for `activate(x, 'silu')`.")
      .def(
          "permute",
          [](Self self, nb::handle x, nb::handle order) {
            return self.add("permute", x, {{"order", read_dims(order, {"permute", "order"})}});
          },
          nb::arg("x"), nb::arg("order"), "Add Caffe's Permute, which a pass turns into `transpose`.")
      .def(
          "output",
          [](Self self, const nb::args& values, nb::handle strides) {
            std::optional<Dims> steps;
            if (!strides.is_none()) steps = read_dims(strides, {"graph", "strides"});
            if (steps && values.size() != 1)
              fail(PyExc_TypeError, {"graph", "strides"}, "is given for several outputs; it is for one");
            std::vector<Graph::Value> outputs;
            for (const nb::handle value : values) {
              outputs.push_back(read_value(*self.graph, value, {"graph", "an output"}));
              self.graph->desc(outputs.back());  // Refuses another graph's before any is added.
            }
            for (const Graph::Value output : outputs) self.graph->output(output, steps);
          },
          nb::arg("values"), optional("strides"),
          "Make them results of the plan, after any earlier ones. `strides` replaces those of a single value.")
      .def(
          "optimized",
          [](Self self, nb::handle passes) {
            return BoundGraph{std::make_shared<Graph>(self.graph->optimized(read_passes(passes)))};
          },
          optional("passes"), "Return a new graph, after those of `Graph.passes()`; by default, all.")
      .def("plan", &plan, optional("passes"), nb::kw_only(), optional("out"), optional("backend"),
           "Run the passes, and plan every node.\n\n"
           "The plan takes the inputs in order or by name, and returns an array, or a tuple of several.\n"
           "`out` binds the results' strides, as for `tilewright.plan`.")
      .def_static(
          "passes",
          [] {
            nb::list names;
            for (const std::string_view name : graph_passes()) names.append(to_str(name));
            return names;
          },
          "Return the names of the passes, in their default order.")
      .def("__str__", [](Self self) { return to_str(to_string(*self.graph)); })
      .attr("__module__") = "tilewright";
}

}  // namespace tilewright::python
