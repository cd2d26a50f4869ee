from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from support import (
    MOVED_DTYPES,
    assert_same_bits,
    check_exact,
    draw_view,
    every_way,
    misaligned,
    random_bits,
    shapes,
)

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
PLAN_CALLS = [(tw.concat, ([X, X[:, :2]],), {"axis": 1})]


@pytest.mark.parametrize("dtype", MOVED_DTYPES)
@given(shape=shapes(1, 4, 2000), lengths=st.lists(st.integers(0, 9), min_size=1, max_size=5), data=st.data())
def test_any_axis_of_any_views(dtype: str, shape: tuple[int, ...], lengths: list[int], data: st.DataObject) -> None:
    axis = data.draw(st.integers(-len(shape), len(shape) - 1), label="axis")
    before, after = shape[:axis], shape[axis:][1:]
    xs = [draw_view(data, random_bits((*before, length, *after), dtype)) for length in lengths]
    check_exact(data, np.concatenate(xs, axis), tw.concat, xs, axis)


def test_misaligned_arrays_join_aligned_ones() -> None:
    for xs in ([X, misaligned(X)], [misaligned(X), X]):
        assert_same_bits(tw.concat(xs, 2), np.concatenate(xs, 2))


def test_thousands_of_pieces() -> None:
    xs = list(random_bits((3000, 7, 1), "float32"))
    for axis in (0, 1):
        for label, y in every_way(tw.concat, xs, axis):
            assert_same_bits(y, np.concatenate(xs, axis), label)


@pytest.mark.parametrize("axis", range(4))
def test_channels_last_tensors_stay_so(axis: int) -> None:
    xs = tuple(x.contiguous(memory_format=torch.channels_last) for x in torch.arange(240.0).view(2, 2, 3, 4, 5))
    y = tw.concat(xs, axis)
    assert torch.equal(y, torch.cat(xs, axis))
    assert y.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    ("xs", "axis", "message"),
    [
        ([], 0, "xs is empty"),
        ([X, X[:1]], 1, r"x1 has shape \(1, 3, 4\), but must have the shape of x0, \(2, 3, 4\), apart from axis 1"),
        ([X, X[0]], 0, r"x1 has shape \(3, 4\)"),
        ([X], 3, "axis is 3, but must be -3 to 2"),
        ([np.zeros(())], 0, r"x0 has shape \(\), but must have an axis"),
    ],
)
def test_bad_arguments(xs: Any, axis: int, message: str) -> None:
    with pytest.raises(ValueError, match=f"concat: {message}"):
        tw.concat(xs, axis)


@pytest.mark.parametrize("dtypes", [("f4", "f8"), ("f4", "i4"), ("f4", "S4"), ("S4", "V4"), ("M8[s]", "M8[ms]")])
def test_types_are_not_mixed(dtypes: tuple[str, str]) -> None:
    with pytest.raises(TypeError, match="concat: x1"):
        tw.concat([np.zeros(2, dtype) for dtype in dtypes])
