from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from accuracy import assert_accurate, normal, widen
from activations import ACTIVATIONS, activated, activated_by_torch
from support import FLOATS, assert_same_bits, draw_view, every_way, layouts, shapes

INF, NAN = float("inf"), float("nan")


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=30)
@given(shape=shapes(0, 4, 3000), activation=st.sampled_from(ACTIVATIONS), data=st.data())
def test_any_view(dtype: str, shape: tuple[int, ...], activation: Any, data: st.DataObject) -> None:
    x = draw_view(data, normal(shape, dtype))
    expected = activated(widen(x), activation)
    for label, y in every_way(tw.activate, x, activation):
        assert y.dtype == dtype
        assert_accurate(y, expected, label)

    layout = data.draw(layouts(x.ndim), label="layout of out")
    out, buffer = layout.place(x)
    for label, _ in every_way(tw.activate, x, activation, out=out):
        assert_accurate(out, expected, label)
        assert_same_bits(buffer, layout.place(out)[1], f"{label}, around out")


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_tensor_in_place_is_as_in_pytorch(activation: Any) -> None:
    x = torch.tensor(normal((7, 33), "float32")).T
    expected = activated_by_torch(x.double(), activation).numpy().copy()
    assert tw.activate(x, activation).stride() == x.stride()
    assert tw.activate(x, activation, out=x) is x
    assert_accurate(x.numpy(), expected, "in place")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("relu", [0, 0, 0, 1024, INF, NAN]),
        ("silu", [0, 0, 0, 1024, INF, NAN]),
        (("silu", -1), [-INF, -1024, 0, 0, 0, NAN]),
    ],
    ids=str,
)
def test_extremes(dtype: str, activation: Any, expected: list[float]) -> None:
    for label, y in every_way(tw.activate, np.array([-INF, -1024, 0, 1024, INF, NAN]).astype(dtype), activation):
        np.testing.assert_array_equal(widen(y), expected, label)


def test_empty() -> None:
    assert tw.activate(np.zeros((3, 0)), "silu").shape == (3, 0)


@pytest.mark.parametrize(
    ("activation", "error", "complaint"),
    [
        ("swash", ValueError, "activation is 'swash'.*silu"),
        (torch.relu, TypeError, r"activation is .*\(name, slope\)"),
        (("silu",), TypeError, r"activation is \('silu',\)"),
        ((2, "silu"), TypeError, r"activation is \(2, 'silu'\)"),
        (("relu", 0.1), ValueError, "slope is 0.1"),
        (("silu", None), TypeError, "slope is None"),
        (("silu", NAN), ValueError, "slope is nan"),
    ],
)
def test_wrong_activation(activation: Any, error: type[Exception], complaint: str) -> None:
    with pytest.raises(error, match=rf"^activate: {complaint}"):
        tw.activate(np.zeros(3), activation)


def test_only_floats_are_taken() -> None:
    with pytest.raises(TypeError, match=r"^activate: x has dtype int32"):
        tw.activate(np.zeros(3, np.int32), "relu")
