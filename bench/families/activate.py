"""Activations on their own."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.activations import ONEDNN_ACTIVATIONS, activated, onnx_activation, torch_activation
from bench.arrays import Array, in_memory_order, widened
from bench.detours import numpy_forms, onednn_forms, torch_forms
from bench.draw import Draw
from bench.expected import Near
from bench.peers import NumPy, OneDnn, OnnxRuntime, Torch
from bench.task import Family, Form, Operator, Task
from bench.workloads import Case


def _prepare(case: Case) -> Task:
    x = case.random_input()
    y = activated(widened(x), case.args["activation"])
    return Task(case, [x], [Near(y, x.dtype, float(np.abs(y).max()))])


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    activation = task.case.args["activation"]

    def ways(inputs: Sequence[Any], out: Any) -> dict[str, Callable[[], Any]]:
        (x,), aten = inputs, torch.lib.ops.aten
        into_out = {
            "relu": partial(torch.lib.clamp_min, x, 0),
            "relu6": partial(torch.lib.clamp, x, 0, 6),
            "gelu_tanh": partial(aten.gelu.out, x, approximate="tanh"),
        }.get(activation) or partial(getattr(aten, activation).out, x)
        found: dict[str, Callable[[], Any]] = {
            "allocating": partial(torch_activation(torch.lib, activation), x),
            "out=": partial(into_out, out=out),
        }
        if activation == "silu":
            found["spelt out"] = lambda: torch.lib.sigmoid(x, out=out).mul_(x)
        return found

    return torch_forms(torch, task, ways)


def _numpy(_: NumPy, task: Task) -> Iterator[Form]:
    activation = task.case.args["activation"]
    if activation not in ("relu", "tanh", "silu"):
        return iter(())

    def formula(x: Array, out: Array) -> Array:
        if activation == "relu":
            return np.maximum(x, 0, out=out)
        if activation == "tanh":
            return np.tanh(x, out=out)
        np.exp(np.negative(x, out=out), out=out)
        return np.divide(x, np.add(out, 1, out=out), out=out)

    return numpy_forms(task, lambda inputs, out: {"spelt out": partial(formula, inputs[0], out)})


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    activation = task.case.args["activation"]
    x, y = in_memory_order([task.inputs[0], task.outputs[0]])
    return runtime.arithmetic_forms(activation, onnx_activation(activation, "a0", "b"), [x], y)


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    how = ONEDNN_ACTIVATIONS[task.case.args["activation"]]
    return onednn_forms(
        onednn,
        task,
        lambda inputs, out: {"eltwise": [onednn.eltwise(how.algorithm, inputs[0], out, how.alpha, how.beta)]},
    )


def _draw(draw: Draw) -> dict[str, Any]:
    return {**draw.images(1), "args": {"activation": draw.choice(list(ONEDNN_ACTIVATIONS))}}


_ACTIVATE = Operator(_prepare, {"torch": _torch, "numpy": _numpy, "onnxruntime": _onnxruntime, "onednn": _onednn})
FAMILY = Family("activate", {"activate": _ACTIVATE}, draw=_draw)
