"""Arguments that are wrong for any operator. Each operator's own rules are tested beside it."""

from typing import Any

import numpy as np
import pytest

import tilewright as tw
from support import assert_same_bits

X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize("x", [None, 1.5, [1.0, 2.0], "text"], ids=repr)
def test_input_must_be_an_array(x: Any) -> None:
    with pytest.raises(TypeError, match=rf"^softmax: x has type {type(x).__name__}; it must be a NumPy array"):
        tw.softmax(x)


@pytest.mark.parametrize(
    ("keyword", "value", "error", "allowed"),
    [
        ("axis", None, TypeError, "an integer"),
        ("axis", 1.0, TypeError, "an integer"),
        ("axis", (0, 1), TypeError, "an integer"),
        ("axis", 2**64, ValueError, "64 bits"),
        ("masked", True, TypeError, "a string"),
        ("masked", "one", ValueError, "zero"),
        ("strategy", 0, TypeError, "a string"),
        ("backend", "tpu", ValueError, "reference"),
        ("out", [0.0], TypeError, "NumPy array"),
    ],
    ids=repr,
)
def test_message_names_the_operator_the_argument_and_what_is_allowed(
    keyword: str, value: Any, error: type[Exception], allowed: str
) -> None:
    with pytest.raises(error, match=rf"^softmax: .*{keyword}.*{allowed}"):
        tw.softmax(X, **{keyword: value})


@pytest.mark.parametrize(
    "shape", [None, "", (2.0, 3), {2, 3}, {0: 2, 1: 3}, [[2, 3]], np.ones(2), "é" * 200], ids=type
)
def test_shape_must_be_a_sequence_of_integers(shape: Any) -> None:
    with pytest.raises(TypeError, match=r"^expand: shape is .*sequence of integers"):
        tw.expand(X, shape)


def test_absurdly_long_shape_is_refused_at_once() -> None:
    with pytest.raises(ValueError, match=r"^expand: shape has 1000000000000 entries; at most 32"):
        tw.expand(X, range(10**12))


@pytest.mark.parametrize(
    ("out", "error", "complaint"),
    [
        (np.ones((3, 2), np.float32), ValueError, r"has shape \(3, 2\); it must be \(2, 3\)"),
        (np.ones(6, np.float32), ValueError, r"has shape \(6,?\); it must be \(2, 3\)"),
        (np.ones((), np.float32), ValueError, r"has shape \(\); it must be \(2, 3\)"),
        (np.ones((2, 3)), TypeError, "has dtype float64; it must be float32"),
        (np.ones((2, 3), ">f4"), TypeError, "has dtype >f4; it must be float32"),
        (np.broadcast_to(np.float32(1), (2, 3)), ValueError, "is read-only"),
    ],
    ids=["shape", "rank", "scalar", "dtype", "swapped", "read-only"],
)
def test_wrong_out_is_refused_and_untouched(out: Any, error: type[Exception], complaint: str) -> None:
    with pytest.raises(error, match=rf"^softmax: out {complaint}"):
        tw.softmax(X, out=out)
    with pytest.raises(error, match=rf"^softmax: out {complaint}"):
        tw.plan(tw.softmax, X)(X, out=out)
    assert (out == 1).all()


@pytest.mark.parametrize("strides", [(0, 4), (4, 4)])
def test_out_whose_elements_share_memory_is_refused(strides: tuple[int, int]) -> None:
    out = np.lib.stride_tricks.as_strided(np.ones(6, np.float32), (2, 3), strides)
    with pytest.raises(ValueError, match=r"^softmax: "):
        tw.softmax(X, out=out)


def test_out_that_overlaps_an_input_is_refused_and_untouched() -> None:
    x = np.arange(9.0).reshape(3, 3)
    with pytest.raises(ValueError, match=r"^transpose: .*overlap"):
        tw.transpose(x, out=x)
    with pytest.raises(ValueError, match=r"^softmax: .*overlap"):
        tw.softmax(x[:2], out=x[1:])
    assert_same_bits(x, np.arange(9.0).reshape(3, 3))
