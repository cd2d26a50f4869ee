"""`torch.compile(model, backend="tilewright")`: what we have becomes Graphs, and the rest stays PyTorch's."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.graph import _BoxedCodeGen

from tilewright.torch._compiler.hints import is_static
from tilewright.torch._compiler.partition import Part, Partition
from tilewright.torch._compiler.region import Region
from tilewright.torch._compiler.stand_ins import stand_in_for
from tilewright.torch._compiler.survey import mutates, traced
from tilewright.torch._compiler.table import TABLE
from tilewright.torch._compiler.tracing import tracing_our_way
from tilewright.torch._compiler.weights import forget_constants
from tilewright.torch._precision import Precision, checked_precision
from tilewright.torch._report import COMPILED, CompiledGraph

_CALLER = 'torch.compile(backend="tilewright")'


class Options(NamedTuple):
    freeze: bool = False
    precision: Precision = "full"


def _checked_options(options: Mapping[str, object]) -> Options:
    for name in options:
        if name not in Options._fields:
            raise ValueError(f"{_CALLER}: options has {name!r}; the options are 'freeze' and 'precision'")
    if not isinstance(freeze := options.get("freeze", False), bool):
        raise TypeError(f"{_CALLER}: freeze is {freeze!r}; it must be True or False")
    return Options(freeze, checked_precision(_CALLER, options.get("precision", "full")))


def _weights_of(graph: fx.Graph) -> set[fx.Node]:
    """The parameters, buffers and constants that the graph does not change, and whose shapes are fixed."""
    context = TracingContext.try_get()
    weights = set(graph.find_nodes(op="get_attr"))
    if context is not None and (facts := context.fw_metadata) is not None:
        inputs = graph.find_nodes(op="placeholder")[len(facts.tokens) :]
        if len(inputs) == len(facts.input_info):
            weights.update(inputs[i] for i in facts.static_input_indices if not facts.input_info[i].mutates_data)
    weights.difference_update(node.args[0] for node in graph.nodes if mutates(node))
    return {node for node in weights if isinstance(traced(node), Tensor) and is_static(traced(node))}


def _name_of(node: fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def _traced_function() -> str:
    """Dynamo calls some modules from a wrapper of its own, which would tell a user nothing."""
    for code in TracingContext.get_traced_code() or ():
        if "_dynamo" not in Path(code.co_filename).parts:
            return f"{code.co_name} at {code.co_filename}:{code.co_firstlineno}"
    return "a graph"


def _describe(title: str, partition: Partition) -> CompiledGraph:
    parts = [item for item in partition.schedule if isinstance(item, Part)]
    calls = (node for part in parts for node in part.nodes if node.target in TABLE)
    taken = Counter(_name_of(node) for node in calls if TABLE[node.target].kind != "view")
    left: dict[str, dict[str, int]] = {}
    for (name, reason), count in Counter((_name_of(node), why) for node, why in partition.left.items()).items():
        left.setdefault(name, {})[reason] = count
    return CompiledGraph(title, len(parts), dict(taken), left, {})


def compile_graph(
    name: str, kind: str, options: Options, module: fx.GraphModule, _: Sequence[Any]
) -> Callable[..., Any]:
    # The table makes small constants with PyTorch, which must be real.
    with unset_fake_temporarily():
        partition = Partition(module.graph, options.precision)
    weights = set() if kind == "backward" else _weights_of(module.graph)
    description = _describe(f"{name} ({kind})", partition)
    COMPILED.append(description)

    graph = fx.Graph()
    values: dict[fx.Node, fx.Node] = {}
    regions: dict[str | Part, Region] = {}
    for item in partition.schedule:
        if isinstance(item, Part):
            key = item.signature() if weights.isdisjoint(item.inputs) and description.regions > 1 else item
            if key not in regions:
                regions[key] = Region(item, options.precision, weights, options.freeze, description.count_refusal)
            results = graph.call_function(regions[key], tuple(values[node] for node in item.inputs))
            for index, node in enumerate(item.outputs):
                values[node] = graph.call_function(operator.getitem, (results, index))
        else:
            values[item] = graph.node_copy(item, values.__getitem__)
            values[item].target = stand_in_for(item, options.precision)
    # The function empties its list of arguments, so that each tensor is freed after its last use.
    graph.set_codegen(_BoxedCodeGen())
    run = partial(fx.GraphModule(module, graph).forward)
    run._boxed_call = True  # type: ignore[attr-defined]
    return run


class _Backend:
    __name__ = "tilewright"

    def __call__(
        self,
        module: fx.GraphModule,
        inputs: Sequence[Tensor],
        *,
        mode: str | None = None,
        options: Mapping[str, object] | None = None,
    ) -> Callable[..., Any]:
        """`mode` chooses among Inductor's settings, and means nothing here."""
        checked = _checked_options(options or {})
        name = _traced_function()
        compiler = aot_autograd(
            inference_compiler=partial(compile_graph, name, "inference", checked),
            fw_compiler=partial(compile_graph, name, "forward", checked),
            bw_compiler=partial(compile_graph, name, "backward", checked),
            partition_fn=min_cut_rematerialization_partition,
            keep_inference_input_mutations=True,
        )
        with tracing_our_way():
            return compiler(module, inputs)

    def reset(self) -> None:
        """`torch.compiler.reset` calls this."""
        COMPILED.clear()
        forget_constants()


backend = _Backend()
