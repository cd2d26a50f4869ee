from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import tilewright as tw
from accuracy import assert_accurate, normal, widen
from support import FLOATS, assert_same_bits, draw_view, every_way

A, B, BIAS = normal((3, 10, 24), "float32"), normal((40, 24), "float32", seed=1).T, normal((40,), "float32", seed=2)
PLAN_CALLS = [(tw.matmul, (A, B), {"activation": "relu"})]


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=40)
@given(
    shapes=mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=7, max_dims=3),
    data=st.data(),
)
def test_shapes_and_views_are_as_in_numpy(dtype: str, shapes: Any, data: st.DataObject) -> None:
    a, b = (draw_view(data, normal(shape, dtype, seed=seed)) for seed, shape in enumerate(shapes.input_shapes))
    bias_rank = data.draw(st.integers(0, len(shapes.result_shape)), label="rank of bias")
    bias = normal(shapes.result_shape[len(shapes.result_shape) - bias_rank :], dtype, seed=2)
    expected = np.asarray(widen(a) @ widen(b) + widen(bias))
    size = np.asarray(np.abs(widen(a)) @ np.abs(widen(b)) + np.abs(widen(bias)))
    for label, y in every_way(tw.matmul, a, b, bias):
        assert (y.dtype, y.shape) == (dtype, shapes.result_shape)
        assert_accurate(y, expected, label, size)


def test_linear_layer_is_as_in_pytorch() -> None:
    x, weight, bias = torch.tensor(A), torch.tensor(B.T), torch.tensor(BIAS)
    expected = torch.nn.functional.gelu(torch.nn.functional.linear(x.double(), weight.double(), bias.double()))
    for label, y in every_way(tw.matmul, x, weight.T, bias, activation="gelu"):
        assert_accurate(y.numpy(), expected.numpy(), label)


def test_whole_numbers_give_exact_sums() -> None:
    a, b = normal((30, 700), "float32", scale=30).round(), normal((700, 20), "float32", scale=30, seed=1).round()
    for label, y in every_way(tw.matmul, a, b):
        assert_same_bits(y, (widen(a) @ widen(b)).astype("float32") + 0, label)


def test_sixteen_bit_sums_are_rounded_once_after_a_float32_bias() -> None:
    ones = np.ones((2, 5000), "float16")
    for label, y in every_way(tw.matmul, ones, ones.T, np.array([-4999.75, 1], "float32")):
        assert y.tolist() == [[0.25, 5000]] * 2, label


def test_sums_without_terms_give_the_activated_bias() -> None:
    for label, y in every_way(tw.matmul, A[..., :0], B[:0], BIAS, activation="relu"):
        assert (y == np.maximum(BIAS, 0)).all(), label


@pytest.mark.parametrize("bias", [BIAS, normal((3, 10, 1), "float32")], ids=["by column", "by row"])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_constant_weight_with_an_epilogue(bias: Any, backend: str) -> None:
    residual, b = normal((3, 10, 40), "float32", seed=3), B.copy()[::-1]
    options: dict[str, Any] = {"activation": "relu", "epilogue": (lambda y, r: y - r, residual), "backend": backend}
    once = tw.matmul(A, b, bias, **options)
    assert_accurate(once, np.maximum(widen(A) @ widen(b) + bias, 0) - residual, backend)
    plan = tw.plan(tw.matmul, A, b, bias, constant_weight=True, **options)
    b[:] = 0
    assert_same_bits(plan(A, residual), once)


def test_workspace_does_not_hold_a_varying_weight() -> None:
    b = np.empty((4096, 8192), "float32")
    for rows in (1, 100):
        plan = tw.plan(tw.matmul, np.empty((rows, 4096), "float32"), b)
        assert plan.workspace_bytes < tw.get_num_threads() * 2**20


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ((A, B.T), r"b has shape \(40, 24\), but its last but one axis must have length 24"),
        ((A, BIAS), r"b has shape \(40,?\), but its only axis must have length 24"),
        ((A, np.stack([B, B])), r"b has shape \(2, 24, 40\), but its axes before the last two must broadcast"),
        ((np.float32(1), B), r"a has shape \(\), but must have at least one axis"),
        ((A, B, BIAS[:7]), r"bias has shape \(7,?\), but must broadcast to \(3, 10, 40\)"),
        ((A, B.astype("float64")), "b has dtype float64"),
        ((A, B, BIAS.astype("float16")), "bias has dtype float16"),
        ((A.astype("int32"), B.astype("int32")), "a has dtype int32"),
    ],
)
def test_bad_arguments(arrays: Any, message: str) -> None:
    with pytest.raises((ValueError, TypeError), match=f"matmul: {message}"):
        tw.matmul(*arrays)


def test_an_output_that_overlaps_an_input_is_refused() -> None:
    square = np.ones((8, 8), "float32")
    with pytest.raises(ValueError, match="overlap"):
        tw.matmul(square, square.copy(), out=square)
