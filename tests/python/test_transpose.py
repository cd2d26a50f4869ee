from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from support import MOVED_DTYPES, assert_same_bits, check_moves, draw_view, every_way, random_bits, shapes


@pytest.mark.parametrize("dtype", MOVED_DTYPES)
@given(shape=shapes(), data=st.data())
def test_any_permutation_of_any_view(dtype: str, shape: tuple[int, ...], data: st.DataObject) -> None:
    x = draw_view(data, random_bits(shape, dtype))
    perm = data.draw(st.permutations(range(x.ndim)), label="perm")
    check_moves(data, x.transpose(perm), tw.transpose, x, perm)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "perm"),
    [
        pytest.param((1031, 1027), (1, 0), id="matrix"),
        pytest.param((2, 3, 225, 223), (0, 2, 3, 1), id="to-channels-last"),
        pytest.param((2, 225, 223, 3), (0, 3, 1, 2), id="to-channels-first"),
        pytest.param((3, 130, 12, 64), (0, 2, 1, 3), id="attention-heads"),
        pytest.param((2, 9, 2, 2, 61, 67), (0, 1, 4, 2, 5, 3), id="pixel-shuffle"),
        pytest.param((2,) * 17, tuple(7 * axis % 17 for axis in range(17)), id="qubits"),
        pytest.param((700, 701), (0, 1), id="copy"),
    ],
)
def test_sizes_that_are_tiled_and_split_over_threads(
    shape: tuple[int, ...], perm: tuple[int, ...], dtype: str
) -> None:
    x = random_bits(shape, dtype)
    expected = x.transpose(perm).copy()
    for label, y in every_way(tw.transpose, x, perm):
        assert_same_bits(y, expected, label)


def test_axes_are_reversed_by_default() -> None:
    x = random_bits((2, 3, 4), "int32")
    assert_same_bits(tw.transpose(x), x.T)


@pytest.mark.parametrize(
    "perm", [(-1, 0, -2), [2, 0, 1], np.array([2, 0, 1]), torch.Size([2, 0, 1]), torch.tensor([2, 0, 1])], ids=repr
)
def test_perm_is_any_sequence_of_integers(perm: Any) -> None:
    x = torch.arange(24).reshape(2, 3, 4)
    assert torch.equal(tw.transpose(x, perm), x.permute(2, 0, 1))


def test_rank_32() -> None:
    x = random_bits((2, 1, 1, 1) * 7 + (3, 1, 1, 5), "int16")
    for label, y in every_way(tw.transpose, x):
        assert_same_bits(y, x.T, label)


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 4, 5)])
def test_empty(shape: tuple[int, ...]) -> None:
    for label, y in every_way(tw.transpose, np.empty(shape)):
        assert y.shape == shape[::-1], label


@pytest.mark.parametrize("perm", [(0,), (0, 0), (0, 2), (-3, 0), (0, 1, 2), ()])
def test_what_is_not_a_permutation_is_refused(perm: tuple[int, ...]) -> None:
    with pytest.raises(ValueError, match=r"^transpose: .*perm"):
        tw.transpose(np.zeros((2, 3)), perm)
