"""Cuts an ATen graph into regions that run as one plan each, and the calls between them that stay PyTorch's.

PyTorch's calls keep their order, and so do the regions. Views and arithmetic on sizes belong to neither side: each
side repeats those that it needs. So a region's results are fresh tensors, and what is a view of them in PyTorch
still is one.
"""

import math
import operator
from dataclasses import dataclass, field
from itertools import groupby

from torch import fx

from tilewright.torch._compiler.hints import hints, is_static
from tilewright.torch._compiler.survey import (
    is_arithmetic_on_sizes,
    mutates,
    result_bytes,
    tensors_in,
    traced,
    why_left,
)
from tilewright.torch._compiler.table import TABLE
from tilewright.torch._precision import Precision

# A call of PyTorch's that needs nothing of the open region may run before it, and so not cut it in two. Its result
# then lives longer, which is harmless up to about this much.
_MOST_HOISTED_BYTES = 4 << 20
# Calling a plan costs about as much as three of PyTorch's smallest calls, or one pass over this many elements.
_FEW_CALLS = 3
_FEW_ELEMENTS = 1 << 16


@dataclass(eq=False)
class Part:
    """A region's nodes, each list in the program's order."""

    nodes: list[fx.Node] = field(default_factory=list)
    inputs: list[fx.Node] = field(default_factory=list)
    outputs: list[fx.Node] = field(default_factory=list)

    def signature(self) -> str:
        """It is the same for parts that can share their plans, as those of a decoder's layers can."""
        names = {node: place for place, node in enumerate([*self.inputs, *self.nodes])}
        # A dictionary stands for a node, since no argument is one.
        calls = [
            (node.target, fx.node.map_arg((node.args, node.kwargs), lambda n: {"node": names[n]}))
            for node in self.nodes
        ]
        layouts = [
            (is_static(x), x.dtype, hints(x.shape), hints(x.stride()))
            for node in names
            for x in tensors_in(traced(node))
        ]
        return repr((calls, layouts, len(self.inputs), [names[node] for node in self.outputs]))


class Partition:
    """
    Attributes:
        schedule: The parts, and the nodes that PyTorch runs.
        left: Why each call of an operator among those is not ours.
    """

    def __init__(self, graph: fx.Graph, precision: Precision) -> None:
        self.schedule: list[fx.Node | Part] = []
        self.left: dict[fx.Node, str] = {}
        self._places = {node: place for place, node in enumerate(graph.nodes)}
        self._shared: set[fx.Node] = set()
        # The calls that the open region has taken, and the shared nodes that follow from them.
        self._open: dict[fx.Node, None] = {}
        self._hoisted_bytes = 0.0
        self._last_mutation = -1
        self._separates_shapes = _has_few_dynamic_stretches(graph)
        self._open_is_static = True
        for node in graph.nodes:
            self._add(node, precision)
        self._find_outputs()

    def _add(self, node: fx.Node, precision: Precision) -> None:
        needs_open = any(source in self._open for source in node.all_input_nodes)
        if node.target is operator.getitem:
            source = node.all_input_nodes[0]
            is_shared, is_ours = source in self._shared, needs_open
        elif node.op != "call_function" or is_arithmetic_on_sizes(node):
            is_shared, is_ours = node.op == "call_function", False
        elif (reason := why_left(node, precision)) is not None:
            self.left[node] = reason
            is_shared = is_ours = False
        else:
            is_shared, is_ours = TABLE[node.target].kind == "view", True

        if is_shared:
            self._shared.add(node)
            is_ours = needs_open
        elif (
            is_ours and self._separates_shapes and node.target in TABLE and _is_static(node) != self._open_is_static
        ):
            self._close()
            self._open_is_static = not self._open_is_static
        if is_ours:
            self._open[node] = None
            return
        if node in self.left and self._open:
            self._hoisted_bytes += result_bytes(node)
        if needs_open or mutates(node) or node.op == "output" or self._hoisted_bytes > _MOST_HOISTED_BYTES:
            self._close()
        if mutates(node):
            self._last_mutation = self._places[node]
        self.schedule.append(node)

    def _close(self) -> None:
        nodes, self._open, self._hoisted_bytes = list(self._open), {}, 0
        own = [node for node in nodes if node not in self._shared]
        part = self._gather(own)
        calls = [node for node in own if node.target is not operator.getitem]
        if not any(tensors_in(traced(node)) for node in part.inputs) or not _is_worth_a_plan(calls):
            self.left.update(dict.fromkeys(calls, "too little work lies between PyTorch's calls"))
            self.schedule += nodes
        else:
            self.schedule += [part, *(node for node in nodes if node in self._shared)]

    def _gather(self, own: list[fx.Node]) -> Part:
        """Adds the shared nodes that the region needs. One from before a mutation may no longer mean the same."""
        nodes, inputs, pending = set(own), set(), list(own)
        while pending:
            for source in pending.pop().all_input_nodes:
                if source in nodes:
                    continue
                is_list = isinstance(traced(source), list | tuple)
                if source in self._shared and (self._places[source] > self._last_mutation or is_list):
                    nodes.add(source)
                    pending.append(source)
                else:
                    inputs.add(source)
        return Part(sorted(nodes, key=self._places.__getitem__), sorted(inputs, key=self._places.__getitem__))

    def _find_outputs(self) -> None:
        """Also drops the shared nodes that only regions read."""
        needed: set[fx.Node] = set()
        kept: list[fx.Node | Part] = []
        for item in reversed(self.schedule):
            if isinstance(item, Part):
                item.outputs = [node for node in item.nodes if node in needed and node not in self._shared]
                if not item.outputs:
                    continue
                needed.update(item.inputs)
            elif item in self._shared and item not in needed:
                continue
            else:
                needed.update(item.all_input_nodes)
            kept.append(item)
        self.schedule = kept[::-1]


def _is_static(node: fx.Node) -> bool:
    return all(is_static(traced(source)) for source in (node, *node.all_input_nodes))


def _has_few_dynamic_stretches(graph: fx.Graph) -> bool:
    """Whether the nodes whose shapes vary should have regions of their own, so that the rest is planned only once.

    That is so for a decoder, where only attention sees the cache grow, and every call has new shapes.
    """
    kinds = [_is_static(node) for node in graph.nodes if node.target in TABLE and TABLE[node.target].kind != "view"]
    # Calling another region costs about as much as planning this many nodes, with the views between them.
    nodes_for_a_call = 2
    return sum(kinds) > max(len(kinds) / 2, nodes_for_a_call * sum(1 for _ in groupby(kinds)))


def _is_worth_a_plan(calls: list[fx.Node]) -> bool:
    return len(calls) > _FEW_CALLS or any(
        TABLE[node.target].kind == "heavy"
        or any(
            math.prod(hints(x.shape)) > _FEW_ELEMENTS
            for source in (node, *node.all_input_nodes[:1])
            for x in tensors_in(traced(source))
        )
        for node in calls
    )
