"""Resizing against PyTorch's interpolate on row-major tensors."""

from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from accuracy import assert_accurate, normal
from support import FLOATS, MOVED_DTYPES, Array, assert_same_bits, check_exact, draw_view, every_way, random_bits

X = normal((2, 3, 7, 8), "float32")
PLAN_CALLS = [(tw.resize, (X,), {"scale": (2, 1.5), "mode": "linear"})]

# With these, rounding decides cells, or the result has the length that another scale gives.
SCALES = [1, 2, 3, 0.5, 1 / 3, 0.7, 1.1, 1.01, 2.01, 2.3]


def by_torch(x: Array, size: Any = None, scale: Any = None, mode: str = "nearest", **options: Any) -> Array:
    if mode == "linear":
        mode = {3: "linear", 4: "bilinear", 5: "trilinear"}[x.ndim]
    result: Array = torch.nn.functional.interpolate(torch.tensor(x.copy()), size, scale, mode, **options).numpy()
    return result


def draw_call(data: st.DataObject) -> tuple[tuple[int, ...], dict[str, Any]]:
    """A shape, and its `size` or `scale`."""
    rank = data.draw(st.integers(1, 3), label="spatial axes")
    longest = {1: 300, 2: 50, 3: 9}[rank]
    lengths = [data.draw(st.integers(1, longest), label="length") for _ in range(rank)]
    shape = (
        data.draw(st.integers(1, 2), label="images"),
        data.draw(st.sampled_from([2, 3, 17]), label="channels"),
        *lengths,
    )
    if data.draw(st.booleans(), label="by size"):
        return shape, {"size": [data.draw(st.integers(1, 2 * longest), label="size") for _ in lengths]}
    scales = [data.draw(st.sampled_from([s for s in SCALES if s * n >= 1]), label="scale") for n in lengths]
    return shape, {"scale": scales}


@given(st.data())
def test_nearest_moves_any_type_as_torch_moves_float32(data: st.DataObject) -> None:
    shape, options = draw_call(data)
    x = draw_view(data, random_bits(shape, data.draw(st.sampled_from(MOVED_DTYPES), label="dtype")))
    places = by_torch(np.arange(x.size, dtype=np.float32).reshape(shape), **options).astype(np.int64)
    check_exact(data, x.ravel()[places], tw.resize, x, **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_nearest_rounds_positions_as_torch_does(dtype: str, rank: int) -> None:
    lead = [1] * (rank - 1)
    for length in range(4, 100, 5):
        x = np.arange(length, dtype=dtype).reshape(1, 1, *lead, length)
        for options in [{"size": [*lead, size]} for size in range(2, 200, 4)] + [
            {"scale": [*lead, s]} for s in SCALES
        ]:
            assert_same_bits(tw.resize(x, **options), by_torch(x, **options), f"{length} by {options}")


@given(st.data())
def test_linear_matches_torch(data: st.DataObject) -> None:
    shape, options = draw_call(data)
    options |= {"mode": "linear", "align_corners": data.draw(st.booleans(), label="align_corners")}
    x = draw_view(data, normal(shape, data.draw(st.sampled_from(FLOATS), label="dtype")))
    wide = x.astype(np.float64 if x.dtype == np.float64 else np.float32)
    expected = by_torch(wide, **options).astype(np.float64)
    # Whether PyTorch rounds a position once or twice depends on its build. An ulp of the position covers that.
    slope = 2 * np.abs(wide).max() * sum(shape[2:]) * 2.0**-23
    for label, result in every_way(tw.resize, x, **options):
        assert result.dtype == x.dtype
        assert_accurate(result, expected, label, np.full_like(expected, np.abs(wide).max()), extra=slope)


@pytest.mark.parametrize(
    "options",
    [{"scale": 2}, {"scale": 0.5}, {"size": (6, 20)}, {"size": (6, 10)}, {"size": (11, 19), "align_corners": True}],
    ids=repr,
)
def test_linear_spreads_infinities_and_nans_as_torch_does(options: dict[str, Any]) -> None:
    x = normal((1, 18, 6, 10), "float32")
    x[0, 0, 1, 1], x[0, 1, 5, 9], x[0, 2, 2, 4], x[0, 17, 3, 3], x[0, 17, 3, 4] = (
        np.inf,
        np.inf,
        np.nan,
        np.inf,
        -np.inf,
    )
    expected = by_torch(x, mode="linear", **options)
    for view in (x, x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)):
        for label, result in every_way(tw.resize, view, mode="linear", **options):
            np.testing.assert_allclose(result, expected, atol=1e-5, err_msg=label)


def test_an_axis_too_long_for_float32_positions_skips_no_cell() -> None:
    x = (np.arange(2**23 + 99) % 251).astype(np.uint8).reshape(1, 1, -1)
    assert_same_bits(tw.resize(x, scale=2), x.repeat(2, 2))


def test_results_keep_the_layout_and_the_memory_order() -> None:
    last = np.ascontiguousarray(X.transpose(0, 2, 3, 1))
    assert_same_bits(tw.resize(last, scale=(2, 3), layout="channels_last"), last.repeat(2, 1).repeat(3, 2))
    assert tw.resize(last.transpose(0, 3, 1, 2), 9).transpose(0, 2, 3, 1).flags.c_contiguous
    assert tw.resize(X[:, :0], 9).shape == (2, 0, 9, 9)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X, {}, "exactly one of them must be given"),
        (X, {"size": 4, "scale": 2}, "exactly one of them must be given"),
        (X, {"size": (4, 0)}, r"resize: size is \(4, 0\), but its entries must be 1 to"),
        (X, {"scale": (1, 2, 3)}, "one for each of the 2 spatial axes"),
        (X, {"scale": 0.1}, r"must make 1 to 2\^60 cells of the 7 of spatial axis 0"),
        (X, {"scale": float("nan")}, r"scale is \(nan,\)"),
        (X, {"size": 2**40}, r"would exceed 2\^60 bytes"),
        (X, {"size": 4, "align_corners": True}, "must be false when mode is 'nearest'"),
        (X, {"size": 4, "mode": "cubic"}, "mode is 'cubic'"),
        (X.astype(np.uint8), {"size": 4, "mode": "linear"}, "x has dtype uint8"),
        (X[..., :0], {"scale": 2}, "none may be 0"),
    ],
)
def test_refusals(x: Array, options: dict[str, Any], message: str) -> None:
    with pytest.raises(TypeError if "dtype" in message else ValueError, match=message):
        tw.resize(x, **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_region_of_the_largest_number_stays_finite(dtype: str, layout: str, rank: int) -> None:
    x = np.full((1, *[17] * (rank + 1)), np.finfo(dtype).min, dtype)
    for label, y in every_way(tw.resize, x, (23, 11, 29)[:rank], mode="linear", layout=layout):
        np.testing.assert_allclose(y, x.flat[0], rtol=8 * np.finfo(dtype).eps, err_msg=label)
