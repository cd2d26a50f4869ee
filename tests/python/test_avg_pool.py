"""Average and adaptive pooling against PyTorch in float64."""

from typing import Any

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from accuracy import assert_accurate, normal
from support import FLOATS, Array, draw_view, every_way

X = normal((2, 3, 7, 8), "float32")
PLAN_CALLS = [
    (tw.avg_pool, (X,), {"kernel": 3, "stride": 2, "padding": 1, "count_include_pad": False}),
    (tw.adaptive_avg_pool, (X,), {"size": (3, 5)}),
]


def by_torch(name: str, x: Array, *args: Any) -> Array:
    result: Array = getattr(F, f"{name}{x.ndim - 2}d")(torch.tensor(x.astype(np.float64)), *args).numpy()
    return result


def draw_input(data: st.DataObject, least_side: int = 1) -> Array:
    lengths = data.draw(st.lists(st.integers(least_side, 20), min_size=1, max_size=3), label="lengths")
    channels = data.draw(st.sampled_from([1, 3, 17]), label="channels")
    return draw_view(data, normal((2, channels, *lengths), data.draw(st.sampled_from(FLOATS), label="dtype")))


def check_against_torch(name: str, x: Array, *args: Any) -> None:
    expected, size = by_torch(name, x, *args), np.abs(by_torch(name, np.abs(x), *args))
    for label, result in every_way(getattr(tw, name), x, *args):
        assert result.dtype == x.dtype
        assert_accurate(result, expected, label, size)


@given(st.data())
def test_avg_pool_matches_torch(data: st.DataObject) -> None:
    x = draw_input(data)
    kernel = [data.draw(st.integers(1, min(length, 5)), label="kernel") for length in x.shape[2:]]
    stride = [data.draw(st.integers(1, 6), label="stride") for _ in kernel]
    padding = [data.draw(st.integers(0, side // 2), label="padding") for side in kernel]
    flags = data.draw(st.tuples(st.booleans(), st.booleans()), label="ceil_mode and count_include_pad")
    # PyTorch's 1-D function has no divisor.
    divisor = [data.draw(st.sampled_from([None, None, 1, -5]), label="divisor")] if x.ndim > 3 else []
    check_against_torch("avg_pool", x, kernel, stride, padding, *flags, *divisor)


@given(st.data())
def test_adaptive_avg_pool_matches_torch(data: st.DataObject) -> None:
    x = draw_input(data)
    check_against_torch("adaptive_avg_pool", x, [data.draw(st.integers(1, 24), label="size") for _ in x.shape[2:]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"padding": "same"}, [1.5, 3.5, 2.5]),
        ({"padding": "same", "count_include_pad": False}, [1.5, 3.5, 5]),
        ({"padding": [(3, 0)]}, [0, 0.5, 2.5, 4.5]),
        ({"padding": [(3, 0)], "count_include_pad": False}, [0, 1, 2.5, 4.5]),
        ({"ceil_mode": True}, [1.5, 3.5, 5]),
    ],
    ids=repr,
)
def test_paddings_that_torch_lacks(options: dict[str, Any], expected: list[float]) -> None:
    for label, result in every_way(tw.avg_pool, np.array([[[1, 2, 3, 4, 5]]], np.float32), 2, **options):
        assert result.ravel().tolist() == expected, label


def test_a_cell_that_is_not_finite_reaches_only_its_own_windows() -> None:
    x = normal((1, 20, 9, 40), "float32")
    x[0, 0, 0, 0], x[0, 3, 4, 17], x[0, 3, 4, 19], x[0, 19, 8, 39] = np.nan, np.inf, -np.inf, np.inf
    for view in (x, x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)):
        for label, result in every_way(tw.avg_pool, view, 3, 1, 1):
            np.testing.assert_allclose(result, by_torch("avg_pool", x, 3, 1, 1), atol=1e-5, err_msg=label)


def test_results_keep_the_layout_and_the_memory_order() -> None:
    last = np.ascontiguousarray(X.transpose(0, 2, 3, 1))
    expected = by_torch("adaptive_avg_pool", X, (3, 5)).transpose(0, 2, 3, 1)
    assert_accurate(tw.adaptive_avg_pool(last, (3, 5), layout="channels_last"), expected, "layout")
    assert tw.avg_pool(last.transpose(0, 3, 1, 2), 2).transpose(0, 2, 3, 1).flags.c_contiguous
    assert tw.avg_pool(X[:0], 2).shape == (0, 3, 3, 4)


@pytest.mark.parametrize(
    ("op", "x", "options", "message"),
    [
        (tw.avg_pool, X, {"kernel": 2, "divisor_override": 0}, "avg_pool: divisor_override is 0"),
        (tw.avg_pool, X, {"kernel": 9}, "a window of 9 cells must fit spatial axis 0"),
        (tw.avg_pool, X.astype(np.int32), {"kernel": 2}, "x has dtype int32"),
        (tw.adaptive_avg_pool, X[0, 0], {"size": 1}, "with 1 to 3 spatial axes"),
        (tw.adaptive_avg_pool, X, {"size": (1, 0)}, r"size is \(1, 0\), but its entries must be 1 to"),
        (tw.adaptive_avg_pool, X, {"size": (1, 2, 3)}, "one for each of the 2 spatial axes"),
        (tw.adaptive_avg_pool, X, {"size": 2**40}, r"would exceed 2\^60 bytes"),
        (tw.adaptive_avg_pool, X[..., :0], {"size": 1}, "none may be 0"),
    ],
)
def test_refusals(op: Any, x: Array, options: dict[str, Any], message: str) -> None:
    with pytest.raises(TypeError if "dtype" in message else ValueError, match=message):
        op(x, **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("kernel", [3, 5, 7, 11])
def test_the_mean_of_the_largest_numbers_is_finite(dtype: str, layout: str, kernel: int) -> None:
    x = np.full((1, 19, 19, 19), np.finfo(dtype).min, dtype)
    for op, arguments in (tw.avg_pool, (kernel, 2)), (tw.adaptive_avg_pool, (kernel,)):
        for label, y in every_way(op, x, *arguments, layout=layout):
            np.testing.assert_allclose(y, x.flat[0], rtol=8 * np.finfo(dtype).eps, err_msg=label)
