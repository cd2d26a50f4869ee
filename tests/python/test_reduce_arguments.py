from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import torch

import tilewright as tw
from accuracy import assert_accurate, normal
from support import FLOATS, assert_same_bits, misaligned

X = normal((2, 3, 4), "float32")
ONE = np.float32(1)


@pytest.mark.parametrize(
    ("axes", "meaning"),
    [
        (None, (0, 1, 2)),
        ((), (0, 1, 2)),
        (-1, 2),
        (np.int8(1), 1),
        ([2, 0], (0, 2)),
        ((1, -2), 1),
        (range(2), (0, 1)),
    ],
    ids=repr,
)
def test_forms_of_axes(axes: Any, meaning: Any) -> None:
    x = np.arange(24.0).reshape(2, 3, 4)
    assert_same_bits(tw.sum(x, axes), np.asarray(x.sum(meaning)))
    assert_same_bits(tw.lp_norm(-x, 1, axes, True), x.sum(meaning, keepdims=True))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "p",
    [3, 2**70, np.inf, np.int8(-2), Fraction(3, 2), torch.tensor(2.5), np.array(-np.inf)]
    + [kind(1.7) for kind in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.longdouble)],
    ids=repr,
)
def test_any_real_number_is_read_as_a_float(p: Any, dtype: str) -> None:
    x = X.astype(dtype)
    assert_same_bits(tw.lp_norm(x, p), tw.lp_norm(x, float(p)))


def test_floor_is_exact() -> None:
    assert tw.lp_norm(np.zeros(2), floor=0.1) == 0.1
    assert tw.lp_norm(np.zeros(2), floor=np.float32(0.1)) == float(np.float32(0.1))


def test_full_reduction_of_a_tensor_is_a_tensor() -> None:
    x = torch.tensor([3, 4], dtype=torch.bfloat16)
    torch.testing.assert_close(tw.sum(x, dtype=torch.float32), torch.tensor(7.0))
    torch.testing.assert_close(tw.lp_norm_grad(x, tw.lp_norm(x), torch.tensor(5.0)), x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_norm_and_grad_may_be_numpy_scalars(dtype: str) -> None:
    x = np.array([3, -4]).astype(dtype)
    dx = tw.lp_norm_grad(x, tw.lp_norm(x)[()], x.dtype.type(10))
    assert_accurate(dx, np.array([6.0, -8.0]), dtype)


@pytest.mark.parametrize(
    ("op", "arguments", "error", "complaint"),
    [
        (tw.sum, {"x": X.astype(np.int64)}, TypeError, "x has dtype int64"),
        (tw.sum, {"axes": 3}, ValueError, "an entry of axes is 3, but must be -3 to 2"),
        (tw.sum, {"axes": 1.0}, TypeError, "axes is 1.0"),
        (tw.sum, {"keepdims": None}, TypeError, "keepdims is None"),
        (tw.sum, {"dtype": "float64"}, ValueError, "dtype is float64"),
        (tw.sum, {"axes": 0, "out": np.ones((1, 3, 4), np.float32)}, ValueError, r"out has shape .*\(3, 4\)"),
        (tw.sum, {"axes": 0, "out": X[0]}, ValueError, "out overlaps x"),
        (tw.lp_norm, {"x": X.astype("S3"), "p": 1.5}, TypeError, r"x has dtype \|S3"),
        (tw.lp_norm, {"x": misaligned(X), "p": 1.5}, TypeError, "x is misaligned"),
        (tw.lp_norm, {"p": np.nan}, ValueError, "p is nan"),
        (tw.lp_norm, {"p": "fro"}, TypeError, "p is 'fro'"),
        (tw.lp_norm, {"p": None}, TypeError, "p is None"),
        (tw.lp_norm, {"p": (0, 1)}, TypeError, r"p is \(0, 1\)"),
        (tw.lp_norm, {"p": 2j}, TypeError, "p is 2j; it must be a real number"),
        (tw.lp_norm, {"floor": np.nan}, ValueError, "floor is nan"),
        (tw.lp_norm, {"floor": np.ones(2)}, TypeError, "floor is .*one number"),
        (tw.lp_norm, {"out": np.ones(())}, TypeError, "out has dtype float64"),
        (tw.lp_norm_grad, {"norm": ONE, "grad": ONE, "axes": 0}, ValueError, r"norm has shape \(\)"),
        (tw.lp_norm_grad, {"norm": ONE, "grad": X}, ValueError, r"grad has shape \(2, 3, 4\)"),
        (tw.lp_norm_grad, {"norm": np.float64(1), "grad": ONE}, TypeError, "norm has dtype float64"),
        (tw.lp_norm_grad, {"norm": ONE, "grad": 1.0}, TypeError, "grad has type float"),
        (tw.lp_norm_grad, {"norm": ONE, "grad": ONE, "p": np.nan}, ValueError, "p is nan"),
    ],
)
def test_wrong_arguments(op: Any, arguments: dict[str, Any], error: type[Exception], complaint: str) -> None:
    with pytest.raises(error, match=rf"^{op.__name__}: {complaint}"):
        op(**{"x": X, **arguments})
