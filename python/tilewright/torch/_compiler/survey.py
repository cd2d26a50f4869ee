"""Which nodes of an ATen graph we can take. Each call is translated once, at the sizes with which it was traced."""

import math
import operator
from typing import Any, cast

import torch
from torch import Tensor, fx
from torch._subclasses import FakeTensor

import tilewright as tw
from tilewright.torch._compiler import formulas, operators, transformers, views  # noqa: F401  They fill the table.
from tilewright.torch._compiler.hints import SYMBOLIC, hint, hints
from tilewright.torch._compiler.table import TABLE, Call, aten, decline, name_of
from tilewright.torch._precision import Precision

# Our operators raise these for arguments that they do not take.
REFUSALS = (TypeError, ValueError, NotImplementedError)

_DTYPES = frozenset(
    getattr(torch, name)
    for name in "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
)


def traced(node: fx.Node) -> Any:
    return node.meta.get("val")


def tensors_in(value: Any) -> list[Tensor]:
    return [item for item in (value if isinstance(value, list | tuple) else [value]) if isinstance(item, Tensor)]


def result_bytes(node: fx.Node) -> float:
    """It is infinite if the sizes depend on a tensor's data."""
    sizes = [[x.element_size(), *hints(x.shape)] for x in tensors_in(traced(node))]
    return math.inf if any(None in size for size in sizes) else sum(map(math.prod, sizes))


def is_arithmetic_on_sizes(node: fx.Node) -> bool:
    if node.op != "call_function" or not isinstance(traced(node), (int, float, *SYMBOLIC)):
        return False
    if node.target in (aten.sym_size.int, aten.sym_numel.default):
        return _is_plain(traced(node.all_input_nodes[0]))
    return not isinstance(node.target, torch._ops.OperatorBase) and node.target is not operator.getitem


def axes_outermost_first(x: Tensor) -> list[int] | None:
    """The order of a traced tensor's axes in memory, if it is dense."""
    shape, strides = hints(x.shape), hints(x.stride())
    order = sorted(range(len(shape)), key=lambda axis: (-strides[axis], shape[axis] == 1))
    step = 1
    for axis in reversed(order):
        if shape[axis] > 1 and strides[axis] != step and 0 not in shape:
            return None
        step *= shape[axis]
    return order if hint(x.storage_offset()) == 0 else None


def _is_plain(x: Tensor) -> bool:
    return type(x) is FakeTensor and x.is_cpu and x.layout is torch.strided and x.dtype in _DTYPES


def _check_tensor(x: Tensor) -> None:
    if not _is_plain(x):
        decline(
            f"it has a tensor of {name_of(x.dtype)}" if x.dtype not in _DTYPES else "it has no plain CPU tensor"
        )
    if None in hints(x.shape):
        decline("its sizes depend on a tensor's data")


def _try(node: fx.Node, precision: Precision) -> None:
    call = Call(tw.Graph(), precision)

    def stand_in(argument: fx.Node) -> Any:
        value = traced(argument)
        if isinstance(value, Tensor):
            _check_tensor(value)
            return call.graph.input(hints(value.shape), value.dtype)
        return hint(value) if hint(value) is not None else decline("a number in it depends on a tensor's data")

    results = tensors_in(traced(node))
    for result in results:
        _check_tensor(result)
    entry = TABLE[node.target]
    if not results or (entry.kind != "view" and any(axes_outermost_first(result) is None for result in results)):
        decline("its result has gaps")
    call.node, call.dtype = node, name_of(results[0].dtype)
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), stand_in)
    ours = entry.translate(call, *args, **kwargs)
    if isinstance(ours, tuple) and any(user.users and ours[cast(int, user.args[1])] is None for user in node.users):
        decline("its further results are needed, as they are for a gradient")
    first = ours[0] if isinstance(ours, list | tuple) else ours
    if (list(first.shape), first.dtype) != (hints(results[0].shape), call.dtype):
        decline("our result would have another shape or dtype")


def why_left(node: fx.Node, precision: Precision) -> str | None:
    """Why PyTorch must run a call of an operator, if it must."""
    if node.target not in TABLE:
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            return "it draws random numbers"
        return "it changes its argument" if mutates(node) else "we have no such operator"
    try:
        _try(node, precision)
    except REFUSALS as refusal:
        return str(refusal)
    return None


def mutates(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
