from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from support import BACKENDS, MOVED_DTYPES, check_exact, draw_view, random_bits, shapes

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
PLAN_CALLS = [(tw.take, (X, np.array([[2, 0], [-1, 1]])), {"axis": 1})]


@pytest.mark.parametrize("dtype", MOVED_DTYPES)
@given(shape=shapes(1, 4, 1000), index_shape=shapes(0, 3, 40), data=st.data())
def test_any_axis_of_any_views(
    dtype: str, shape: tuple[int, ...], index_shape: tuple[int, ...], data: st.DataObject
) -> None:
    axis = data.draw(st.integers(-len(shape), len(shape) - 1), label="axis")
    index_type = data.draw(st.sampled_from(["int32", "int64"]), label="index type")
    x = draw_view(data, random_bits(shape, dtype))
    indices = draw_view(data, np.random.default_rng(0).integers(-shape[axis], shape[axis], index_shape, index_type))
    expected = np.take(x, indices.ravel(), axis).reshape((*shape[:axis], *index_shape, *shape[axis:][1:]))
    check_exact(data, expected, tw.take, x, indices, axis)


def test_embeddings_as_pytorch_looks_them_up() -> None:
    table, tokens = torch.arange(70.0).view(10, 7), torch.tensor([[3, 3, 9], [0, 1, 2]])
    assert torch.equal(tw.take(table, tokens), torch.nn.functional.embedding(tokens, table))


def test_offsets_beyond_32_bits() -> None:
    x = np.broadcast_to(np.arange(3, dtype=np.uint8), (2**40, 3))
    assert tw.take(x, np.array([2**40 - 1, -(2**40)])).tolist() == [[0, 1, 2]] * 2


def test_no_indices() -> None:
    assert tw.take(X[:, :0], np.zeros((0, 5), np.int32), 1).shape == (2, 0, 5, 4)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("index", [3, -4, 2**32, 2**63 - 1, -(2**63)])
def test_an_index_out_of_range_is_named_and_nothing_is_written(backend: str, index: int) -> None:
    out = np.full((2, 2, 2, 4), 7, np.float32)
    with pytest.raises(ValueError, match=rf"take: indices\[1, 0\] is {index}, but must be -3 to 2"):
        tw.take(X, np.array([[0, 1], [index, 2]]), 1, out=out, backend=backend)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("x", "indices", "axis", "message"),
    [
        (X, np.array(2), 0, "indices is 2, but must be -2 to 1"),
        (X, np.zeros(2, np.float32), 0, "indices has dtype float32, but must be int32 or int64"),
        (X, np.array([0]), -4, "axis is -4, but must be -3 to 2"),
        (X[:0], np.array([0]), 0, r"x has shape \(0, 3, 4\), but axis 0 must not be empty"),
        (np.zeros(()), np.array([0]), 0, r"x has shape \(\), but must have an axis"),
        (X, np.zeros((1,) * 31, np.int32), 0, "x has 3 axes and indices has 31"),
    ],
)
def test_bad_arguments(x: Any, indices: Any, axis: int, message: str) -> None:
    with pytest.raises(TypeError if "dtype" in message else ValueError, match=f"take: {message}"):
        tw.take(x, indices, axis)
