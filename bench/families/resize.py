"""Nearest and linear resizing."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array, in_order, widened
from bench.averaging import torch_kernel_forms
from bench.draw import Draw
from bench.expected import Exactly, Near
from bench.peers import OneDnn, OnnxRuntime, Torch
from bench.peers.onednn import DST, FORWARD_INFERENCE, SRC
from bench.pooling_peers import onednn_poolings, onnx_forms
from bench.task import Family, Form, Operator, Task
from bench.workloads import Case

_ONEDNN_NEAREST, _ONEDNN_LINEAR = 0x2FFF0, 0x2FFF1  # From dnnl_types.h.
_LINEAR_MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}


def _is_linear(case: Case) -> bool:
    return bool(case.args.get("mode") == "linear")


def _each(case: Case, name: str) -> list[Any]:
    """An option's entry for each spatial axis, or nothing."""
    return list(np.broadcast_to(case.args[name], len(case.shape) - 2).tolist()) if name in case.args else []


def _sizes(case: Case) -> list[int]:
    return _each(case, "size") or [
        math.floor(n * s) for n, s in zip(case.shape[2:], _each(case, "scale"), strict=True)
    ]


def _positions(case: Case, axis: int) -> Array:
    """Of the results along a spatial axis, rounded as docs/operators.md says."""
    length, sizes, scales = case.shape[2 + axis], _sizes(case), _each(case, "scale")
    size, is_linear = sizes[axis], _is_linear(case)
    is_small_image = not is_linear and len(sizes) == 2 and sum(sizes) <= 128
    ignores_scale = size in (length, 2 * length) if is_small_image else is_linear and size == length
    step = 1 / scales[axis] if scales and not ignores_scale else length / size
    offset = 0.5 if is_linear else 0.0
    if case.args.get("align_corners"):
        step, offset = (length - 1) / max(size - 1, 1) * (size > 1), 0.0
    is_double = case.dtype == "float64"
    step = step if is_double and not is_small_image else float(np.float32(step))
    exact = (np.arange(size, dtype=np.longdouble) + offset) * step - offset
    positions: Array = np.maximum(exact.astype(np.float64 if is_double and is_linear else np.float32), 0)
    return positions


def _prepare(case: Case) -> Task:
    x = case.random_input()
    y = widened(x) if _is_linear(case) else x
    for axis in range(2, x.ndim):
        positions, last = _positions(case, axis - 2), x.shape[axis] - 1
        cells = np.minimum(positions.astype(np.int64), last)
        first = y.take(cells, axis)
        if _is_linear(case):
            weights = (positions - cells).reshape(-1, *[1] * (x.ndim - 1 - axis))
            first += (y.take(np.minimum(cells + 1, last), axis) - first) * weights
        y = first
    y = in_order(y, channels_last=case.channels_last)
    if not _is_linear(case):
        return Task(case, [x], [Exactly(y)])
    # A peer that rounds its weights to 16 bits errs by ulps of the cells, not of the result.
    largest = float(np.abs(x).max())
    return Task(case, [x], [Near(y, x.dtype, largest, np.array(largest))])


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    case, rank = task.case, len(task.case.shape) - 2

    def interpolate(lead: int) -> Any:
        """For that many more axes of length 1."""
        name, key = ("size", "size") if "size" in case.args else ("scale", "scale_factor")
        options = {key: [1] * lead + _each(case, name)}
        linear = {"mode": _LINEAR_MODES[rank + lead], "align_corners": case.args.get("align_corners", False)}
        return partial(torch.lib.nn.functional.interpolate, **options, **(linear if _is_linear(case) else {}))

    if rank == 1:
        yield Form("interpolate in 1-D", partial(interpolate(0), torch.tensor(task.inputs[0])), torch.array)
    yield from torch_kernel_forms(torch, task, "interpolate", interpolate(int(rank == 1)))


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    case, x, y = task.case, task.inputs[0], task.outputs[0]
    attributes = 'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"'
    if _is_linear(case):
        positions = "align_corners" if case.args.get("align_corners") else "half_pixel"
        attributes = f'mode="linear", coordinate_transformation_mode="{positions}"'

    def nodes(source: str, result: str, order: list[int]) -> str:
        if scales := _each(case, "scale"):
            entries = ", ".join(f"{[1.0, 1.0, *scales][axis]:.12f}" for axis in order)
            return f's = Constant<value_floats=[{entries}]>() {result} = Resize<{attributes}>({source}, "", s)'
        sizes = [y.shape[axis] for axis in order]
        return f's = Constant<value_ints={sizes}>() {result} = Resize<{attributes}>({source}, "", "", s)'

    yield from onnx_forms(runtime, "Resize", nodes("{x}", "{y}", list(range(x.ndim))), task)
    # Its linear kernels take channels-last tensors in two dimensions only.
    if case.channels_last and (x.ndim == 4 or not _is_linear(case)):
        order = [0, *range(2, x.ndim), 1]
        yield from runtime.forms(
            "Resize as it lies", nodes("x0", "y0", order), [x.transpose(order)], [y.transpose(order)]
        )


def _onednn_agrees(case: Case) -> bool:
    """It knows only sizes, and puts every result at its centre."""
    for axis, (length, size) in enumerate(zip(case.shape[2:], _sizes(case), strict=True)):
        centres, positions = (np.arange(size) + 0.5) * length / size, _positions(case, axis)
        if _is_linear(case) and np.abs(np.maximum(centres - 0.5, 0) - positions).max() > 1e-2:
            return False
        if not _is_linear(case) and (centres.astype(int) != np.minimum(positions.astype(int), length - 1)).any():
            return False
    return True


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    algorithm = _ONEDNN_LINEAR if _is_linear(task.case) else _ONEDNN_NEAREST
    for detour in onednn_poolings(onednn, task) if _onednn_agrees(task.case) else ():
        (source, before), (result, after) = detour.source(task.inputs[0]), detour.result(task.outputs[0])
        arguments = (FORWARD_INFERENCE, algorithm, None, source, result, None)
        step = onednn.primitive("resampling_forward", arguments, {SRC: source, DST: result})
        yield from onednn.forms(f"primitive{detour.suffix}", *before, step, *after)


def _draw(draw: Draw) -> dict[str, Any]:
    scale = draw.choice([2, 2, 2, 4, 0.5, draw.between(0.2, 4), draw.between(0.2, 4)])
    draw.elements = min(draw.elements, 1e7) / max(scale, 1) ** 2
    fields = draw.images(5)
    lengths, is_linear = fields["shape"][2:], draw.random() < 0.6
    args = {"scale": scale} if scale in (2, 4, 0.5) else {"size": [max(round(n * scale), 1) for n in lengths]}
    return fields | {"args": args | ({"mode": "linear", "align_corners": draw.random() < 0.3} if is_linear else {})}


_RESIZE = Operator(_prepare, {"torch": _torch, "onnxruntime": _onnxruntime, "onednn": _onednn})
FAMILY = Family("resize", {"resize": _RESIZE}, draw=_draw)
