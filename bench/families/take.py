"""Gathering by int64 indices. A case's `operands` has the shape of the `indices`, and if they are `sorted`."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import aligned
from bench.copying import typed_views
from bench.draw import Draw
from bench.expected import Exactly
from bench.peers import NumPy, OnnxRuntime, Torch
from bench.task import Family, Form, Operator, Task
from bench.workloads import Case


def _axis(case: Case) -> int:
    return int(case.args.get("axis", 0)) % len(case.shape)


def _prepare(case: Case) -> Task:
    x, axis = case.random_input(), _axis(case)
    indices = aligned(case.operands["indices"], np.int64)
    indices[...] = np.random.default_rng(0).integers(0, x.shape[axis], indices.shape)
    if case.operands.get("sorted"):
        indices.sort()
    unread = x.nbytes // x.shape[axis] * (x.shape[axis] - np.unique(indices).size)
    return Task(case, [x, indices], [Exactly(np.take(x, indices, axis))], unread_bytes=unread)


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    axis, indices = _axis(task.case), torch.tensor(task.inputs[1]).flatten()
    outer, inner = math.prod(task.case.shape[:axis]), math.prod(task.case.shape[axis + 1 :])
    for suffix, (source, result) in typed_views(task.inputs[0], task.outputs[0]):
        # Without its axes of length 1, the problem reaches PyTorch's special loops.
        x, out = (torch.tensor(a).view(*[outer][: outer > 1], -1, *[inner][: inner > 1]) for a in (source, result))
        dim = int(outer > 1)
        yield Form(f"index_select{suffix}", partial(torch.lib.index_select, x, dim, indices, out=out))
        spread = indices.view(-1, *[1][: inner > 1]).expand(out.shape)
        yield Form(f"gather{suffix}", partial(torch.lib.gather, x, dim, spread, out=out))


def _numpy(_: NumPy, task: Task) -> Iterator[Form]:
    # Where it checks the indices, NumPy copies `out`. So it is also timed without the check.
    x, indices = task.inputs
    yield Form("take", partial(x.take, indices, _axis(task.case)), lambda result: result)
    yield Form("unchecked", partial(x.take, indices, _axis(task.case), task.outputs[0], "clip"))


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    nodes = f"y0 = Gather<axis={_axis(task.case)}>(x0, x1)"
    for suffix, (x, out) in typed_views(task.inputs[0], task.outputs[0]):
        yield from runtime.forms(f"Gather{suffix}", nodes, [x, task.inputs[1]], [out])


def _draw(draw: Draw) -> dict[str, Any]:
    shape = draw.lengths(draw.choice([1, 2, 2, 2, 3, 4]), draw.elements)
    axis = draw.choice([0, draw.randrange(len(shape))])
    indices = draw.lengths(draw.randint(1, 2), shape[axis] * draw.between(0.02, 2))
    operands = {"indices": indices, "sorted": draw.random() < 0.3}
    return {"shape": shape, "dtype": draw.floats(), "args": {"axis": axis}, "operands": operands}


_TAKE = Operator(_prepare, {"torch": _torch, "numpy": _numpy, "onnxruntime": _onnxruntime})
FAMILY = Family("take", {"take": _TAKE}, draw=_draw)
