"""Means, maxima and minima over any axes."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array
from bench.detours import numpy_forms, onednn_forms, torch_forms
from bench.draw import Draw
from bench.expected import Exactly, Expected, sums_of
from bench.peers import NumPy, OneDnn, OnnxRuntime, Torch
from bench.peers.onednn import REDUCE_MAX, REDUCE_MEAN, REDUCE_MIN
from bench.reducing import axes_of, onnx_reduce, with_reduced_axes
from bench.task import Family, Form, Operator, Step, Task
from bench.workloads import Case

_ONNX_NODES = {"mean": "ReduceMean", "amax": "ReduceMax", "amin": "ReduceMin"}
_ONEDNN_ALGORITHMS = {"mean": REDUCE_MEAN, "amax": REDUCE_MAX, "amin": REDUCE_MIN}


def _prepare(case: Case) -> Task:
    x = case.random_input()

    def reduced(values: Array) -> Array:
        return np.asarray(getattr(np, case.op)(values, axes_of(case)))

    expected: Expected = sums_of(x, reduced) if case.op == "mean" else Exactly(reduced(x))
    return Task(case, [x], [expected])


def _ways(lib: Any, case: Case, inputs: Sequence[Any], out: Any) -> dict[str, Callable[[], Any]]:
    """In words that NumPy and PyTorch share."""
    (x,), axes = inputs, axes_of(case)
    ways: dict[str, Callable[[], Any]] = {case.op: partial(getattr(lib, case.op), x, axes, out=out)}
    if case.op == "mean" and out.ndim > 0 and not case.channels_last and axes[-1] - axes[0] == len(axes) - 1:
        count = math.prod(x.shape[axis] for axis in axes)
        shares = lib.full((count,), 1 / count, dtype=x.dtype)
        if axes[0] == 0:
            ways["product"] = lambda: (shares @ x.reshape(count, -1)).reshape(out.shape)
        elif axes[-1] == x.ndim - 1:
            ways["product"] = lambda: (x.reshape(-1, count) @ shares).reshape(out.shape)
    return ways


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    return torch_forms(torch, task, partial(_ways, torch.lib, task.case))


def _numpy(_: NumPy, task: Task) -> Iterator[Form]:
    return numpy_forms(task, partial(_ways, np, task.case))


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    case, (x,), y = task.case, task.inputs, task.outputs[0]
    node = _ONNX_NODES[case.op]
    yield from runtime.arithmetic_forms(node, onnx_reduce(case, node, "a0", "b"), [x], y)
    if x.ndim < 3 or axes_of(case) != tuple(range(2, x.ndim)):
        return
    if case.channels_last:
        nodes = f"axes = Constant<value_ints={list(range(1, x.ndim - 1))}>() b = {node}<keepdims=0>(a0, axes)"
        yield from runtime.arithmetic_forms(node, nodes, [np.moveaxis(x, 1, -1)], y)
    elif case.op != "amin":
        pool = "GlobalAveragePool" if case.op == "mean" else "GlobalMaxPool"
        yield from runtime.arithmetic_forms(pool, f"b = {pool}(a0)", [x], with_reduced_axes(y, case))


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    def chains(inputs: Sequence[Array], out: Array) -> dict[str, list[Step | None]]:
        algorithm = _ONEDNN_ALGORITHMS[task.case.op]
        return {"reduction": [onednn.reduction(algorithm, inputs[0], with_reduced_axes(out, task.case))]}

    return onednn_forms(onednn, task, chains)


def _draw(draw: Draw) -> dict[str, Any]:
    shape = [max(length, 2) for length in draw.lengths(draw.randint(1, 4), draw.elements)]
    axes = sorted(draw.sample(range(len(shape)), draw.randint(1, len(shape))))
    op = draw.choice(["mean", "mean", "amax", "amin"])
    return {"op": op, "shape": shape, "dtype": draw.floats(), "args": {"axes": axes}}


_STATISTIC = Operator(_prepare, {"torch": _torch, "numpy": _numpy, "onnxruntime": _onnxruntime, "onednn": _onednn})
FAMILY = Family("mean", dict.fromkeys(_ONNX_NODES, _STATISTIC), draw=_draw)
