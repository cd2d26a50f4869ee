"""Average pooling with windows of one size."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench.averaging import averaging_task, onednn_averages, onnx_averages, torch_averages
from bench.draw import Draw
from bench.pooling import Window
from bench.task import Family, Form, Operator, Task
from bench.workloads import Case


def _counts_padding(case: Case) -> bool:
    return bool(case.args.get("count_include_pad", True))


def _prepare(case: Case) -> Task:
    window, axes = Window.of(case), []
    for length, count, kernel, stride, padding in zip(
        window.lengths, window.counts, window.kernel, window.stride, window.padding, strict=True
    ):
        start = np.arange(count) * stride - padding
        first, end = np.maximum(start, 0), np.minimum(start + kernel, length)
        padded = np.minimum(start + kernel, length + padding) - start
        axes.append((first, end, padded if _counts_padding(case) else end - first))
    return averaging_task(case, axes)


def _with_window(forms: Callable[..., Iterator[Form]]) -> Callable[[Any, Task], Iterator[Form]]:
    return lambda peer, task: forms(peer, task, Window.of(task.case), _counts_padding(task.case))


def _draw(draw: Draw) -> dict[str, Any]:
    kernel = draw.choice([2, 2, 2, 3, 3, 3, 4, 5, 7])
    window = {
        "kernel": kernel,
        "stride": draw.choice([1, 2, kernel]),
        "padding": draw.choice([0, (kernel - 1) // 2]),
    }
    draw.elements = min(draw.elements, 1e7)
    return draw.images(7) | {"args": window | {"count_include_pad": draw.random() < 0.5}}


_AVG_POOL = Operator(
    _prepare,
    {
        "torch": _with_window(torch_averages),
        "onnxruntime": _with_window(onnx_averages),
        "onednn": _with_window(onednn_averages),
    },
)
FAMILY = Family("avg_pool", {"avg_pool": _AVG_POOL}, draw=_draw)
