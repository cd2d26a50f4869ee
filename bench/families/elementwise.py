"""Formulas of several operands. A case names its formula in `operands`, with the shapes of the operands after the
first, which by default are like the first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.activations import ONEDNN_ACTIVATIONS, onnx_number
from bench.arrays import Array, in_memory_order, random_array, widened
from bench.detours import onednn_forms, torch_forms
from bench.draw import Draw
from bench.expected import Near
from bench.peers import OneDnn, OnnxRuntime, Torch
from bench.peers import onednn as dnnl
from bench.peers.onednn import BinaryPostOp, PostOp, PostOps
from bench.task import Family, Form, Operator, Step, Task
from bench.workloads import Case

_ADD, _MUL = dnnl.BINARY_ADD, dnnl.BINARY_MUL
_RELU, _CLIP = ONEDNN_ACTIVATIONS["relu"], ONEDNN_ACTIVATIONS["relu6"].algorithm


@dataclass(frozen=True)
class _Formula:
    text: str
    operands: int
    exact: Callable[..., Any]
    torch: Callable[..., Any]  # Of the library, the output and the operands. It works in place where it can.
    onnx: str
    # Of the operands: the steps that follow one another on the first. oneDNN runs them as a single primitive.
    onednn: Callable[..., list[PostOp | BinaryPostOp]] | None


_FORMULAS = {
    "add": _Formula(
        "a + b",
        2,
        lambda a, b: a + b,
        lambda lib, out, a, b: lib.add(a, b, out=out),
        "b = Add(a0, a1)",
        lambda _, b: [BinaryPostOp(_ADD, b)],
    ),
    "mul": _Formula(
        "a * b",
        2,
        lambda a, b: a * b,
        lambda lib, out, a, b: lib.mul(a, b, out=out),
        "b = Mul(a0, a1)",
        lambda _, b: [BinaryPostOp(_MUL, b)],
    ),
    "add_relu": _Formula(
        "relu(a + b)",
        2,
        lambda a, b: np.maximum(a + b, 0),
        lambda lib, out, a, b: lib.add(a, b, out=out).relu_(),
        "s = Add(a0, a1) b = Relu(s)",
        lambda _, b: [BinaryPostOp(_ADD, b), _RELU],
    ),
    "mul_add": _Formula(
        "a * b + c",
        3,
        lambda a, b, c: a * b + c,
        lambda lib, out, a, b, c: lib.addcmul(c, a, b, out=out),
        "p = Mul(a0, a1) b = Add(p, a2)",
        lambda _, b, c: [BinaryPostOp(_MUL, b), BinaryPostOp(_ADD, c)],
    ),
    "mean_of_three": _Formula(
        "(a + b + c) / 3",
        3,
        lambda a, b, c: (a + b + c) / 3,
        lambda lib, out, a, b, c: lib.add(a, b, out=out).add_(c).div_(3),
        f"{onnx_number('n', 3, 'a0')} s = Add(a0, a1) t = Add(s, a2) b = Div(t, n)",
        lambda _, b, c: [BinaryPostOp(_ADD, b), BinaryPostOp(_ADD, c), PostOp(dnnl.LINEAR, 1 / 3)],
    ),
    "gate": _Formula(
        "tanh(a) * sigmoid(b)",
        2,
        lambda a, b: np.tanh(a) / (1 + np.exp(-b)),
        lambda lib, out, a, b: lib.tanh(a, out=out).mul_(b.sigmoid()),
        "t = Tanh(a0) s = Sigmoid(a1) b = Mul(t, s)",
        None,
    ),
    "snake": _Formula(
        "a + sin(a * b) ** 2 / b",
        2,
        lambda a, b: a + np.sin(a * b) ** 2 / b,
        lambda lib, out, a, b: lib.addcdiv(a, lib.mul(a, b, out=out).sin_().square_(), b, out=out),
        "p = Mul(a0, a1) s = Sin(p) q = Mul(s, s) r = Div(q, a1) b = Add(a0, r)",
        None,
    ),
    "five_steps": _Formula(
        "minimum(abs(maximum(a * 1.5, -1) - 0.25), 2)",
        1,
        lambda a: np.minimum(np.abs(np.maximum(a * 1.5, -1) - 0.25), 2),
        lambda lib, out, a: lib.mul(a, 1.5, out=out).clamp_min_(-1).sub_(0.25).abs_().clamp_max_(2),
        " ".join(onnx_number(f"k{i}", value, "a0") for i, value in enumerate((1.5, -1, 0.25, 2)))
        + " p = Mul(a0, k0) q = Max(p, k1) r = Sub(q, k2) s = Abs(r) b = Min(s, k3)",
        lambda a: [
            BinaryPostOp(_MUL, np.full([1] * a.ndim, 1.5, np.float32)),
            PostOp(_CLIP, -1.0, np.inf),
            PostOp(dnnl.LINEAR, 1.0, -0.25),
            PostOp(dnnl.ABS, 0.0),
            PostOp(_CLIP, 0.0, 2.0),
        ],
    ),
}


def _formula(case: Case) -> _Formula:
    return _FORMULAS[case.operands["formula"]]


def _prepare(case: Case) -> Task:
    formula, x = _formula(case), case.random_input()
    shapes = case.operands.get("shapes", [None] * (formula.operands - 1))
    inputs = [x]
    for seed, shape in enumerate(shapes, 1):
        inputs.append(case.random_input(seed) if shape is None else random_array(shape, x.dtype, seed=seed))
    if formula is _FORMULAS["snake"]:
        inputs[1][...] = np.abs(inputs[1]) + 0.5  # A frequency, by which the formula divides.
    y = np.empty_like(x, widened(x[:0]).dtype)
    y[...] = formula.exact(*map(widened, inputs))
    expected = Near(y, x.dtype, float(np.abs(y).max()), sum(np.abs(widened(each)) for each in inputs) + np.abs(y))
    return Task(case, inputs, [expected], leading_option="expr", options={"expr": formula.text})


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    in_torch = _formula(task.case).torch
    return torch_forms(torch, task, lambda inputs, out: {"out=": lambda: in_torch(torch.lib, out, *inputs)})


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    out, *inputs = in_memory_order([task.outputs[0], *task.inputs])
    return runtime.arithmetic_forms("nodes", _formula(task.case).onnx, inputs, out)


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    steps_of = _formula(task.case).onednn

    def chains(inputs: Sequence[Array], out: Array) -> dict[str, list[Step | None]]:
        if steps_of is None:
            return {}
        x, *others = (array[(None,) * (out.ndim - array.ndim)] for array in inputs)
        first, *rest = steps_of(x, *others)
        assert isinstance(first, BinaryPostOp)
        post_ops = PostOps(rest)
        roles = {dnnl.SRC: x, dnnl.SRC_1: first.operand, dnnl.DST: out, **post_ops.roles}
        return {"binary": [onednn.primitive("binary", (first.algorithm, x, first.operand, out, post_ops), roles)]}

    return onednn_forms(onednn, task, chains)


def _draw(draw: Draw) -> dict[str, Any]:
    fields, name = draw.images(1), draw.choice(list(_FORMULAS))
    images, channels, *sides = fields["shape"]
    ones = [1] * len(sides)
    # None is the first operand's shape.
    choices = [None, None, [channels, *ones], [images, channels, *ones], sides]
    shapes = [draw.choice(choices) for _ in range(_FORMULAS[name].operands - 1)]
    return {**fields, "operands": {"formula": name, "shapes": shapes}}


_ELEMENTWISE = Operator(_prepare, {"torch": _torch, "onnxruntime": _onnxruntime, "onednn": _onednn})
FAMILY = Family("elementwise", {"elementwise": _ELEMENTWISE}, draw=_draw)
