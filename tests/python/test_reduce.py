"""sum, mean, amax, amin, lp_norm and lp_norm_grad."""

from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tilewright as tw
from accuracy import assert_accurate, normal, widen
from support import BACKENDS, FLOATS, Array, Operator, assert_same_bits, draw_view, every_way, layouts, shapes

INF, NAN = float("inf"), float("nan")
EXPONENTS = [0, 1, 2, 3, INF, -INF, 0.5, 1.5, 4, -1, -2.5, 0.05, 50]
PLAN_CALLS = [(op, (normal((4, 5, 6), "float32"),), {"axes": (0, -1)}) for op in (tw.mean, tw.amax, tw.amin)]


def norm_formula(x: Array, p: float, axes: Any, keepdims: bool) -> Array:
    size = np.abs(widen(x))
    if p == 0:
        return np.asarray((size != 0).sum(axes, size.dtype, keepdims=keepdims))
    if abs(p) == INF:
        return np.asarray((np.max if p > 0 else np.min)(size, axes, keepdims=keepdims))
    with np.errstate(divide="ignore"):
        return np.asarray((size**p).sum(axes, keepdims=keepdims) ** (1 / size.dtype.type(p)))


def gradient_formula(x: Array, grad: Array, p: float, axes: Any) -> Array:
    x, norm, grad = widen(x), norm_formula(x, p, axes, True), widen(grad)
    if abs(p) == INF:
        ties = np.abs(x) == norm
        return np.asarray(grad * np.sign(x) * ties / ties.sum(axes, keepdims=True))
    with np.errstate(divide="ignore", invalid="ignore"):
        dx = grad * np.sign(x) * (np.abs(x) / norm) ** (x.dtype.type(p) - 1)
    return np.where((x == 0) | (norm == 0) | (p == 0), 0, dx)


def draw_axes(data: st.DataObject, rank: int) -> tuple[int, ...] | None:
    if rank == 0:
        return None
    some = st.lists(st.integers(-rank, rank - 1), min_size=1, unique_by=lambda axis: axis % rank).map(tuple)
    return data.draw(some | st.none(), label="axes")


def draw_dtype(data: st.DataObject, x: Array) -> str:
    return data.draw(st.sampled_from([x.dtype.name, "float32"]), label="dtype") if x.itemsize == 2 else x.dtype.name


def check(data: st.DataObject, expected: Array, size: Array, op: Operator, *args: Any, **kwargs: Any) -> None:
    """As a new array, or in a strided `out` with nothing around it changed."""
    dtype = kwargs.get("dtype", args[0].dtype)
    layout = data.draw(st.none() | layouts(expected.ndim), label="layout of out")
    if layout:
        kwargs["out"], buffer = layout.place(np.zeros(expected.shape, dtype))
    for label, result in every_way(op, *args, **kwargs):
        assert (type(result), result.dtype) == (np.ndarray, dtype)
        assert_accurate(result, expected, label, size)
        if layout:
            assert_same_bits(buffer, layout.place(result)[1], f"{label}, around out")


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=40)
@given(shape=shapes(0, 5, 5000), keepdims=st.booleans(), data=st.data())
def test_sum_of_any_view(dtype: str, shape: tuple[int, ...], keepdims: bool, data: st.DataObject) -> None:
    x, axes = draw_view(data, normal(shape, dtype, offset=1)), draw_axes(data, len(shape))
    expected, size = (np.asarray(terms.sum(axes, keepdims=keepdims)) for terms in (widen(x), np.abs(widen(x))))
    check(data, expected, size, tw.sum, x, axes, keepdims, dtype=draw_dtype(data, x))


@pytest.mark.parametrize("p", EXPONENTS)
@settings(max_examples=30)
@given(dtype=st.sampled_from(FLOATS), shape=shapes(0, 5, 3000), keepdims=st.booleans(), data=st.data())
def test_norm_of_any_view(
    p: float, dtype: str, shape: tuple[int, ...], keepdims: bool, data: st.DataObject
) -> None:
    x, axes = draw_view(data, normal(shape, dtype)), draw_axes(data, len(shape))
    floor = data.draw(st.sampled_from([0, 0, 2.3]), label="floor")
    expected = np.asarray(np.maximum(norm_formula(x, p, axes, keepdims), floor))
    check(data, expected, expected, tw.lp_norm, x, p, axes, keepdims, floor=floor, dtype=draw_dtype(data, x))


@pytest.mark.parametrize("p", EXPONENTS)
@settings(max_examples=20)
@given(dtype=st.sampled_from(FLOATS), shape=shapes(0, 4, 2000), data=st.data())
def test_gradient_of_any_view(p: float, dtype: str, shape: tuple[int, ...], data: st.DataObject) -> None:
    x, axes = draw_view(data, normal(shape, dtype)), draw_axes(data, len(shape))
    norm = tw.lp_norm(x, p, axes, True, dtype=draw_dtype(data, x))
    assume(np.isfinite(tw.lp_norm(x, p, axes, dtype="float32" if x.itemsize == 2 else None)).all())
    forms = st.sampled_from([norm.shape, norm.squeeze(axes).shape])
    grad = draw_view(data, normal(data.draw(forms), draw_dtype(data, x), seed=1))
    expected = gradient_formula(x, grad.reshape(norm.shape), p, axes)
    check(data, expected, expected, tw.lp_norm_grad, x, norm.reshape(data.draw(forms)), grad, p, axes)


@pytest.mark.parametrize(
    ("dtype", "p"), [("bfloat16", 2), ("bfloat16", 100), ("float16", 0.5), ("float16", -32), ("float32", 1000)]
)
def test_gradient_is_that_of_the_unrounded_norm(dtype: str, p: float) -> None:
    x = normal((8, 1024), dtype)
    # The gradient does not depend on the scale, and this one keeps PyTorch's powers in range.
    wide = torch.tensor(widen(x) / norm_formula(x, np.copysign(INF, p), 1, True), requires_grad=True)
    (expected,) = torch.autograd.grad(torch.linalg.vector_norm(wide, p, 1).sum(), wide)
    norm = tw.lp_norm(x, p, 1)
    for backend in ("cpu", "reference"):
        dx = tw.lp_norm_grad(x, norm, np.ones_like(norm), p, 1, backend=backend)
        assert_accurate(dx, expected.numpy(), backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("p", EXPONENTS)
def test_as_in_pytorch_with_zeros_and_ties(p: float, backend: str) -> None:
    values = normal((5, 4, 7), "float64")
    values[0, :, :3], values[1, :, :2], values[2, :, :2] = [20, -20, 20], [1e-3, -1e-3], [0, 0.5]
    values[3] = 0
    x = torch.tensor(values, requires_grad=True)
    for axes in (None, -1, (0, 1), (2, 1)):
        expected = torch.linalg.vector_norm(x, p, axes)
        grad = torch.tensor(normal(expected.shape, "float64", seed=1))
        (expected_dx,) = torch.autograd.grad(expected, x, grad) if p else (torch.zeros_like(x),)
        norm = tw.lp_norm(x.detach(), p, axes, backend=backend)
        dx = tw.lp_norm_grad(x.detach(), norm, grad, p, axes, backend=backend)
        # This checks the definitions. PyTorch is too coarse to judge the last bits, which the formulas above do.
        torch.testing.assert_close(norm, expected.detach(), rtol=1e-12, atol=0)
        torch.testing.assert_close(dx, expected_dx, rtol=0, atol=1e-12 * expected_dx.abs().max().item())


@pytest.mark.parametrize("shape", [(2**25,), (2**25, 2)], ids=str)
def test_long_sums_do_not_stall(shape: tuple[int, ...]) -> None:
    ones = np.ones(shape, np.float32)
    assert (tw.sum(ones, 0) == 2**25).all()
    assert (tw.lp_norm(ones, 1, 0) == 2**25).all()
    for p, expected in ((2, 5792.61875), (3, 322.539789)):
        assert_accurate(tw.lp_norm(ones, p, 0), np.full(shape[1:], expected), f"p = {p}")


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "unit"),
    [("float32", 1e20), ("float32", 1e-30), ("float64", 1e200), ("float64", 1e-200), ("float16", 200)],
)
def test_range(dtype: str, unit: float, axis: int) -> None:
    sides = np.ascontiguousarray(np.moveaxis(np.tile([3.0, 4.0], (3, 1)), 1, axis))
    x = (unit * sides).astype(dtype)
    for label, norm in every_way(tw.lp_norm, x, 2, axis):
        assert_accurate(norm, np.full(3, 5 * unit), label)
    for label, dx in every_way(tw.lp_norm_grad, x, norm, np.ones_like(norm), 2, axis):
        assert_accurate(dx, sides / 5, label)


@pytest.mark.parametrize("p", EXPONENTS)
def test_nan_spoils_only_its_line(p: float) -> None:
    x = normal((3, 21), "float32")
    x[1, 17] = NAN
    for label, norm in every_way(tw.lp_norm, x, p, 1, floor=1e-3):
        assert np.isnan(norm).tolist() == [False, p != 0, False], label
    for label, dx in every_way(tw.lp_norm_grad, x, norm, np.ones_like(norm), p, 1):
        assert np.isnan(dx[1, 17]) == (p != 0), label
        assert np.isfinite(dx[::2]).all(), label


@pytest.mark.parametrize(
    ("p", "expected"), [(0, [1, 2]), (2, [2, INF]), (1.5, [2, INF]), (INF, [2, INF]), (-1, [0, 2]), (-INF, [0, 2])]
)
def test_zero_and_infinite_elements(p: float, expected: list[float]) -> None:
    for label, norm in every_way(tw.lp_norm, np.array([[0, -2], [-INF, 2]], np.float32), p, 1):
        np.testing.assert_allclose(norm, expected, 4e-6, err_msg=label)


def test_floor_does_not_round_to_zero_in_float16() -> None:
    zeros = np.zeros(5, np.float16)
    assert tw.lp_norm(zeros) == 0
    assert tw.lp_norm(zeros, floor=1e-12) == np.float16(1e-7)
    assert tw.lp_norm(zeros, floor=1e-12, dtype="float32") == np.float32(1e-12)


@pytest.mark.parametrize("backend", BACKENDS)
def test_empty(backend: str) -> None:
    x = np.zeros((2, 0))
    assert tw.sum(x, 1, out=np.ones(2), backend=backend).tolist() == [0, 0]
    assert tw.sum(x, 0, True, backend=backend).shape == (1, 0)
    for p in (0, 1, 2, 0.5):
        assert tw.lp_norm(x, p, 1, floor=0.25, backend=backend).tolist() == [0.25, 0.25]
    assert tw.lp_norm(x, -INF, 0, backend=backend).shape == (0,)
    assert tw.lp_norm_grad(x, np.zeros(2), np.ones(2), 2, 1, backend=backend).shape == (2, 0)
    for refused in (INF, -INF, -1):
        with pytest.raises(ValueError, match=r"^lp_norm: p is .*empty"):
            tw.lp_norm(x, refused, 1, backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("p", [2, 1.5, INF])
def test_gradient_in_place(p: float, backend: str) -> None:
    x = np.round(normal((9, 40), "float32"))
    norm, grad = tw.lp_norm(x, p, 1), normal((9,), "float32", seed=1)
    expected = tw.lp_norm_grad(x, norm, grad, p, 1, backend=backend)
    assert tw.lp_norm_grad(x, norm, grad, p, 1, out=x, backend=backend) is x
    assert_same_bits(x, expected)


def test_results_keep_the_memory_order() -> None:
    x = np.asfortranarray(normal((3, 4, 5), "float32"))
    norm = tw.lp_norm(x, axes=1)
    for result in (tw.sum(x, 1), norm, tw.lp_norm_grad(x, norm, norm, axes=1)):
        assert result.flags.f_contiguous


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=30)
@given(name=st.sampled_from(["mean", "amax", "amin"]), shape=shapes(0, 5, 5000), data=st.data())
def test_means_and_extremes_of_any_view(dtype: str, name: str, shape: tuple[int, ...], data: st.DataObject) -> None:
    x, axes = draw_view(data, normal(shape, dtype, offset=-4)), draw_axes(data, len(shape))
    keepdims = data.draw(st.booleans(), label="keepdims")
    expected = np.asarray(getattr(np, name)(widen(x), axes, keepdims=keepdims))
    size = np.asarray(np.abs(widen(x)).mean(axes, keepdims=keepdims) * (name == "mean"))
    check(data, expected, size, getattr(tw, name), x, axes, keepdims, dtype=draw_dtype(data, x))


@pytest.mark.parametrize("name", ["mean", "amax", "amin"])
def test_means_and_extremes_treat_nan_and_infinities_as_pytorch_does(name: str) -> None:
    x = np.ones((7, 40), np.float32)
    x[0, 0], x[1, 39], x[2, 17], x[3, 5], x[4], x[5, :2], x[6, :2] = (
        NAN,
        -NAN,
        INF,
        -INF,
        -INF,
        [INF, -INF],
        [INF, NAN],
    )
    expected = getattr(torch, name)(torch.from_numpy(x), 1).numpy()
    for view in (x, np.asfortranarray(x)):
        for label, result in every_way(getattr(tw, name), view, 1):
            np.testing.assert_array_equal(result, expected, label)


def test_the_mean_of_nothing_is_nan_and_its_extremes_are_errors() -> None:
    x = np.ones((2, 0), np.float32)
    for label, result in every_way(tw.mean, x, 1):
        np.testing.assert_array_equal(result, np.full(2, NAN, np.float32), label)
    for op in (tw.amax, tw.amin):
        with pytest.raises(ValueError, match=rf"{op.__name__}: x has shape \(2, 0\), but must have an element"):
            op(x, 1)


@pytest.mark.parametrize("op", [tw.mean, tw.amax, tw.amin])
def test_ascend_refuses_means_and_extremes_by_name(op: Operator) -> None:
    with pytest.raises(NotImplementedError, match=f"{op.__name__}.*only sum and lp_norm"):
        op(np.ones(4, np.float32), backend="ascend910b-sim")
