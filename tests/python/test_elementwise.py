"""What the functions of a formula compute, against PyTorch and NumPy."""

from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from accuracy import assert_accurate, normal, widen
from support import FLOATS, assert_same_bits, draw_view, every_way, layouts, shapes

INF, NAN = float("inf"), float("nan")
EDGES = [0.0, -0.0, 1e-40, -1e-40, 0.5, -0.5, 1, -1, 2.5, -2.5, 3, -3, 1e5, -1e22, 3e38, INF, -INF, NAN]

UNARY = (
    "neg abs sign floor ceil trunc round square reciprocal sqrt rsqrt exp expm1 log log1p erf tanh sigmoid sin cos"
)
BINARY = "add sub mul div minimum maximum pow lt le gt ge eq ne logical_and logical_or"
ACTIVATIONS = "relu relu6 leaky_relu elu silu gelu gelu_tanh sigmoid tanh hardswish hardsigmoid mish softplus"


def assert_as_in_pytorch(text: str, function: Any, *xs: Any) -> None:
    """PyTorch computes in float64 from the same numbers."""
    expected = function(*(torch.tensor(x, dtype=torch.float64) for x in xs))
    expected = (expected if expected.dtype == torch.bool else expected.to(getattr(torch, xs[0].dtype.name))).numpy()
    limits = np.finfo(xs[0].dtype)
    for label, y in every_way(tw.elementwise, text, *xs):
        assert y.dtype == expected.dtype, label
        np.testing.assert_allclose(y, expected, 5 * limits.eps, 5 * limits.smallest_subnormal, err_msg=label)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", [*UNARY.split(), "isnan", "logical_not"])
def test_functions_of_one_operand(name: str, dtype: str) -> None:
    x = np.concatenate([np.array(EDGES, dtype), normal((100,), dtype)])
    assert_as_in_pytorch(f"{name}(a)", getattr(torch, name), x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", BINARY.split())
def test_functions_of_two_operands(name: str, dtype: str) -> None:
    x = np.concatenate([np.array(EDGES, dtype), normal((20,), dtype)])
    assert_as_in_pytorch(f"{name}(a, b)", getattr(torch, name), x, x[:, None])


def test_functions_of_three_operands() -> None:
    x = np.array(EDGES, "float32")
    assert_as_in_pytorch("clamp(a, b, c)", torch.clamp, x, x[:, None], x[:, None, None])
    assert_as_in_pytorch(
        "where(a, b, c)", lambda a, b, c: torch.where(a != 0, b, c), x, x[:, None], x[:, None, None]
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ACTIVATIONS.split())
def test_activations(name: Any, dtype: str) -> None:
    x = normal((5, 67), dtype, scale=2)
    function = getattr(torch.nn.functional, name.removesuffix("_tanh"))
    options = {"gelu_tanh": {"approximate": "tanh"}}.get(name, {})
    expected = function(torch.tensor(x.astype(np.float64)), **options).numpy()
    for label, y in every_way(tw.activate, x, name):
        assert_accurate(y, expected, label)
    assert_same_bits(tw.elementwise(f"{name}(a)", x), tw.activate(x, name))

    ends = np.array([-INF, INF, NAN]).astype(dtype)
    far = function(torch.tensor([-1e4, 1e4, NAN], dtype=torch.float64), **options).numpy()
    limits = np.where(np.abs(far) > 10, np.copysign(INF, far), far)
    for label, y in every_way(tw.activate, ends, name):
        np.testing.assert_array_equal(widen(y), limits, label)


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=30)
@given(shape=shapes(0, 4, 3000), data=st.data())
def test_any_views_that_broadcast(dtype: str, shape: tuple[int, ...], data: st.DataObject) -> None:
    partial = tuple(data.draw(st.sampled_from([1, n])) for n in shape[data.draw(st.integers(0, len(shape))) :])
    a, b = draw_view(data, normal(shape, dtype)), draw_view(data, normal(partial, dtype, scale=0.2, seed=1))
    mask = draw_view(data, np.asarray(normal(shape, "float32", seed=2) > 0))
    expected = np.where(mask, np.tanh(widen(a) * widen(b) + 1), -1)
    out, buffer = (layout := data.draw(layouts(len(shape)), label="layout of out")).place(a)
    for label, _ in every_way(tw.elementwise, "where(c, tanh(a * b + 1), -1)", a, b, mask, out=out):
        assert_accurate(out, expected, label, np.ones(shape))
        assert_same_bits(buffer, layout.place(out)[1], f"{label}, around out")


def test_sixteen_bit_results_are_rounded_once() -> None:
    x = np.array([2048], "float16")
    for label, y in every_way(tw.elementwise, "a + 1 + 1", x):
        assert y[0] == 2050, label
    for label, y in every_way(tw.elementwise, "float16(a + 1) + 1", x):
        assert y[0] == 2048, label


def test_a_constant_has_the_working_type() -> None:
    for label, y in every_way(tw.elementwise, "a > 0.1", np.array([0.1], "float32")):
        assert not y[0], label


def test_wide_integers_are_exact_and_saturate() -> None:
    x = np.array([2**24 + 1, 2**31 - 1, -7], "int32")
    for label, y in every_way(tw.elementwise, "a * 3 / 2", x, dtype="int32"):
        assert y.tolist() == [3 * 2**23 + 1, 2**31 - 1, -10], label


def test_integers_keep_their_digits() -> None:
    assert tw.elementwise("maximum(a, 0)", np.array([123456789])).tolist() == [123456789]
    assert tw.elementwise("a * a", np.array([32767], "int16"), dtype="int32").tolist() == [32767**2]


@pytest.mark.parametrize("formula", ["a & 1", "~a", "(a > 0) | (a + 1)", "(a > 0) & 2"])
def test_bitwise_operators_are_not_mistaken_for_logical_ones(formula: str) -> None:
    # A formula that would be right for boolean operands is refused for their dtype.
    with pytest.raises(TypeError if formula in ("a & 1", "~a") else ValueError, match="only conditions"):
        tw.elementwise(formula, np.array([6, 5, 4]))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_constant_is_compared_in_the_operands_type(dtype: str) -> None:
    for label, y in every_way(
        tw.elementwise, "(a == 0.1) & (0.1 >= a) & (b > 0)", np.array([0.1], dtype), np.array([1])
    ):
        assert y[0], label


def test_in_place_on_any_operand() -> None:
    a, b = normal((3, 50), "float32"), normal((3, 50), "float32", seed=1)
    expected = a - b
    assert tw.elementwise("a - b", a, b, out=b) is b
    assert_same_bits(b, expected)
    with pytest.raises(ValueError, match=r"^elementwise: out overlaps x1"):
        tw.elementwise("a - b", a, a[0], out=a)


def test_empty() -> None:
    assert tw.elementwise("a + b", np.zeros((0, 1)), np.zeros(3)).shape == (0, 3)
