"""Runs a part of an ATen graph as one plan, of which there is one for each set of shapes and strides."""

import math
import random
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._C._autograd import _profiler_enabled
from torch._C._profiler import _RecordFunctionFast

import tilewright as tw
from tilewright.torch._compiler.hints import is_static
from tilewright.torch._compiler.partition import Part
from tilewright.torch._compiler.stand_ins import stand_in_for
from tilewright.torch._compiler.survey import REFUSALS, axes_outermost_first, tensors_in, traced
from tilewright.torch._compiler.table import TABLE, Call, aten, name_of
from tilewright.torch._compiler.weights import Frozen, FrozenWeights
from tilewright.torch._precision import Precision
from tilewright.torch._tensors import THREADS, dense_strides, has_tangents

# A plan takes about a kilobyte for each of its nodes and inputs, so a region keeps up to about 128 MiB of them.
_MOST_PLANNED_NODES = 1 << 17
_MOST_PLANS = 1024

_ON_SIZES: dict[Any, Callable[..., int]] = {
    aten.sym_size.int: lambda x, dim: x.shape[dim],
    aten.sym_numel.default: lambda x: math.prod(x.shape),
}


def _recorded(name: str) -> Any:
    return _RecordFunctionFast(f"tilewright::{name}")


def _is_statistic(node: fx.Node) -> bool:
    return all(user.target is aten._native_batch_norm_legit_no_training.default for user in node.users)


class Region:
    def __init__(
        self,
        part: Part,
        precision: Precision,
        weights: Collection[fx.Node],
        freeze: bool,
        on_refusal: Callable[[str], None],
    ) -> None:
        """`weights` are the nodes whose layout the compiler's guards fix, among which `freeze` chooses."""
        self.__name__ = "tilewright_region"
        self._part, self._precision, self._on_refusal = part, precision, on_refusal
        inputs = list(enumerate(part.inputs))
        self._numbers = [place for place, node in inputs if not isinstance(traced(node), Tensor)]
        self._tensors = [
            place for place, node in inputs if isinstance(traced(node), Tensor) and node not in weights
        ]
        # A plan needs one input, from which its results take their library.
        frozen = [place for place, node in inputs if freeze and node in weights]
        statistics = {place for place, node in inputs if node.op == "get_attr" or _is_statistic(node)}
        self._weights = FrozenWeights(frozen if self._tensors else frozen[1:], statistics)
        self._most_plans = min(_MOST_PLANNED_NODES // (len(part.nodes) + len(inputs)) + 16, _MOST_PLANS)
        self._dtypes = {node: name_of(x.dtype) for node in part.nodes for x in tensors_in(traced(node))[:1]}
        self._orders = [axes_outermost_first(traced(node)) or [] for node in part.outputs]
        self._planning = threading.Lock()
        self._random = random.Random(0)

    def __call__(self, *args: Any) -> Sequence[Any]:
        if has_tangents():
            # A plan would drop them.
            return self._run_on_pytorch(args)
        frozen = self._weights.find(args)
        layouts = [(args[place].shape, args[place].stride()) for place in self._tensors]
        key = (torch.get_num_threads(), *layouts, *map(args.__getitem__, self._numbers))
        try:
            plan = frozen.plans.get(key) or self._plan(key, frozen, args)
            inputs = map(args.__getitem__, frozen.varying)
            results = plan.traced(_recorded, *inputs) if _profiler_enabled() else plan(*inputs)
        except REFUSALS as refusal:
            # For an index that is out of range, PyTorch now raises the error that its users know.
            self._on_refusal(str(refusal))
        else:
            return results if type(results) is tuple else (results,)
        return self._run_on_pytorch(args)

    def _plan(self, key: tuple[Any, ...], frozen: Frozen, args: Sequence[Any]) -> Any:
        # Threads that start together would otherwise each pack all the weights.
        with self._planning:
            plan = frozen.plans.get(key) or self.translate(args, frozen).plan(backend=THREADS)
            if len(frozen.plans) >= self._most_plans:
                # Evicting the oldest would miss every time when a few too many shapes come in turn.
                del frozen.plans[self._random.choice(list(frozen.plans))]
            frozen.plans[key] = plan
        return plan

    def translate(self, args: Sequence[Any], frozen: Frozen) -> tw.Graph:
        graph = tw.Graph()
        values = dict(zip(self._part.inputs, args, strict=True))
        for place in frozen.varying:
            values[self._part.inputs[place]] = graph.input_like(args[place])
        for place, constant in frozen.constants.items():
            values[self._part.inputs[place]] = graph.constant(constant)
        call = Call(graph, self._precision)
        for node in self._part.nodes:
            arguments, keywords = _arguments_of(node, values)
            if (entry := TABLE.get(node.target)) is not None:
                call.node, call.dtype = node, self._dtypes[node]
                values[node] = entry.translate(call, *arguments, **keywords)
            else:
                function: Any = _ON_SIZES.get(node.target, node.target)
                values[node] = function(*arguments)
        # The views that follow were traced for PyTorch's strides.
        for node, order in zip(self._part.outputs, self._orders, strict=True):
            strides = traced(node).stride() if is_static(traced(node)) else dense_strides(values[node].shape, order)
            graph.output(values[node], strides=strides)
        return graph

    def _run_on_pytorch(self, args: Sequence[Any]) -> list[Any]:
        values = dict(zip(self._part.inputs, args, strict=True))
        last_readers = {source: node for node in self._part.nodes for source in node.all_input_nodes}
        for node in self._part.nodes:
            arguments, keywords = _arguments_of(node, values)
            values[node] = stand_in_for(node, self._precision)(*arguments, **keywords)
            for source in node.all_input_nodes:
                if last_readers[source] is node and source not in self._part.outputs:
                    del values[source]
        return [values[node] for node in self._part.outputs]


def _arguments_of(node: fx.Node, values: dict[fx.Node, Any]) -> tuple[Any, Any]:
    find = values.__getitem__
    return fx.node.map_arg(node.args, find), fx.node.map_arg(node.kwargs, find) if node.kwargs else {}
