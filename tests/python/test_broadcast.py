import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from support import MOVED_DTYPES, Operator, assert_same_bits, check_moves, draw_view, every_way, random_bits, shapes


def draw_smaller(data: st.DataObject, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape that broadcasts to the given one."""
    kept = shape[data.draw(st.integers(0, len(shape)), label="axes left out") :]
    return tuple(data.draw(st.sampled_from([length, 1])) for length in kept)


@pytest.mark.parametrize("dtype", MOVED_DTYPES)
@given(shape=shapes(), data=st.data())
def test_broadcast_to_matches_numpy(dtype: str, shape: tuple[int, ...], data: st.DataObject) -> None:
    x = draw_view(data, random_bits(draw_smaller(data, shape), dtype))
    check_moves(data, np.broadcast_to(x, shape), tw.broadcast_to, x, shape)


@given(whole=shapes(), data=st.data())
def test_expand_broadcasts_both_ways(whole: tuple[int, ...], data: st.DataObject) -> None:
    x = draw_view(data, random_bits(draw_smaller(data, whole), "float32"))
    shape = draw_smaller(data, whole)
    check_moves(data, np.broadcast_to(x, np.broadcast_shapes(x.shape, shape)), tw.expand, x, shape)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("small", "shape"),
    [
        ((), (1_000_003,)),
        ((769,), (1001, 769)),
        ((1001, 1), (1001, 769)),
        ((100_003, 1), (100_003, 3)),
        ((3,), (100_003, 3)),
        ((4, 1, 1, 127), (4, 12, 127, 127)),
        ((33, 1, 35, 1), (33, 17, 35, 19)),
    ],
    ids=str,
)
def test_sizes_that_are_split_over_threads(small: tuple[int, ...], shape: tuple[int, ...], dtype: str) -> None:
    x = random_bits(small, dtype)
    expected = np.broadcast_to(x, shape).copy()
    for label, y in every_way(tw.broadcast_to, x, shape):
        assert_same_bits(y, expected, label)


@pytest.mark.parametrize("op", [tw.broadcast_to, tw.expand])
class TestBothRules:
    def test_minus_one_keeps_an_axis(self, op: Operator) -> None:
        x = torch.arange(3).reshape(3, 1)
        assert torch.equal(op(x, (2, -1, 4)), x.expand(2, -1, 4))
        assert op(x, (-1, -1, -1)).shape == (1, 3, 1)

    def test_one_integer_is_a_shape(self, op: Operator) -> None:
        assert op(np.int8(7), 3).tolist() == [7, 7, 7]

    def test_length_one_may_become_zero(self, op: Operator) -> None:
        assert op(np.ones((1, 3)), (0, 3)).shape == (0, 3)

    def test_result_is_a_copy(self, op: Operator) -> None:
        x = np.ones(3)
        assert not np.shares_memory(op(x, (3,)), x)

    @pytest.mark.parametrize("shape", [(2, 4), (2, 0), (-2, 3), (2**62, 2**62, 2, 3)])
    def test_bad_shape_is_refused(self, op: Operator, shape: tuple[int, ...]) -> None:
        with pytest.raises(ValueError, match=rf"^{op.__name__}: "):
            op(np.ones((2, 3)), shape)


@pytest.mark.parametrize("shape", [(2, 1), (3,)])
def test_only_expand_takes_a_smaller_shape(shape: tuple[int, ...]) -> None:
    x = np.ones((2, 3))
    assert tw.expand(x, shape).shape == (2, 3)
    with pytest.raises(ValueError, match=r"^broadcast_to: .*shape"):
        tw.broadcast_to(x, shape)
