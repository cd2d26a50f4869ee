"""The peers' pooling kernels, and the detours to them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from bench.arrays import Array, aligned, aligned_like, is_narrow_float
from bench.peers import OneDnn, OnnxRuntime, Torch
from bench.peers.onednn import (
    DIFF_DST,
    DIFF_SRC,
    DST,
    FORWARD_INFERENCE,
    FORWARD_TRAINING,
    POOLING_MAX,
    SRC,
    Tensor,
)
from bench.pooling import Window
from bench.task import Form, Step, Task


def _detour_name(layout: str, widened: bool) -> str:
    ways = [way for way in (layout, "float32" if widened else "") if way]
    return f" via {' '.join(ways)}" if ways else ""


@dataclass(frozen=True)
class TorchPooling:
    """PyTorch's kernels in one type and memory order, which may be the task's own or a detour."""

    suffix: str  # Empty if there is no detour.
    dtype: Any
    memory_format: Any
    forward: Any  # From the input to the maxima and their indices.
    backward: Any  # From the maxima's gradient, anything like the input, and the indices.

    def convert(self, tensor: Any) -> Any:
        dtype = tensor.dtype if tensor.element_size() == 8 else self.dtype  # Indices keep their type.
        return tensor.to(dtype).contiguous(memory_format=self.memory_format)

    def form(self, torch: Torch, name: str, task: Task, run: Any) -> Form:
        """`run` gives a tensor for each of the task's outputs, and perhaps more. A detour copies them back."""
        outputs = torch_planes(torch, task.outputs)

        def read(results: Sequence[Any]) -> tuple[Array, ...]:
            return tuple(
                torch.array(result).reshape(out.shape) for result, out in zip(results, task.outputs, strict=False)
            )

        def copy_back() -> None:
            for out, result in zip(outputs, run(), strict=False):
                out.copy_(result)

        return Form(name + self.suffix, copy_back) if self.suffix else Form(name, run, read)


def torch_planes(torch: Torch, arrays: Sequence[Array]) -> list[Any]:
    """As tensors. PyTorch pools 1-D data as 2-D."""
    return [torch.tensor(array).unsqueeze(2) if array.ndim == 3 else torch.tensor(array) for array in arrays]


def torch_poolings(torch: Torch, task: Task) -> Iterator[TorchPooling]:
    lib, window = torch.lib, Window.of(task.case)
    if window.rank == 1:
        window = window.with_axis(0, 1)
    geometry = (window.kernel, window.stride, window.padding, window.dilation, window.ceil_mode)
    forward_kernel = getattr(lib.ops.aten, f"max_pool{window.rank}d_with_indices").default
    backward_kernel = getattr(lib.ops.aten, f"max_pool{window.rank}d_with_indices_backward").default

    def forward(x: Any) -> Any:
        return forward_kernel(x, *geometry)

    def backward(grad: Any, x: Any, indices: Any) -> Any:
        return backward_kernel(grad, x, *geometry, indices)

    return torch_detours(torch, task, forward, backward)


def torch_detours(torch: Torch, task: Task, forward: Any, backward: Any = None) -> Iterator[TorchPooling]:
    """The kernels in the task's own type and memory order, and in those that may be quicker."""
    lib, dtype, lengths = torch.lib, task.outputs[0].dtype, task.case.shape[2:]
    channels_last = lib.channels_last if len(lengths) < 3 else lib.channels_last_3d
    # Only the kernels for channels-last are vectorised.
    layouts = {"": lib.contiguous_format, "channels-last": channels_last}
    for layout, memory_format in ({"": channels_last} if task.case.channels_last else layouts).items():
        for widened in (False, True) if dtype.itemsize < 4 else (False,):
            counts_in_own_type = memory_format == channels_last and dtype.kind in "iu" and not widened
            if counts_in_own_type and math.prod(lengths) > np.iinfo(f"i{dtype.itemsize}").max:
                continue  # It refuses a plane whose indices overflow an integer as wide as the elements.
            working = lib.float32 if widened else getattr(lib, dtype.name)
            yield TorchPooling(_detour_name(layout, widened), working, memory_format, forward, backward)


def torch_scatter(out: Any, indices: Any, grad: Any) -> None:
    """The gradient spelt out."""
    out.zero_().flatten(2).scatter_add_(2, indices.flatten(2), grad.flatten(2))


class OneDnnPooling:
    """oneDNN's primitives in one type and layout, which may be the task's own or a detour through reorders."""

    def __init__(self, onednn: OneDnn, layout: str, widened: bool) -> None:
        self._onednn, self._layout, self._widened = onednn, layout, widened
        self.suffix = _detour_name(layout, widened)

    def room(self, model: Array, lengths: Sequence[int]) -> Tensor:
        """For a tensor with the model's batch and channels."""
        shape, dtype = (*model.shape[:2], *lengths), np.float32 if self._widened else model.dtype
        if self._layout == "blocked":
            return self._onednn.blocked(shape, dtype)
        if self._layout == "channels-last" or not model.flags.c_contiguous:
            return np.moveaxis(aligned([shape[0], *lengths, shape[1]], dtype), -1, 1)
        return aligned(shape, dtype)

    def _route(self, array: Array) -> list[Tensor]:
        """From the array to what a primitive takes in its place."""
        route: list[Tensor] = [array]
        if self._widened and not self._onednn.has_avx512:
            route.append(aligned_like(array, np.float32))
            if not self._layout:
                return route
        return [*route, self.room(array, array.shape[2:])] if self.suffix else route

    def _move(self, source: Tensor, destination: Tensor) -> Step | None:
        if source.dtype != destination.dtype and not self._onednn.has_avx512:
            # oneDNN would convert with its reference loop, which is a hundred times slower than NumPy.
            return partial(np.copyto, cast(Array, destination), cast(Array, source), "unsafe")
        return self._onednn.reorder(source, destination)

    def source(self, array: Array) -> tuple[Tensor, list[Step | None]]:
        """What a primitive reads in the array's place, and the steps before it."""
        route = self._route(array)
        return route[-1], list(map(self._move, route, route[1:]))

    def result(self, array: Array) -> tuple[Tensor, list[Step | None]]:
        """What a primitive writes in the array's place, and the steps after it."""
        route = self._route(array)[::-1]
        return route[0], list(map(self._move, route, route[1:]))

    def forward(
        self, window: Window, x: Tensor, y: Tensor, *, training: bool = False, algorithm: int = POOLING_MAX
    ) -> Step | None:
        """For training it also notes the winners in a workspace, in terms of its own."""
        kind = FORWARD_TRAINING if training else FORWARD_INFERENCE
        arguments = (kind, algorithm, x, y, *self._geometry(window), None)
        return self._onednn.primitive("pooling_forward", arguments, {SRC: x, DST: y})

    def gradient(self, task: Task, x: Array, grad: Array) -> tuple[list[Step | None], list[Step | None]]:
        """The steps that find the winners, and those that then scatter into the task's output."""
        window = Window.of(task.case)
        (source, before), (terms, between), (sums, after) = (
            self.source(x),
            self.source(grad),
            self.result(task.outputs[0]),
        )
        forward = self.forward(window, source, self.room(x, window.counts), training=True)
        arguments = (POOLING_MAX, sums, terms, *self._geometry(window), forward, None)
        roles = {DIFF_DST: terms, DIFF_SRC: sums}
        backward = self._onednn.primitive("pooling_backward", arguments, roles) if forward else None
        return [*before, forward], [*between, backward, *after]

    @staticmethod
    def _geometry(window: Window) -> tuple[tuple[int, ...], ...]:
        gaps = tuple(dilation - 1 for dilation in window.dilation)
        return window.stride, window.kernel, gaps, window.padding, window.trailing


def onednn_poolings(onednn: OneDnn, task: Task) -> Iterator[OneDnnPooling]:
    dtype = task.outputs[0].dtype
    # Integers have generated code for channels-last alone.
    layouts = [
        "",
        *([] if task.case.channels_last else ["channels-last"]),
        *([] if dtype.kind in "iu" else ["blocked"]),
    ]
    for layout in layouts:
        for widened in (False, True) if is_narrow_float(dtype) else (False,):
            yield OneDnnPooling(onednn, layout, widened)


def onnx_max_pool(window: Window) -> str:
    """The node with its attributes, to be followed by its input."""
    return (
        f"MaxPool<kernel_shape={list(window.kernel)}, strides={list(window.stride)},"
        f" pads={[*window.padding, *window.trailing]}, dilations={list(window.dilation)}>"
    )


def onnx_forms(runtime: OnnxRuntime, name: str, nodes: str, task: Task, opset: int = 19) -> Iterator[Form]:
    """`nodes` lead from {x} to {y} and perhaps {indices}, all planar. The optimiser may fold transpositions."""
    arrays, dtype, axes = [task.inputs[0], *task.outputs], task.inputs[0].dtype, range(task.inputs[0].ndim)
    before, after, after_indices = [], [], []
    if task.case.channels_last:
        arrays = [np.moveaxis(array, 1, -1) for array in arrays]
        before = [f"Transpose<perm={[0, axes[-1], *axes[1:-1]]}>"]
        after = [f"Transpose<perm={[0, *axes[2:], 1]}>"]
        after_indices = after if len(task.outputs) > 1 else []
    routes = {name: (before, after)}
    if dtype.itemsize < 4:
        widen, narrow = (f"Cast<to={runtime.type_code(to)}>" for to in (np.dtype(np.float32), dtype))
        routes[f"{name} via float32"] = ([widen, *before], [*after, narrow])
    for title, (first, last) in routes.items():
        # A chain's values are x0, x1, ... on the way in, and ..., y0_, y0 on the way out.
        graph = [f"x{step + 1} = {node}(x{step})" for step, node in enumerate(first)]
        graph.append(
            nodes.format(x=f"x{len(first)}", y="y0" + "_" * len(last), indices="y1" + "_" * len(after_indices))
        )
        for output, chain in (("y0", last), ("y1", after_indices)):
            for step, node in enumerate(chain):
                value = output + "_" * (len(chain) - 1 - step)
                graph.append(f"{value} = {node}({value}_)")
        yield from runtime.forms(title, " ".join(graph), arrays[:1], arrays[1:], opset=opset)
        if len(task.outputs) == 1:
            yield from runtime.forms(
                f"{title}, not reordered", " ".join(graph), arrays[:1], arrays[1:], own_layouts=False, opset=opset
            )
