"""What avg_pool and adaptive_avg_pool share: right answers, and the peers' forms for windows of one size."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array, in_order, widened
from bench.expected import Near
from bench.peers import OneDnn, OnnxRuntime, Torch
from bench.peers.onednn import REDUCE_MEAN
from bench.pooling import Window
from bench.pooling_peers import TorchPooling, onednn_poolings, onnx_forms, torch_detours, torch_planes
from bench.task import Form, Task
from bench.workloads import Case

# From dnnl_types.h, by whether padding counts in the divisor.
_ONEDNN_AVERAGES = {True: 0x2FF, False: 0x3FF}

# For each window of an axis: its first cell, its end, and its divisor.
Bounds = tuple[Array, Array, Array]


def averaging_task(case: Case, axes: Sequence[Bounds]) -> Task:
    def average(cells: Array) -> Array:
        for axis, (first, end, divisor) in enumerate(axes, 2):
            # reduceat also sums the stretches between the windows, and needs a cell at the last one's end.
            lines = np.moveaxis(cells, axis, -1)
            lines = np.concatenate([lines, lines[..., :1]], -1)
            sums = np.add.reduceat(lines, np.stack([first, end], 1).ravel(), -1)[..., ::2]
            cells = np.moveaxis(sums / divisor, -1, axis)
        return in_order(cells, channels_last=case.channels_last)

    x = case.random_input()
    uncancelled = average(np.abs(x.astype(np.float64)))
    return Task(case, [x], [Near(average(widened(x)), x.dtype, float(uncancelled.max()), uncancelled)])


def torch_kernel_forms(
    torch: Torch, task: Task, name: str, kernel: Callable[[Any], Any], *, has_16_bits: bool = True
) -> Iterator[Form]:
    """`kernel` takes 1-D data as 2-D."""
    (x,), (out,) = torch_planes(torch, task.inputs), torch_planes(torch, task.outputs)

    def run(detour: TorchPooling) -> Any:
        return [kernel(detour.convert(x))]

    for detour in torch_detours(torch, task, kernel):
        if detour.dtype.itemsize < 4 and not has_16_bits:
            continue
        if detour.suffix:
            yield detour.form(torch, name, task, partial(run, detour))
        elif kernel(x).is_contiguous(memory_format=detour.memory_format):
            yield Form(name, partial(kernel, x), lambda y: torch.array(y).reshape(task.outputs[0].shape))
        else:
            yield Form(f"{name}, reordered", lambda: out.copy_(kernel(x)))


def torch_averages(torch: Torch, task: Task, window: Window, counts_padding: bool) -> Iterator[Form]:
    if window.is_global:
        x, out = torch.tensor(task.inputs[0]), torch.tensor(task.outputs[0])
        yield Form("mean", partial(torch.lib.mean, x, list(range(2, x.ndim)), keepdim=True, out=out))
    planes = window.with_axis(0, 1) if window.rank == 1 else window
    pool = getattr(torch.lib.nn.functional, f"avg_pool{planes.rank}d")
    geometry = (planes.kernel, planes.stride, planes.padding, planes.ceil_mode, counts_padding)
    yield from torch_kernel_forms(
        torch, task, "avg_pool", lambda x: pool(x, *geometry), has_16_bits=planes.rank < 3
    )


def onnx_averages(runtime: OnnxRuntime, task: Task, window: Window, counts_padding: bool) -> Iterator[Form]:
    def node(part: Window) -> str:
        return (
            f"AveragePool<kernel_shape={list(part.kernel)}, strides={list(part.stride)},"
            f" pads={[*part.padding, *part.trailing]}, count_include_pad={int(counts_padding)}>"
        )

    # Its quick kernels are those of the operator's versions before dilation came in.
    yield from onnx_forms(runtime, "AveragePool", f"{{y}} = {node(window)}({{x}})", task, opset=18)
    if window.is_worth_separating:
        values = ["{x}", *(f"part{axis}" for axis in range(1, window.rank)), "{y}"]
        nodes = [f"{values[i + 1]} = {node(part)}({values[i]})" for i, part in enumerate(window.separated())]
        yield from onnx_forms(runtime, "AveragePool by axis", " ".join(nodes), task, opset=18)
    if window.is_global:
        axes = f"axes = Constant<value_ints={list(range(2, window.rank + 2))}>()"
        yield from onnx_forms(runtime, "ReduceMean", axes + " {y} = ReduceMean({x}, axes)", task)
        yield from onnx_forms(runtime, "GlobalAveragePool", "{y} = GlobalAveragePool({x})", task)


def onednn_averages(onednn: OneDnn, task: Task, window: Window, counts_padding: bool) -> Iterator[Form]:
    x, out = task.inputs[0], task.outputs[0]
    for pooling in onednn_poolings(onednn, task):
        (source, before), (result, after) = pooling.source(x), pooling.result(out)
        forward = partial(pooling.forward, algorithm=_ONEDNN_AVERAGES[counts_padding])
        yield from onednn.forms(f"primitive{pooling.suffix}", *before, forward(window, source, result), *after)
        if window.is_worth_separating:
            parts = list(window.separated())
            tensors = [source, *(pooling.room(x, part.counts) for part in parts[:-1]), result]
            steps = map(forward, parts, tensors, tensors[1:])
            yield from onednn.forms(f"by axis{pooling.suffix}", *before, *steps, *after)
    if window.is_global:
        yield from onednn.forms("reduction", onednn.reduction(REDUCE_MEAN, x, out))
