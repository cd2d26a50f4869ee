"""Forms that convert their operands first, to reach a peer's better kernel. The conversions are timed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array, aligned_like, is_narrow_float
from bench.peers import OneDnn, Torch
from bench.task import Form, Step, Task

# Given inputs and room for the output, names the ways to do a task. Each returns its result, in that room or not.
Ways = Callable[[Sequence[Any], Any], Mapping[str, Callable[[], Any]]]
# The same for oneDNN, where a way is a list of primitives that ends in that room.
Chains = Callable[[Sequence[Array], Array], Mapping[str, Sequence[Step | None]]]


def _array_forms(
    task: Task,
    ways: Ways,
    wrap: Callable[[Array], Any],
    copy: Callable[[Any, Any], object],
    read: Callable[[Any], Array],
) -> Iterator[Form]:
    inputs, out = [wrap(array) for array in task.inputs], wrap(task.outputs[0])
    for name, way in ways(inputs, out).items():
        yield Form(name, way, read)
    if not is_narrow_float(task.inputs[0].dtype):
        return
    *wide, wide_out = (wrap(aligned_like(array, np.float32)) for array in (*task.inputs, task.outputs[0]))

    def widen() -> None:
        for destination, source in zip(wide, inputs, strict=True):
            copy(destination, source)

    def detour(way: Callable[[], Any]) -> None:
        widen()
        copy(out, way())

    widen()  # A way may prepare its weights once.
    for name, way in ways(wide, wide_out).items():
        yield Form(f"{name} via float32", partial(detour, way))


def torch_forms(torch: Torch, task: Task, ways: Ways) -> Iterator[Form]:
    """Each way as it is, and for 16-bit floats through float32."""
    return _array_forms(task, ways, torch.tensor, torch.lib.Tensor.copy_, torch.array)


def numpy_forms(task: Task, ways: Ways) -> Iterator[Form]:
    """Each way as it is, or for 16-bit floats through float32, since NumPy has no vector code for them."""

    def in_wide_types(inputs: Sequence[Array], out: Array) -> Mapping[str, Callable[[], Any]]:
        return {} if is_narrow_float(inputs[0].dtype) else ways(inputs, out)

    return _array_forms(task, in_wide_types, np.asarray, partial(np.copyto, casting="unsafe"), np.asarray)


def onednn_forms(onednn: OneDnn, task: Task, chains: Chains) -> Iterator[Form]:
    """Each chain as it is, and for 16-bit floats through float32."""
    for name, steps in chains(task.inputs, task.outputs[0]).items():
        yield from onednn.forms(name, *steps)
    if is_narrow_float(task.inputs[0].dtype):
        *wide, wide_out = (aligned_like(array, np.float32) for array in (*task.inputs, task.outputs[0]))
        widen = list(map(onednn.reorder, task.inputs, wide))
        narrow = onednn.reorder(np.atleast_1d(wide_out), np.atleast_1d(task.outputs[0]))
        for name, steps in chains(wide, wide_out).items():
            yield from onednn.forms(f"{name} via float32", *widen, *steps, narrow)
