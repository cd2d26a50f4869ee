from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from accuracy import assert_accurate, normal, widen
from support import FLOATS, Array, Operator, assert_same_bits, draw_view, every_way, layouts, shapes

FORWARD = [tw.softmax, tw.log_softmax]
GRADIENT = {tw.softmax: tw.softmax_grad, tw.log_softmax: tw.log_softmax_grad}
INF, NAN = float("inf"), float("nan")


def formula(op: Operator, x: Array, axis: int) -> Array:
    shifted = widen(x) - widen(x).max(axis, keepdims=True)
    total = np.exp(shifted).sum(axis, keepdims=True)
    return np.asarray(np.exp(shifted) / total if op is tw.softmax else shifted - np.log(total))


def gradient_formula(op: Operator, y: Array, grad: Array, axis: int) -> tuple[Array, Array]:
    """The gradient; and the same on absolute values, which is the scale of its error because terms cancel."""
    y, grad = widen(y), widen(grad)
    if op is tw.softmax:
        size = np.abs(y) * (np.abs(grad) + np.abs(y * grad).sum(axis, keepdims=True))
        return y * (grad - (y * grad).sum(axis, keepdims=True)), size
    size = np.abs(grad) + np.exp(y) * np.abs(grad).sum(axis, keepdims=True)
    return grad - np.exp(y) * grad.sum(axis, keepdims=True), size


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", FORWARD)
@given(shape=shapes(1, 4), offset=st.sampled_from([0, -1000, 1000]), data=st.data())
def test_any_axis_of_any_view(
    op: Operator, dtype: str, shape: tuple[int, ...], offset: int, data: st.DataObject
) -> None:
    x = draw_view(data, normal(shape, dtype, offset=offset))
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1), label="axis")
    result_dtype = data.draw(st.sampled_from([dtype, "float32"]), label="result") if x.itemsize == 2 else dtype
    expected = formula(op, x, axis)
    for label, y in every_way(op, x, axis, dtype=result_dtype):
        assert y.dtype == result_dtype
        assert_accurate(y, expected, label)

    layout = data.draw(layouts(x.ndim), label="layout of out")
    out, buffer = layout.place(np.zeros(shape, result_dtype))
    for label, _ in every_way(op, x, axis, dtype=result_dtype, out=out):
        assert_accurate(out, expected, label)
        assert_same_bits(buffer, layout.place(out)[1], f"{label}, around out")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", FORWARD)
@given(shape=shapes(1, 4), data=st.data())
def test_gradient_of_any_view(op: Operator, dtype: str, shape: tuple[int, ...], data: st.DataObject) -> None:
    axis = data.draw(st.integers(-len(shape), len(shape) - 1), label="axis")
    y = draw_view(data, op(normal(shape, dtype), axis))
    grad = draw_view(data, normal(shape, dtype, seed=1))
    expected, size = gradient_formula(op, y, grad, axis)
    keywords = {}
    if data.draw(st.booleans(), label="into out"):
        keywords["out"] = data.draw(layouts(y.ndim), label="layout of out").view(y)
    for label, dx in every_way(GRADIENT[op], y, grad, axis, **keywords):
        assert dx.dtype == dtype
        assert_accurate(dx, expected, label, size)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("op", FORWARD)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((30_011, 5), 1), ((301, 1001), 1), ((1, 400_009), 1), ((3, 21, 4099), 1), ((50_021, 3), 0)],
    ids=str,
)
def test_sizes_that_are_split_over_threads(op: Operator, dtype: str, shape: tuple[int, ...], axis: int) -> None:
    x, grad = normal(shape, dtype), normal(shape, dtype, seed=1)
    expected = formula(op, x, axis)
    for label, y in every_way(op, x, axis):
        assert_accurate(y, expected, label)
    expected, size = gradient_formula(op, y, grad, axis)
    for label, dx in every_way(GRADIENT[op], y, grad, axis):
        assert_accurate(dx, expected, label, size)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("op", FORWARD)
def test_matches_pytorch_and_autograd(op: Operator, axis: int) -> None:
    x = torch.from_numpy(normal((5, 37, 18), "float64")).requires_grad_()
    grad = torch.from_numpy(normal((5, 37, 18), "float64", seed=1))
    expected = getattr(torch, op.__name__)(x, axis)
    (expected_dx,) = torch.autograd.grad(expected, x, grad)
    for label, y in every_way(op, x.detach(), axis):
        torch.testing.assert_close(y, expected.detach(), rtol=0, atol=1e-13, msg=label)
    for label, dx in every_way(GRADIENT[op], y, grad, axis):
        torch.testing.assert_close(dx, expected_dx, rtol=0, atol=1e-13, msg=label)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("masked", ["nan", "zero"])
@pytest.mark.parametrize("length", [3, 19, 5000])
@pytest.mark.parametrize("axis", [0, 1])
def test_masked_rows(axis: int, length: int, masked: str, dtype: str) -> None:
    nothing = NAN if masked == "nan" else 0
    # Each row is -inf but for its two ends. With the results at the ends and between them.
    rows = [
        ((0, 0), (0.5, 0.5), 0),
        ((-INF, 7), (0, 1), 0),
        ((-INF, NAN), (NAN, NAN), NAN),
        ((NAN, -INF), (NAN, NAN), NAN),
        ((INF, 0), (NAN, NAN), NAN),
        ((-INF, -INF), (nothing, nothing), nothing),
    ] * 7
    x, expected = np.full((len(rows), length), -INF), np.empty((len(rows), length))
    for row, (ends, results, between) in enumerate(rows):
        expected[row] = between
        x[row, [0, -1]], expected[row, [0, -1]] = ends, results
    if axis == 0:
        x, expected = x.T.copy(), expected.T
    for label, y in every_way(tw.softmax, x.astype(dtype), axis, masked=masked):
        np.testing.assert_array_equal(y.astype(np.float64), expected, label)


def test_log_softmax_of_special_values_matches_pytorch() -> None:
    x = torch.tensor(
        [[0, -INF, 0], [-INF, -INF, -INF], [0, NAN, 1], [INF, 0, 0], [3e38, -3e38, 0], [0, -200, -1e4]]
    )
    for label, y in every_way(tw.log_softmax, x):
        torch.testing.assert_close(y, torch.log_softmax(x, -1), equal_nan=True, msg=label)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_tail_is_not_lost(axis: int) -> None:
    x = np.full((2**20, 8) if axis == 0 else (8, 2**20), -17, np.float32)
    np.moveaxis(x, axis, 0)[0] = 0
    for label, y in every_way(tw.softmax, x, axis):
        np.testing.assert_allclose(y.take(0, axis), 0.9583957, rtol=4e-6, err_msg=label)
        np.testing.assert_allclose(y.sum(axis, np.float64), 1, rtol=4e-6, err_msg=label)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("op", FORWARD)
def test_in_place(op: Operator, axis: int) -> None:
    x, grad = normal((37, 130), "float32"), normal((37, 130), "float32", seed=1)
    y = op(x, axis)
    assert_same_bits(op(x, axis, out=x), y)
    dx = GRADIENT[op](y, grad, axis)
    assert_same_bits(GRADIENT[op](x, grad, axis, out=x), dx)
    assert_same_bits(GRADIENT[op](y, grad, axis, out=grad), dx)


def test_scalar_counts_as_one_row() -> None:
    assert_same_bits(tw.softmax(np.array(5.0)), np.array(1.0))
    assert_same_bits(tw.log_softmax(np.float32(5), 0), np.array(0, np.float32))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
@pytest.mark.parametrize("op", FORWARD)
def test_empty(op: Operator, shape: tuple[int, ...]) -> None:
    y = op(torch.empty(shape))
    assert y.shape == GRADIENT[op](y, y).shape == shape


def test_memory_order_is_kept() -> None:
    x = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert tw.softmax(x, 1).stride() == x.stride()


@pytest.mark.parametrize(
    ("options", "culprit"),
    [
        ({"axis": 2}, "axis.* 2"),
        ({"axis": -3}, "axis.* -3"),
        ({"masked": "no"}, "masked"),
        ({"dtype": "int8"}, "dtype"),
    ],
    ids=str,
)
def test_bad_options_are_refused(options: dict[str, Any], culprit: str) -> None:
    with pytest.raises(ValueError, match=rf"^softmax: .*{culprit}"):
        tw.softmax(np.zeros((2, 3), np.float32), **options)


@pytest.mark.parametrize("dtype", ["bool", "int32", "complex64", "float8_e5m2"])
def test_only_floats_are_taken(dtype: str) -> None:
    with pytest.raises(TypeError, match=rf"^softmax: .*{dtype}"):
        tw.softmax(np.zeros(3, dtype))


def test_grad_must_match_y() -> None:
    with pytest.raises(ValueError, match=r"^softmax_grad: .*grad"):
        tw.softmax_grad(np.zeros((2, 3)), np.zeros(3))
    with pytest.raises(TypeError, match=r"^softmax_grad: .*grad"):
        tw.softmax_grad(np.zeros(3), np.zeros(3, np.float32))
