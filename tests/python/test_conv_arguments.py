"""What the convolutions and `quantize` refuse, and plans with a constant weight."""

import re
import weakref
from typing import Any

import numpy as np
import pytest

import tilewright as tw
from accuracy import normal
from support import BACKENDS, Operator, assert_same_bits, misaligned

X, WEIGHT, BIAS = normal((2, 4, 6, 6), "float32"), normal((4, 4, 3, 3), "float32"), normal((4,), "float32")
GRAD = normal((2, 4, 4, 4), "float32")
INT8 = tw.Output("int8", 0.25)
CALLS: dict[Operator, dict[str, Any]] = {
    tw.conv: {"x": X, "weight": WEIGHT, "bias": BIAS},
    tw.conv_transpose: {"x": X, "weight": WEIGHT, "bias": BIAS},
    tw.conv_input_grad: {"grad": GRAD, "weight": WEIGHT, "input_shape": X.shape},
    tw.conv_weight_grad: {"x": X, "grad": GRAD, "weight_shape": WEIGHT.shape},
    tw.quantized_conv_transpose: {
        "x": X.astype(np.int8),
        "weight": WEIGHT.astype(np.int8),
        "bias": BIAS.astype(np.int32),
        "outputs": [INT8],
    },
    tw.quantize: {"x": X.astype(np.int32), "output": INT8},
}
CONVOLUTIONS = [op for op in CALLS if op is not tw.quantize]
WITH_WEIGHT = [op for op, arguments in CALLS.items() if "weight" in arguments]


def assert_refused(op: Operator, changes: dict[str, Any], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=f"^{op.__name__}: .*{re.escape(message)}"):
        op(**{**CALLS[op], **changes})


@pytest.mark.parametrize("op", CONVOLUTIONS)
@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"stride": 0}, ValueError, "stride is (0)"),
        ({"stride": 2**63 - 1}, ValueError, "stride is (9223372036854775807)"),
        ({"stride": (1, 1, 1)}, ValueError, "stride is (1, 1, 1)"),
        ({"stride": 1.5}, TypeError, "stride is 1.5"),
        ({"dilation": 2**60}, ValueError, "dilation is"),
        ({"padding": -1}, ValueError, "padding is"),
        ({"padding": "full"}, ValueError, "padding is 'full'"),
        ({"groups": 0}, ValueError, "groups is 0"),
        ({"groups": 3}, ValueError, "groups is 3"),
        ({"layout": "NHWC"}, ValueError, "layout is 'NHWC'"),
    ],
)
def test_wrong_geometry(op: Operator, changes: dict[str, Any], error: type[Exception], message: str) -> None:
    assert_refused(op, changes, error, message)


@pytest.mark.parametrize(
    ("op", "changes", "error", "message"),
    [
        (tw.conv, {"x": X[0, 0]}, ValueError, "x has shape (6, 6)"),
        (tw.conv, {"x": X.astype(np.int8)}, TypeError, "x has dtype int8"),
        (tw.conv, {"weight": WEIGHT.astype(np.float64)}, TypeError, "weight has dtype float64"),
        (tw.conv, {"weight": misaligned(WEIGHT)}, TypeError, "weight is misaligned"),
        (tw.conv, {"weight": WEIGHT[:, :3]}, ValueError, "weight has shape (4, 3, 3, 3)"),
        (tw.conv, {"bias": BIAS[:3]}, ValueError, "bias has shape (3)"),
        (tw.conv, {"precision": "tf32"}, ValueError, "precision is 'tf32'"),
        (tw.conv, {"activation": "swash"}, ValueError, "activation is 'swash'"),
        (tw.conv, {"padding": 1, "out": X}, ValueError, "out overlaps x"),
        (tw.conv_transpose, {"output_padding": 1}, ValueError, "output_padding is (1)"),
        (tw.conv_transpose, {"padding": 4}, ValueError, "padding is ((4, 4))"),
        (tw.conv_input_grad, {"input_shape": (2, 4, 7, 6)}, ValueError, "grad has shape (2, 4, 4, 4)"),
        (tw.conv_weight_grad, {"weight_shape": (4, 4, 3)}, ValueError, "weight_shape is (4, 4, 3)"),
        (tw.quantized_conv_transpose, {"x": X}, TypeError, "x has dtype float32"),
        (tw.quantized_conv_transpose, {"bias": BIAS}, TypeError, "bias has dtype float32"),
        (tw.quantized_conv_transpose, {"x_zero_point": 128}, ValueError, "x_zero_point is 128"),
        (tw.quantized_conv_transpose, {"x": X.astype("i1").view("u1"), "x_zero_point": -1}, ValueError, "is -1"),
        (tw.quantized_conv_transpose, {"outputs": [INT8] * 3}, ValueError, "outputs has 3 entries"),
        (tw.quantized_conv_transpose, {"outputs": ["int8"]}, TypeError, "outputs holds 'int8'"),
        (tw.quantized_conv_transpose, {"out": np.empty((2, 4, 8, 8), np.int8)}, TypeError, "must be a tuple (out)"),
        (tw.quantize, {"x": X}, TypeError, "x has dtype float32"),
        (tw.quantize, {"output": None}, TypeError, "output holds None"),
        (tw.quantize, {"output": tw.Output("int16")}, ValueError, "output.dtype is int16"),
        (tw.quantize, {"output": tw.Output("int8", [1, 2])}, ValueError, "output.scale has 2 entries"),
        (tw.quantize, {"output": tw.Output("int8", 1e39)}, ValueError, "output.scale holds inf"),
        (tw.quantize, {"output": tw.Output("float16", 1, 3)}, ValueError, "output.zero_point holds 3"),
    ],
)
def test_wrong_arguments(op: Operator, changes: dict[str, Any], error: type[Exception], message: str) -> None:
    assert_refused(op, changes, error, message)


@pytest.mark.parametrize(
    ("make", "arguments", "error", "message"),
    [
        (tw.Output, ("i8",), ValueError, "Output: dtype is 'i8'"),
        (tw.Output, ("int8", "0.5"), TypeError, "Output: scale is '0.5'"),
        (tw.Output, ("int8", np.ones((2, 2))), TypeError, "Output: scale is array"),
        (tw.Output, ("int8", 1, 0.5), TypeError, "Output: zero_point is 0.5"),
        (tw.Output, ("int8", 1, 2**32), ValueError, "Output: zero_point holds 4294967296"),
        (tw.Output, ("int8", 1, 0, "no"), TypeError, "Output: relu is 'no'"),
        (tw.Output.from_scale_words, ("int8", 0.5), TypeError, "words is 0.5"),
        (tw.Output.from_scale_words, ("int8", 2**64), ValueError, "words holds 18446744073709551616"),
        (tw.Output.from_scale_words, ("int8", [0, -1]), ValueError, "words[1] is 0xffffffffffffffff"),
        (tw.Output.from_scale_words, ("int8", []), ValueError, "words is empty"),
    ],
)
def test_wrong_output(make: Operator, arguments: tuple[Any, ...], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=re.escape(message)):
        make(*arguments)


def first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("op", WITH_WEIGHT)
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_constant_weight_is_read_once(op: Operator, backend: str) -> None:
    arguments = {**CALLS[op], "weight": CALLS[op]["weight"].copy(), "backend": backend}
    expected = first(op(**arguments))
    plan = tw.plan(op, **arguments, constant_weight=True)
    arguments["weight"][...] = 0
    arguments["weight"] = CALLS[op]["weight"]

    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    name, x = next(iter(arrays.items()))
    workspace = np.empty(plan.workspace_bytes, np.uint8)
    in_another_order = {**arrays, "weight": np.asfortranarray(arrays["weight"])}
    for result in plan(x, workspace=workspace), plan(**{name: x}), plan(*arrays.values()), plan(**in_another_order):
        assert_same_bits(first(result), expected)


@pytest.mark.parametrize("op", WITH_WEIGHT)
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_constant_plan_refuses_another_weight(op: Operator, order: Any) -> None:
    arguments = {**CALLS[op], "weight": CALLS[op]["weight"].copy(order)}
    plan = tw.plan(op, **arguments, constant_weight=True)
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    plan(**arrays)
    weight = arrays["weight"]
    reordered = weight[..., ::-1].copy()
    weight.flat[-1] += 1
    for other in reordered, weight:
        with pytest.raises(ValueError, match="weight has other values than the constant weight"):
            plan(**{**arrays, "weight": other})


def test_a_constant_plan_keeps_the_bias_but_not_the_weight() -> None:
    weight, bias = WEIGHT.copy(), BIAS.copy()
    plan = tw.plan(tw.conv, X, weight, bias, constant_weight=True)
    weight_alive, bias_alive = weakref.ref(weight), weakref.ref(bias)
    bias += 1
    del weight, bias
    assert weight_alive() is None
    assert_same_bits(plan(X), tw.conv(X, WEIGHT, BIAS + 1))
    assert_same_bits(plan(X, WEIGHT, -BIAS), tw.conv(X, WEIGHT, -BIAS))
    del plan
    assert bias_alive() is None


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ((X[:1],), ValueError, "x is float32 (1, 4, 6, 6)"),
        ((X, BIAS), TypeError, "it takes (x), as its weight is constant, or else (x, weight, bias)"),
        ((X, WEIGHT[:2], BIAS), ValueError, "weight is float32 (2, 4, 3, 3), but the plan was made for"),
        ((X, WEIGHT.astype(np.float16), BIAS), TypeError, "weight is float16"),
        ((X, WEIGHT, BIAS[:2]), ValueError, "bias is float32 (2)"),
    ],
)
def test_a_constant_plan_checks_its_arrays(inputs: tuple[Any, ...], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=re.escape(message)):
        tw.plan(tw.conv_transpose, X, WEIGHT, BIAS, constant_weight=True)(*inputs)


def test_only_convolutions_with_a_weight_take_a_constant_one() -> None:
    with pytest.raises(TypeError, match=r"constant_weight is given for group_norm; it is only for \(conv, "):
        tw.plan(tw.group_norm, X, 2, BIAS, constant_weight=True)
    with pytest.raises(TypeError, match="constant_weight is given for conv_weight_grad"):
        tw.plan(tw.conv_weight_grad, X, GRAD, WEIGHT.shape, constant_weight=True)
    with pytest.raises(TypeError, match=r"the plan was given \(x\)"):
        tw.plan(tw.conv, X, WEIGHT, constant_weight=False)(X)
