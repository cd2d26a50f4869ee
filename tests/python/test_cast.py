from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from number_formats import (
    DTYPES,
    HIFLOAT8_VALUES,
    INTEGERS,
    NARROW_FLOATS,
    all_codes,
    exact,
    expected_cast,
    ladder,
    storage,
)
from support import Array, assert_same_bits, draw_view, every_way, layouts, random_bits, shapes


def hard_integers(dtype: str) -> Array:
    """Each side of every power of two, and of the ties of each float's precision, where rounding twice shows."""
    ties = [
        2**power + (odd << power >> bits)
        for power in range(64)
        for bits in (2, 3, 4, 8, 11, 24, 53)
        for odd in (0, 1, 3)
    ]
    values = {sign * (tie + nudge) for tie in ties for nudge in (-1, 0, 1) for sign in (1, -1)}
    limits = np.iinfo(dtype)
    return np.array(sorted(value for value in values if limits.min <= value <= limits.max), dtype)


def hard_floats(dtype: str) -> Array:
    """The ties of the narrow floats and the limits of the integers, each with its two neighbours."""
    points = [np.array([0, 0.5, 1.5, 2.5, np.inf, np.nan]), 2.0 ** np.arange(-150, 129), 2.0 ** np.arange(65) - 1]
    for narrow in NARROW_FLOATS:
        ties = (ladder(narrow)[:-1] + ladder(narrow)[1:]) / 2
        points += [ties[:200], ties[::61], ties[-200:]]
    with np.errstate(over="ignore"):
        centres = np.concatenate(points).astype(dtype)
        around = [centres, *(np.nextafter(centres, np.array(end, dtype)) for end in (0, np.inf))]
    return np.concatenate([*around, *(-values for values in around)])


@cache
def sources(dtype: str) -> Array:
    """Every value of a type of 8 or 16 bits; the hard ones of a wider type, and random ones."""
    if dtype == "bool":
        return np.tile([False, True, True], 50)
    if storage(dtype).itemsize <= 2:
        return all_codes(dtype)
    if dtype.startswith("complex"):
        parts = sources("float32" if dtype == "complex64" else "float64")
        return np.stack([parts, np.roll(parts, 1)], axis=1).view(dtype).ravel()
    hard = hard_integers(dtype) if dtype in INTEGERS else hard_floats(dtype)
    return np.concatenate([hard, random_bits([2001], dtype)])


def assert_same_values(actual: Array, expected: Array, inputs: Array, label: str) -> None:
    """Zeros must have the same sign; any NaN will do for a NaN."""
    for got, wanted in ((actual.real, expected.real), (actual.imag, expected.imag)):
        same = ((got == wanted) & (np.signbit(got) == np.signbit(wanted))) | (np.isnan(got) & np.isnan(wanted))
        assert same.all(), f"{label}: {inputs[~same][:5]} gave {got[~same][:5]}, not {wanted[~same][:5]}"


@pytest.mark.parametrize("target", DTYPES)
@pytest.mark.parametrize("source", DTYPES)
def test_every_pair_of_types(source: str, target: str) -> None:
    stored = sources(source)
    expected = expected_cast(stored, source, target)
    for label, y in every_way(tw.cast, tw.view_as(stored, source), target):
        assert str(y.dtype) == target
        assert_same_values(exact(np.asarray(y), target), expected, stored, label)


@pytest.mark.parametrize("target", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_match_ml_dtypes_and_pytorch(target: str) -> None:
    x = sources("float32")
    y = exact(tw.cast(x, target), target)
    with np.errstate(over="ignore", invalid="ignore"):
        assert_same_values(y, exact(x.astype(storage(target)), target), x, "ml_dtypes")
    # Versions of PyTorch differ on whether float8_e4m3fn saturates.
    x = x[~np.isnan(y)]
    ours, theirs = tw.cast(torch.from_numpy(x), target), torch.from_numpy(x).to(getattr(torch, target))
    assert ours.dtype == theirs.dtype
    assert torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8))


def test_hifloat8_landmarks() -> None:
    x = np.array(
        [0.0, -0.0, np.nan, np.inf, -np.inf, 40959, 40960, 1, 1.0625, -1.0625, 2.0**-22, 2.0**-23, 2.0**-24]
    )
    codes = [0x00, 0x00, 0x80, 0x6F, 0xEF, 0x6E, 0x6F, 0x08, 0x09, 0x89, 0x01, 0x01, 0x00]
    assert tw.view_as(tw.cast(x, "hifloat8"), "uint8").tolist() == codes
    assert HIFLOAT8_VALUES[[0x6E, 0x08, 0x09, 0x01]].tolist() == [32768, 1, 1.125, 2.0**-22]


@given(shape=shapes(), data=st.data())
def test_any_view(shape: tuple[int, ...], data: st.DataObject) -> None:
    types = st.sampled_from(["uint8", "int64", "float16", "bfloat16", "float32", "float64"])
    source, target = data.draw(types, label="source"), storage(data.draw(types, label="target"))
    x = draw_view(data, random_bits(shape, "uint8").astype(storage(source)))
    expected = x.astype(np.float64).astype(target)
    for label, y in every_way(tw.cast, x, target):
        assert_same_bits(y, expected, label)
    layout = data.draw(layouts(len(shape)), label="layout of out")
    (out, buffer), (_, expected_buffer) = layout.place(expected), layout.place(expected)
    for label, _ in every_way(tw.cast, x, target, out=out):
        assert_same_bits(buffer, expected_buffer, label)


def test_size_that_is_split_over_threads() -> None:
    x = np.random.default_rng(0).standard_normal(2_000_003, np.float32)
    for label, y in every_way(tw.cast, x, "bfloat16"):
        assert_same_bits(y, x.astype(ml_dtypes.bfloat16), label)


def test_memory_order_is_kept() -> None:
    x = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert tw.cast(x, "float16").stride() == x.stride()
    assert tw.cast(np.ones((3, 4), order="F"), "int8").flags.f_contiguous


def test_empty() -> None:
    assert_same_bits(tw.cast(np.empty((3, 0)), "int8"), np.empty((3, 0), np.int8))


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        (np.float16, "float16"),
        (np.dtype("i8"), "int64"),
        (float, "float64"),
        (bool, "bool"),
        (ml_dtypes.bfloat16, "bfloat16"),
        (torch.bfloat16, "bfloat16"),
        (torch.complex64, "complex64"),
    ],
    ids=repr,
)
def test_dtype_may_be_any_librarys(dtype: Any, name: str) -> None:
    assert tw.cast(np.ones(3), dtype).dtype == storage(name)
    assert tw.cast(torch.ones(3), dtype).dtype == getattr(torch, name)


@pytest.mark.parametrize("dtype", ["float", "i8", "opaque", ""])
def test_unknown_name_is_refused(dtype: str) -> None:
    with pytest.raises(ValueError, match=rf"^cast: dtype is '{dtype}'; it must be one of bool, .*hifloat8"):
        tw.cast(np.ones(3), dtype)


@pytest.mark.parametrize(
    "dtype", [None, 4, str, np.dtype(">f4"), np.floating, torch.complex32, np.ones(1)], ids=repr
)
def test_what_is_no_numeric_dtype_is_refused(dtype: Any) -> None:
    with pytest.raises(TypeError, match=r"^cast: dtype is "):
        tw.cast(np.ones(3), dtype)
