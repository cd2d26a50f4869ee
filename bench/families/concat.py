"""Joining arrays along an axis. A case has the first input's shape, and in `operands` the `lengths` of all."""

import dataclasses
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array, in_order
from bench.copying import typed_views
from bench.draw import Draw
from bench.expected import Exactly
from bench.peers import NumPy, OneDnn, OnnxRuntime, Torch
from bench.task import Family, Form, Operator, Task
from bench.workloads import Case


def _axis(case: Case) -> int:
    return int(case.args.get("axis", 0)) % len(case.shape)


def _prepare(case: Case) -> Task:
    axis = _axis(case)
    xs = [
        dataclasses.replace(case, shape=[*case.shape[:axis], length, *case.shape[axis + 1 :]]).random_input(seed)
        for seed, length in enumerate(case.operands["lengths"])
    ]
    joined = np.concatenate(xs, axis)
    return Task(case, xs, [Exactly(in_order(joined, channels_last=case.channels_last))], variadic=True)


def _as_matrices(task: Task) -> list[Array]:
    """The inputs and then the output, each as rows that are to be joined: a simpler problem for a peer."""
    order = list(range(len(task.case.shape)))
    if task.case.channels_last:
        order.append(order.pop(1))
    rows = math.prod(task.case.shape[axis] for axis in order[: order.index(_axis(task.case))])
    return [array.transpose(order).reshape(rows, -1) for array in (*task.inputs, task.outputs[0])]


def _problems(task: Task) -> Iterator[tuple[str, list[Array], Array, int]]:
    yield "", list(task.inputs), task.outputs[0], _axis(task.case)
    for suffix, (*xs, out) in typed_views(*_as_matrices(task)):
        yield f" of matrices{suffix}", xs, out, 1


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    yield Form("cat", partial(torch.lib.cat, [torch.tensor(x) for x in task.inputs], _axis(task.case)), torch.array)
    for suffix, xs, out, axis in _problems(task):
        yield Form(
            f"out={suffix}", partial(torch.lib.cat, list(map(torch.tensor, xs)), axis, out=torch.tensor(out))
        )


def _numpy(_: NumPy, task: Task) -> Iterator[Form]:
    for suffix, xs, out, axis in _problems(task):
        yield Form(f"concatenate{suffix}", partial(np.concatenate, xs, axis, out=out))


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    names = ", ".join(f"x{index}" for index in range(len(task.inputs)))
    for suffix, xs, out, axis in _problems(task):
        yield from runtime.forms(f"Concat{suffix}", f"y0 = Concat<axis={axis}>({names})", xs, [out])


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    first_source, destination = 1024, 17  # DNNL_ARG_MULTIPLE_SRC and DNNL_ARG_DST.
    for suffix, xs, out, axis in _problems(task):
        roles = {destination: out} | {first_source + index: x for index, x in enumerate(xs)}
        yield from onednn.forms(
            f"concat{suffix}", onednn.primitive("concat", (out, len(xs), axis, xs, None), roles)
        )


def _draw(draw: Draw) -> dict[str, Any]:
    count = draw.choice([2, 2, 2, 3, 4, 8, 40])
    draw.elements /= count
    fields: dict[str, Any] = (
        draw.images(2)
        if draw.random() < 0.5
        else {"shape": draw.lengths(draw.randint(1, 4), draw.elements), "dtype": draw.floats()}
    )
    axis = draw.randrange(len(fields["shape"]))
    if draw.random() < 0.15:  # A stack along a new last axis.
        fields, axis = {"shape": [*fields["shape"], 1], "dtype": fields["dtype"]}, len(fields["shape"])
    first, equal = fields["shape"][axis], draw.random() < 0.5
    lengths = [first, *(first if equal else draw.length(first * draw.between(0.2, 2)) for _ in range(count - 1))]
    return {**fields, "args": {"axis": axis}, "operands": {"lengths": lengths}}


_CONCAT = Operator(_prepare, {"torch": _torch, "numpy": _numpy, "onnxruntime": _onnxruntime, "onednn": _onednn})
FAMILY = Family("concat", {"concat": _CONCAT}, draw=_draw)
