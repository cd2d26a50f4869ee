"""Adaptive and global average pooling. oneDNN and ONNX Runtime enter where all windows have one size and step."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.averaging import (
    Bounds,
    averaging_task,
    onednn_averages,
    onnx_averages,
    torch_averages,
    torch_kernel_forms,
)
from bench.draw import Draw
from bench.peers import OneDnn, OnnxRuntime, Torch
from bench.pooling import Window
from bench.task import Family, Form, Operator, Task
from bench.workloads import Case


def _bounds(case: Case) -> list[Bounds]:
    lengths, axes = case.shape[2:], []
    for length, size in zip(lengths, np.broadcast_to(case.args["size"], len(lengths)), strict=True):
        first, end = np.arange(size) * length // size, -(-np.arange(1, size + 1) * length // size)
        axes.append((first, end, end - first))
    return axes


def _even_windows(case: Case) -> Iterator[Window]:
    """The same windows as a kernel and a stride, if there are such."""
    kernels, strides = [], []
    for first, _, counts in _bounds(case):
        steps = set(np.diff(first).tolist()) or {1}
        if len(set(counts.tolist())) > 1 or len(steps) > 1 or steps == {0}:
            return
        kernels.append(int(counts[0]))
        strides.append(steps.pop())
    rank = len(kernels)
    yield Window(tuple(case.shape[2:]), tuple(kernels), tuple(strides), (0,) * rank, (1,) * rank, ceil_mode=False)


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    size = task.outputs[0].shape[2:]
    size = (1, *size) if len(size) == 1 else size
    pool = getattr(torch.lib.nn.functional, f"adaptive_avg_pool{len(size)}d")
    yield from torch_kernel_forms(torch, task, "adaptive_avg_pool", lambda x: pool(x, size))
    for window in _even_windows(task.case):
        yield from torch_averages(torch, task, window, counts_padding=True)


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    for window in _even_windows(task.case):
        yield from onnx_averages(runtime, task, window, counts_padding=True)


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    for window in _even_windows(task.case):
        yield from onednn_averages(onednn, task, window, counts_padding=True)


def _draw(draw: Draw) -> dict[str, Any]:
    draw.elements = min(draw.elements, 1e7)
    fields = draw.images(4)
    side = draw.choice([1, 1, 1, 2, 3, 6, 7, 16])
    return fields | {"args": {"size": [min(side, length) for length in fields["shape"][2:]]}}


_ADAPTIVE = Operator(
    lambda case: averaging_task(case, _bounds(case)),
    {"torch": _torch, "onnxruntime": _onnxruntime, "onednn": _onednn},
)
FAMILY = Family("adaptive_avg_pool", {"adaptive_avg_pool": _ADAPTIVE}, draw=_draw)
