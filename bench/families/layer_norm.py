"""Layer and RMS norm over the last axis. A channels-last case is (N, rows, width), with the rows adjacent."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array, aligned, laid_out_like, random_array, widened
from bench.detours import onednn_forms, torch_forms
from bench.draw import Draw
from bench.expected import Near
from bench.peers import OneDnn, OnnxRuntime, Torch
from bench.peers.onednn import DST, FORWARD_INFERENCE, SCALE, SHIFT, SRC, USE_SCALE_AND_SHIFT
from bench.task import Family, Form, Operator, Step, Task
from bench.workloads import Case

_EPS = 1e-5
_ONEDNN_SCALED_RMS = 0x22  # dnnl_use_scale and dnnl_rms_norm. Versions without the second decline it.


def _is_rms(case: Case) -> bool:
    return case.op == "rms_norm"


def _prepare(case: Case) -> Task:
    x = case.random_input()
    names = ("weight",) if _is_rms(case) else ("weight", "bias")
    parameters = [random_array(case.shape[-1:], x.dtype, seed=2 + index) for index in range(len(names))]
    y = widened(x)
    if not _is_rms(case):
        y -= y.mean(-1, keepdims=True)
    y *= widened(parameters[0]) / np.sqrt(np.square(y).mean(-1, keepdims=True) + _EPS)
    bias = 0.0 if _is_rms(case) else widened(parameters[1])
    uncancelled = (np.abs(y) + np.abs(bias)).astype(np.float32)
    expected = Near(laid_out_like(x, y + bias), x.dtype, float(uncancelled.max()), uncancelled)
    options = {"normalized_shape": case.shape[-1], "eps": _EPS}
    return Task(case, [x, *parameters], [expected], keywords=names, options=options)


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    lib, case = torch.lib, task.case

    def ways(inputs: Sequence[Any], out: Any) -> dict[str, Callable[[], Any]]:
        x, *parameters = inputs
        kernel = partial(getattr(lib, case.op), x, case.shape[-1:], *parameters, eps=_EPS)

        def spelt_out() -> Any:
            centred = x if _is_rms(case) else lib.sub(x, x.mean(-1, True), out=out)
            if case.channels_last:
                squares = centred.square().mean(-1, True)
            else:
                squares = lib.linalg.vector_norm(centred, 2, -1, True).square_().div_(case.shape[-1])
            lib.mul(centred, squares.add_(_EPS).rsqrt_(), out=out).mul_(parameters[0])
            return out if _is_rms(case) else out.add_(parameters[1])

        # The kernel's result is row-major.
        return {case.op: (lambda: out.copy_(kernel())) if case.channels_last else kernel, "spelt out": spelt_out}

    return torch_forms(torch, task, ways)


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    (x, *parameters), y = task.inputs, task.outputs[0]
    node = "SimplifiedLayerNormalization" if _is_rms(task.case) else "LayerNormalization"
    call = f"{node}<axis=-1, epsilon={_EPS:.12f}>(x, {'a1' if _is_rms(task.case) else 'a1, a2'})"
    nodes = f"x = Identity(a0) b = {call}"
    if task.case.channels_last:
        x, y = x.swapaxes(1, 2), y.swapaxes(1, 2)
        nodes = f"x = Transpose<perm=[0, 2, 1]>(a0) y = {call} b = Transpose<perm=[0, 2, 1]>(y)"
    return runtime.arithmetic_forms(node, nodes, [x, *parameters], y, range(1, len(task.inputs)))


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    weights = dict(zip((SCALE, SHIFT), (array.astype(np.float32) for array in task.inputs[1:]), strict=False))
    flags = _ONEDNN_SCALED_RMS if _is_rms(task.case) else USE_SCALE_AND_SHIFT

    def normalise(x: Array, y: Array) -> Step | None:
        arguments = (FORWARD_INFERENCE, x, y, None, _EPS, flags, None)
        return onednn.primitive("layer_normalization_forward", arguments, {SRC: x, DST: y, **weights})

    def chains(inputs: Sequence[Array], y: Array) -> dict[str, list[Step | None]]:
        x = inputs[0]
        result = {"primitive": [normalise(x, y)]}
        if task.case.channels_last:
            rows = aligned(x.shape, x.dtype)
            result["reordered to rows"] = [onednn.reorder(x, rows), normalise(rows, rows), onednn.reorder(rows, y)]
        return result

    return onednn_forms(onednn, task, chains)


def _draw(draw: Draw) -> dict[str, Any]:
    width = draw.length(draw.between(8, min(8192, draw.elements)))
    return {
        "op": draw.choice(["layer_norm", "layer_norm", "rms_norm"]),
        "shape": [*sorted(draw.lengths(2, draw.elements / width)), width],
        "dtype": draw.floats(),
        "channels_last": draw.random() < 0.2,
    }


_NORM = Operator(_prepare, {"torch": _torch, "onnxruntime": _onnxruntime, "onednn": _onednn})
FAMILY = Family("layer_norm", {"layer_norm": _NORM, "rms_norm": _NORM}, draw=_draw)
