"""layer_norm, rms_norm and batch_norm."""

from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import tilewright as tw
from accuracy import assert_accurate, normal, widen
from support import FLOATS, Array, Operator, draw_view, every_way, shapes

INF, NAN = float("inf"), float("nan")
X, W, B = normal((3, 5, 40), "float32"), normal((40,), "float32", seed=1), normal((40,), "float32", seed=2)
PLAN_CALLS = [
    (tw.layer_norm, (X,), {"normalized_shape": 40, "weight": W, "bias": B}),
    (tw.rms_norm, (X,), {"normalized_shape": (5, 40), "activation": "gelu"}),
    (tw.batch_norm, (X,), {"mean": B[:5], "variance": W[:5] ** 2, "bias": B[5:10]}),
]


def draw_parameter(data: st.DataObject, shape: tuple[int, ...], dtype: str, seed: int) -> Array | None:
    own = data.draw(st.sampled_from([dtype, "float32", None]), label="dtype of a parameter")
    return None if own is None else draw_view(data, normal(shape, own, 1, seed=seed))


def check(formula: list[Any], op: Operator, x: Array, *args: Any, **kwargs: Any) -> None:
    """`formula` has the mean, the variance with eps, the weight and the bias, which broadcast against x."""
    mean, variance, weight, bias = formula
    gain = (1 if weight is None else weight.astype(mean.dtype)) / np.sqrt(variance)
    bias = 0 if bias is None else bias.astype(mean.dtype)
    scaled = (widen(x) - mean) * gain
    for label, result in every_way(op, x, *args, **kwargs):
        assert result.dtype == x.dtype
        assert_accurate(result, scaled + bias, label, np.abs(scaled) + np.abs(bias), 2.0**-23 * np.abs(mean * gain))


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=25)
@given(shape=shapes(1, 4, 4000), is_rms=st.booleans(), offset=st.sampled_from([0, 300]), data=st.data())
def test_the_last_axes_of_any_view(
    dtype: str, shape: tuple[int, ...], is_rms: bool, offset: float, data: st.DataObject
) -> None:
    x, count = draw_view(data, normal(shape, dtype, offset=offset)), data.draw(st.integers(1, len(shape)))
    last, axes = shape[-count:], tuple(range(-count, 0))
    weight, bias = draw_parameter(data, last, dtype, 1), None if is_rms else draw_parameter(data, last, dtype, 2)
    mean = widen(x).mean(axes, keepdims=True) * (not is_rms)
    formula = [mean, np.square(widen(x) - mean).mean(axes, keepdims=True) + 0.25, weight, bias]
    if is_rms:
        check(formula, tw.rms_norm, x, last, weight, eps=0.25)
    else:
        check(formula, tw.layer_norm, x, last, weight, bias, eps=0.25)


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=25)
@given(shape=shapes(2, 4, 4000), is_last=st.booleans(), offset=st.sampled_from([0, 300]), data=st.data())
def test_the_channels_of_any_view(
    dtype: str, shape: tuple[int, ...], is_last: bool, offset: float, data: st.DataObject
) -> None:
    x, axis = draw_view(data, normal(shape, dtype, offset=offset)), len(shape) - 1 if is_last else 1
    others = tuple(other for other in range(len(shape)) if other != axis)
    given_mean, weight, bias = (draw_parameter(data, (shape[axis],), dtype, seed) for seed in (1, 2, 3))
    mean, variance, given_variance = widen(x).mean(others), widen(x).var(others), None
    if given_mean is not None:
        given_variance = np.abs(given_mean)
        mean, variance = given_mean.astype(mean.dtype), given_variance.astype(mean.dtype)
    formula = [None if a is None else np.expand_dims(a, others) for a in (mean, variance + 0.25, weight, bias)]
    layout = "channels_last" if is_last else "channels_first"
    check(formula, tw.batch_norm, x, given_mean, given_variance, weight, bias, 0.25, layout=layout)


def test_nan_infinities_and_the_default_eps_are_as_in_pytorch() -> None:
    x = normal((6, 40), "float64", 0.01)
    x[0, 3], x[1, 39], x[2, 0], x[3] = NAN, INF, -INF, 0
    w, b = W.astype(np.float64), B.astype(np.float64)
    tx, tw_, tb = map(torch.from_numpy, (x, w, b))
    calls: list[tuple[Operator, tuple[Any, ...], torch.Tensor]] = [
        (tw.layer_norm, (40, w, b), functional.layer_norm(tx, [40], tw_, tb)),
        (tw.rms_norm, (40, w), functional.rms_norm(tx, [40], tw_, 1e-6)),
        (tw.batch_norm, (None, None, w, b), functional.batch_norm(tx, None, None, tw_, tb, training=True)),
        (tw.batch_norm, (b, w, w, b), functional.batch_norm(tx, tb, tw_, tw_, tb)),  # A negative variance is NaN.
    ]
    for op, args, expected in calls:
        for label, result in every_way(op, x, *args):
            np.testing.assert_allclose(result, expected.numpy(), 1e-12, 1e-12, err_msg=f"{op.__name__}, {label}")


@pytest.mark.parametrize("name", ["relu", "silu", "gelu", "leaky_relu", "tanh", "hardswish", "mish"])
def test_the_activation_follows_the_bias(name: str) -> None:
    calls: list[tuple[Operator, tuple[Any, ...]]] = [
        (tw.layer_norm, (40, W, B)),
        (tw.rms_norm, (40, W)),
        (tw.batch_norm, (None, None, W[:5], B[:5])),
        (tw.group_norm, (5, W[:5], B[:5])),
    ]
    for op, args in calls:
        plain = op(X.astype(np.float64), *args)
        expected = getattr(functional, name)(torch.from_numpy(plain)).numpy()
        for label, result in every_way(op, X, *args, activation=name):
            assert_accurate(result, expected, f"{op.__name__}, {label}", plain)


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=20)
@given(shape=shapes(2, 4, 6000), which=st.integers(0, 3), data=st.data())
def test_an_epilogue_finds_its_operands_in_any_view(
    dtype: str, shape: tuple[int, ...], which: int, data: st.DataObject
) -> None:
    x, residual = (draw_view(data, normal(shape, dtype, seed=seed)) for seed in (0, 1))
    scale = normal(tuple(length if data.draw(st.booleans()) else 1 for length in shape[1:]), dtype, 1, seed=2)
    calls: list[tuple[Operator, tuple[Any, ...]]] = [
        (tw.layer_norm, (shape[-2:], normal(shape[-2:], "float32", 1, seed=3))),
        (tw.rms_norm, (shape[-1],)),
        (tw.batch_norm, ()),
        (tw.group_norm, (next(groups for groups in (3, 2, 1) if shape[1] % groups == 0),)),
    ]
    op, args = calls[which]
    plain = op(x.astype(np.float64), *args, eps=4, backend="reference")
    expected = np.maximum(plain, 0) * widen(scale) + widen(residual)
    size = np.abs(plain).max() * np.abs(widen(scale)) + np.abs(widen(residual))
    epilogue = (lambda y, s, r: y * s + r, scale, residual)
    for label, result in every_way(op, x, *args, eps=4, activation="relu", epilogue=epilogue):
        assert_accurate(result, expected, label, size)


def test_a_transposed_view_keeps_its_memory_order() -> None:
    assert tw.layer_norm(X.swapaxes(1, 2), 5).swapaxes(1, 2).flags.c_contiguous


@pytest.mark.parametrize("shape", [(0, 4), (3, 0)])
def test_empty_arrays(shape: tuple[int, int]) -> None:
    x = np.ones(shape, np.float32)
    assert tw.layer_norm(x, shape[1]).shape == tw.rms_norm(x, shape).shape == tw.batch_norm(x).shape == shape


@pytest.mark.parametrize(
    ("op", "args", "message"),
    [
        (tw.layer_norm, (5,), r"layer_norm: normalized_shape is \(5,?\).*whose shape is \(3, 5, 40\)"),
        (tw.layer_norm, ((),), "layer_norm: normalized_shape"),
        (tw.rms_norm, ((1, 3, 5, 40),), r"rms_norm: normalized_shape is \(1, 3, 5, 40\)"),
        (tw.layer_norm, ((5, 40), W), r"weight has shape \(40,?\), but must have the normalized_shape: \(5, 40\)"),
        (tw.rms_norm, (40, W, -1), "rms_norm: eps is -1"),
        (tw.batch_norm, (W[:5],), "batch_norm: mean is given without variance"),
        (tw.batch_norm, (None, W[:5]), "batch_norm: variance is given without mean"),
        (tw.batch_norm, (W, W), r"mean has shape \(40,?\), but must have one element per channel"),
    ],
)
def test_bad_arguments_are_named(op: Operator, args: tuple[Any, ...], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        op(X, *args)


@pytest.mark.parametrize(("op", "args"), [(tw.layer_norm, (40,)), (tw.rms_norm, (40,)), (tw.batch_norm, ())])
def test_ascend_refuses_them_by_name(op: Operator, args: tuple[Any, ...]) -> None:
    with pytest.raises(NotImplementedError, match=f"{op.__name__}.*only group_norm"):
        op(X, *args, backend="ascend910b-sim")
