"""Batch norm, by given statistics or, in a case whose arguments say "training", by the batch's own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bench.activations import ONEDNN_ACTIVATIONS, activated, onnx_activation, torch_activated
from bench.arrays import Array, laid_out_like, random_array, widened
from bench.detours import onednn_forms, torch_forms
from bench.draw import Draw
from bench.expected import Near
from bench.grouping import weight_and_bias
from bench.peers import OneDnn, OnnxRuntime, Torch
from bench.peers.onednn import DST, FORWARD_INFERENCE, MEAN, SCALE, SHIFT, SRC, USE_SCALE_AND_SHIFT, VARIANCE
from bench.task import Family, Form, Operator, Step, Task
from bench.workloads import Case

_EPS = 1e-5
_ONEDNN_GLOBAL_STATISTICS = 0x1


def _is_training(task: Task) -> bool:
    return "mean" not in task.keywords


def _per_channel(values: Any, rank: int) -> Any:
    return values.reshape(-1, *[1] * (rank - 2))


def _prepare(case: Case) -> Task:
    args = dict(case.args)
    x, given = case.random_input(), dict(zip(("weight", "bias"), weight_and_bias(case), strict=True))
    wide, others = widened(x), (0, *range(2, x.ndim))
    if args.pop("training", False):
        mean, variance = wide.mean(others), wide.var(others)
    else:
        mean, root = (random_array(case.shape[1:2], x.dtype, seed=seed) for seed in (4, 5))
        variance = (widened(root) ** 2 + 0.1).astype(x.dtype)
        given = {"mean": mean, "variance": variance, **given}
    mean, variance, weight, bias = (
        _per_channel(array.astype(wide.dtype), x.ndim) for array in (mean, variance, given["weight"], given["bias"])
    )
    gain = weight / np.sqrt(variance + _EPS)
    uncancelled = ((np.abs(wide) + np.abs(mean)) * np.abs(gain) + np.abs(bias)).astype(np.float32)
    y = laid_out_like(x, activated((wide - mean) * gain + bias, args.get("activation")))
    expected = Near(y, x.dtype, float(uncancelled.max()), uncancelled)
    return Task(replace(case, args=args), [x, *given.values()], [expected], keywords=list(given))


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    lib, activation, training = torch.lib, task.case.args.get("activation"), _is_training(task)

    def ways(inputs: Sequence[Any], _: Any) -> dict[str, Callable[[], Any]]:
        x, (weight, bias), statistics = inputs[0], inputs[-2:], [None, None] if training else inputs[1:3]
        arguments = (x, weight, bias, *statistics, training, 0.0, _EPS)
        return {"batch_norm": lambda: torch_activated(lib, lib.native_batch_norm(*arguments)[0], activation)}

    return torch_forms(torch, task, ways)


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    (x, *lists), y = task.inputs, task.outputs[0]
    if task.case.channels_last:
        x, y = (np.moveaxis(array, 1, -1).reshape(-1, task.case.shape[1]) for array in (x, y))
    finish, constants = onnx_activation(task.case.args.get("activation"), "z", "b"), range(1, 5)
    if _is_training(task):
        nodes = f"z, m, v = BatchNormalization<epsilon={_EPS:.12f}, training_mode=1>(a0, a3, a4, a1, a2) {finish}"
        yield from runtime.arithmetic_forms("BatchNormalization", nodes, [x, *lists, *lists], y, constants)
        return
    nodes = f"z = BatchNormalization<epsilon={_EPS:.12f}>(a0, a3, a4, a1, a2) {finish}"
    yield from runtime.arithmetic_forms("BatchNormalization", nodes, [x, *lists], y, constants)
    mean, variance, weight, bias = map(widened, lists)
    gain = weight / np.sqrt(variance + _EPS)
    folded = [_per_channel(array.astype(x.dtype), x.ndim) for array in (gain, bias - mean * gain)]
    nodes = f"scaled = Mul(a0, a1) z = Add(scaled, a2) {finish}"
    yield from runtime.arithmetic_forms("folded", nodes, [x, *folded], y, (1, 2))


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    roles = (SCALE, SHIFT) if _is_training(task) else (MEAN, VARIANCE, SCALE, SHIFT)
    lists = dict(zip(roles, (array.astype(np.float32) for array in task.inputs[1:]), strict=True))
    flags = USE_SCALE_AND_SHIFT | (0 if _is_training(task) else _ONEDNN_GLOBAL_STATISTICS)
    activation = ONEDNN_ACTIVATIONS.get(task.case.args.get("activation", ""))

    def chains(inputs: Sequence[Array], y: Array) -> dict[str, list[Step | None]]:
        arguments, tensors = (FORWARD_INFERENCE, inputs[0], y, _EPS, flags), {SRC: inputs[0], DST: y, **lists}
        result = {"primitive": [onednn.primitive("batch_normalization_forward", (*arguments, activation), tensors)]}
        if activation:
            result["primitive, then activation"] = [
                onednn.primitive("batch_normalization_forward", (*arguments, None), tensors),
                onednn.eltwise(activation.algorithm, y, y, activation.alpha),
            ]
        return result

    return onednn_forms(onednn, task, chains)


def _draw(draw: Draw) -> dict[str, Any]:
    args = {"training": draw.random() < 0.4} | draw.choice([{}, {"activation": "relu"}])
    return draw.images(2) | {"args": args}


_BATCH_NORM = Operator(_prepare, {"torch": _torch, "onnxruntime": _onnxruntime, "onednn": _onednn})
FAMILY = Family("batch_norm", {"batch_norm": _BATCH_NORM}, draw=_draw)
