"""Softmax, log-softmax and their gradients."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array, aligned_like, dtype_named, is_narrow_float
from bench.expected import Near
from bench.peers import NumPy, OneDnn, OnnxRuntime, Torch
from bench.peers.onednn import DIFF_DST, DIFF_SRC, DST, FORWARD_INFERENCE, LOG_SOFTMAX, SOFTMAX, SRC, Step
from bench.task import Family, Form, Goal, Operator, Task
from bench.workloads import Case


def _axis(case: Case) -> int:
    return int(case.args.get("axis", -1)) % len(case.shape)


def _formula(lib: Any, op: str, axis: int, inputs: Sequence[Any], out: Any) -> Any:
    """The operator spelt out with few temporaries, in words that NumPy and PyTorch share."""
    along = {"axis": axis, "keepdims": True}
    if op == "softmax_grad":
        y, grad = inputs
        lib.subtract(grad, lib.multiply(y, grad, out=out).sum(**along), out=out)
        return lib.multiply(out, y, out=out)
    if op == "log_softmax_grad":
        y, grad = inputs
        lib.multiply(lib.exp(y, out=out), grad.sum(**along), out=out)
        return lib.subtract(grad, out, out=out)
    lib.subtract(inputs[0], lib.amax(inputs[0], **along), out=out)
    if op == "log_softmax":
        return lib.subtract(out, lib.log(lib.exp(out).sum(**along)), out=out)
    return lib.multiply(out, 1 / lib.exp(out, out=out).sum(**along), out=out)


def _precisely(op: str, axis: int, inputs: Sequence[Array]) -> Array:
    wide = [array.astype(np.longdouble if array.itemsize == 8 else np.float64) for array in inputs]
    result: Array = _formula(np, op, axis, wide, np.empty_like(wide[0]))
    return result


def _prepare_forward(case: Case) -> Task:
    x = case.random_input()
    y = _precisely(case.op, _axis(case), [x])
    return Task(case, [x], [Near(y, dtype_named(case.args.get("dtype") or case.dtype), float(np.abs(y).max()))])


def _prepare_gradient(case: Case) -> Task:
    axis, y, grad = _axis(case), case.random_input(), case.random_input(seed=1)
    y[...] = _precisely(case.op.removesuffix("_grad"), axis, [y])
    wide_y, size = y.astype(np.float64), np.abs(grad.astype(np.float64))
    if case.op == "softmax_grad":
        uncancelled = wide_y * (size + (wide_y * size).sum(axis, keepdims=True))
    else:
        uncancelled = size + np.exp(wide_y) * size.sum(axis, keepdims=True)
    return Task(case, [y, grad], [Near(_precisely(case.op, axis, [y, grad]), y.dtype, float(uncancelled.max()))])


def _in_float32(task: Task) -> tuple[list[Array], Array]:
    """Room for the inputs and the output of a detour."""
    return [aligned_like(array, np.float32) for array in task.inputs], aligned_like(task.outputs[0], np.float32)


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    op, axis = task.case.op, _axis(task.case)
    inputs, out = [torch.tensor(array) for array in task.inputs], torch.tensor(task.outputs[0])

    def kernel(operands: Sequence[Any], result: Any) -> Step:
        if op.endswith("_grad"):
            backward = getattr(torch.lib, f"_{op.removesuffix('_grad')}_backward_data")
            keyword = "grad_input" if op == "softmax_grad" else "out"
            return partial(backward, operands[1], operands[0], axis, result.dtype, **{keyword: result})
        return partial(getattr(torch.lib, op), operands[0], axis, result.dtype, out=result)

    def spelt_out(operands: Sequence[Any], result: Any) -> Step:
        return partial(_formula, torch.lib, op, axis, operands, result)

    if not op.endswith("_grad") and task.inputs[0].flags.c_contiguous:
        yield Form("allocating", partial(getattr(torch.lib, op), inputs[0], axis, out.dtype), torch.array)
    yield Form("out=", kernel(inputs, out))
    if not is_narrow_float(task.inputs[0].dtype):
        yield Form("spelt out", spelt_out(inputs, out))
        return
    wide_arrays, wide_result = _in_float32(task)
    wide, wide_out = [torch.tensor(array) for array in wide_arrays], torch.tensor(wide_result)

    def detour(step: Step) -> None:
        for destination, source in zip(wide, inputs, strict=True):
            destination.copy_(source)
        step()
        out.copy_(wide_out)

    yield Form("via float32", partial(detour, kernel(wide, wide_out)))
    yield Form("spelt out via float32", partial(detour, spelt_out(wide, wide_out)))


def _numpy(_: NumPy, task: Task) -> Iterator[Form]:
    formula = partial(_formula, np, task.case.op, _axis(task.case))
    if not is_narrow_float(task.inputs[0].dtype):
        yield Form("spelt out", partial(formula, task.inputs, task.outputs[0]))
        return
    wide, wide_out = _in_float32(task)

    def detour() -> None:
        for destination, source in zip(wide, task.inputs, strict=True):
            destination[...] = source
        task.outputs[0][...] = formula(wide, wide_out)

    yield Form("spelt out via float32", detour)


# From a0 (and a1, the incoming gradient) to b.
_ONNX_NODES = {"softmax": "Softmax", "log_softmax": "LogSoftmax"}
_ONNX_SHIFT = "top = ReduceMax(a0, axes) d = Sub(a0, top) e = Exp(d) s = ReduceSum(e, axes)"
_ONNX_FORMULAS = {
    "softmax": f"{_ONNX_SHIFT} b = Div(e, s)",
    "log_softmax": f"{_ONNX_SHIFT} l = Log(s) b = Sub(d, l)",
    "softmax_grad": "p = Mul(a0, a1) s = ReduceSum(p, axes) d = Sub(a1, s) b = Mul(a0, d)",
    "log_softmax_grad": "s = ReduceSum(a1, axes) e = Exp(a0) p = Mul(e, s) b = Sub(a1, p)",
}


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    op, axis, dtype = task.case.op, _axis(task.case), task.inputs[0].dtype
    graphs = {"spelt out": f"axes = Constant<value_ints=[{axis}]>() {_ONNX_FORMULAS[op]}"}
    if op in _ONNX_NODES:
        graphs[_ONNX_NODES[op]] = f"b = {_ONNX_NODES[op]}<axis={axis}>(a0)"
    for name, nodes in graphs.items():
        if dtype == task.outputs[0].dtype:
            direct = nodes.replace("a0", "x0").replace("a1", "x1").replace("b = ", "y0 = ")
            yield from runtime.forms(name, direct, task.inputs, task.outputs)
        if is_narrow_float(dtype):
            wide = runtime.type_code(np.dtype(np.float32))
            widen = " ".join(f"a{index} = Cast<to={wide}>(x{index})" for index in range(len(task.inputs)))
            narrow = f"y0 = Cast<to={runtime.type_code(task.outputs[0].dtype)}>(b)"
            yield from runtime.forms(f"{name} via float32", f"{widen} {nodes} {narrow}", task.inputs, task.outputs)


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    axis, algorithm = _axis(task.case), LOG_SOFTMAX if task.case.op.startswith("log") else SOFTMAX

    def primitive(inputs: Sequence[Array], out: Array) -> Step | None:
        if task.case.op.endswith("_grad"):
            y, grad = inputs
            roles = {DST: y, DIFF_DST: grad, DIFF_SRC: out}
            return onednn.primitive("softmax_backward", (algorithm, out, grad, y, axis, None, None), roles)
        arguments = (FORWARD_INFERENCE, algorithm, inputs[0], out, axis, None)
        return onednn.primitive("softmax_forward", arguments, {SRC: inputs[0], DST: out})

    yield from onednn.forms("primitive", primitive(task.inputs, task.outputs[0]))
    if is_narrow_float(task.inputs[0].dtype):
        wide, wide_out = _in_float32(task)
        widen = map(onednn.reorder, task.inputs, wide)
        narrow = onednn.reorder(wide_out, task.outputs[0])
        yield from onednn.forms("via float32", *widen, primitive(wide, wide_out), narrow)


_FORWARD = Operator(
    _prepare_forward, {"torch": _torch, "numpy": _numpy, "onnxruntime": _onnxruntime, "onednn": _onednn}
)
_GRADIENT = Operator(_prepare_gradient, _FORWARD.forms)
FAMILY = Family(
    "softmax",
    Goal(mean=2.2, floor=1.0),
    {"softmax": _FORWARD, "log_softmax": _FORWARD, "softmax_grad": _GRADIENT, "log_softmax_grad": _GRADIENT},
)
