"""What pad and pad_grad compute. How their arguments are read is in test_pad_arguments.py."""

import math
from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from support import (
    FLOATS,
    MOVED_DTYPES,
    Array,
    Operator,
    assert_same_bits,
    check_exact,
    draw_view,
    every_way,
    random_bits,
    shapes,
    whole_numbers,
)

Pads = list[tuple[int, int]]
MODES = ["constant", "reflect", "symmetric", "edge", "circular"]


def sources(shape: tuple[int, ...], pads: Pads, mode: str) -> Array:
    """By numpy.pad, the flat index that each padded cell is read from, or -1 for the constant."""
    cells: Any = np.arange(math.prod(shape)).reshape(shape)
    keywords: Any = {"constant_values": -1} if mode == "constant" else {"mode": mode.replace("circular", "wrap")}
    for axis, (before, after) in enumerate(pads):
        widths = [(max(before, 0), max(after, 0)) if other == axis else (0, 0) for other in range(len(shape))]
        cells = np.pad(cells, widths, **keywords)
        cells = cells.take(np.arange(max(-before, 0), cells.shape[axis] + min(after, 0)), axis)
    return np.asarray(cells)


def adjoint(grad: Array, shape: tuple[int, ...], pads: Pads, mode: str) -> Array:
    sums = np.zeros(math.prod(shape) + 1, np.complex128 if grad.dtype.kind == "c" else np.float64)
    np.add.at(sums, sources(shape, pads, mode).ravel(), grad.astype(sums.dtype).ravel())
    return sums[:-1].reshape(shape)


def draw_pads(data: st.DataObject, shape: tuple[int, ...]) -> Pads:
    """None, short ones, crops, and some that go round the axis several times."""
    pads = []
    room = 60_000 // math.prod(shape)
    for length in shape:
        longest = min(3 * length + 40, (room - 1) * length // 2)
        width = st.integers(0, min(3, longest)) | st.integers(-length, longest)
        before, after = data.draw(st.just((0, 0)) | st.tuples(width, width), label="pad")
        pads.append((before, max(after, -length - before)))
        room //= -(-(length + max(before, 0) + max(pads[-1][1], 0)) // length)
    return pads


@pytest.mark.parametrize("mode", MODES)
@given(shape=shapes(0, 5, 3000), dtype=st.sampled_from(MOVED_DTYPES), data=st.data())
def test_any_pads_of_any_view(mode: Any, shape: tuple[int, ...], dtype: str, data: st.DataObject) -> None:
    x = draw_view(data, random_bits(shape, dtype))
    pads = draw_pads(data, shape)
    fill = random_bits([1], dtype) if data.draw(st.booleans(), label="filled") else np.zeros(1, dtype)
    expected = np.concatenate([x.ravel(), fill])[sources(shape, pads, mode).ravel()]
    padded_shape = [length + sum(pad) for length, pad in zip(shape, pads, strict=True)]
    check_exact(data, expected.reshape(padded_shape), tw.pad, x, pads, mode, fill.reshape(()))


@pytest.mark.parametrize("mode", MODES)
@given(shape=shapes(0, 5, 3000), dtype=st.sampled_from([*FLOATS, "complex64", "complex128"]), data=st.data())
def test_gradient_of_any_view(mode: Any, shape: tuple[int, ...], dtype: str, data: st.DataObject) -> None:
    pads = draw_pads(data, shape)
    padded_shape = sources(shape, pads, mode).shape
    grad = whole_numbers(padded_shape, dtype, data.draw(st.integers(0, 3), label="seed"))
    if grad.dtype.kind == "c":
        grad.imag = whole_numbers(padded_shape, np.float64, 4)
    grad = draw_view(data, grad)
    check_exact(data, adjoint(grad, shape, pads, mode).astype(dtype), tw.pad_grad, grad, pads, mode)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "circular"])
@pytest.mark.parametrize(
    ("shape", "memory_format"),
    [
        ((2, 3, 5000), torch.contiguous_format),
        ((4, 40, 14, 14), torch.contiguous_format),
        ((2, 3, 150, 201), torch.channels_last),
        ((2, 35, 20, 21), torch.channels_last),
        ((2, 5, 9, 10, 11), torch.channels_last_3d),
    ],
    ids=str,
)
def test_agrees_with_pytorch(mode: Any, shape: tuple[int, ...], memory_format: torch.memory_format) -> None:
    x = torch.from_numpy(whole_numbers(shape, np.float32)).contiguous(memory_format=memory_format).requires_grad_()
    spatial = [(1, 3), (2, 0), (4, 4)][: x.ndim - 2]
    expected = torch.nn.functional.pad(
        x, [n for pad in spatial[::-1] for n in pad], mode.replace("edge", "replicate")
    )
    grad = torch.from_numpy(whole_numbers(expected.shape, np.float32, 2)).contiguous(memory_format=memory_format)
    (dx,) = torch.autograd.grad(expected, x, grad)
    calls: list[tuple[Operator, torch.Tensor, torch.Tensor]] = [
        (tw.pad, x.detach(), expected),
        (tw.pad_grad, grad, dx),
    ]
    for op, argument, wanted in calls:
        for label, result in every_way(op, argument, [(0, 0), (0, 0), *spatial], mode):
            assert result.is_contiguous(memory_format=memory_format), label
            assert torch.equal(result, wanted), label


@pytest.mark.parametrize(
    ("mode", "padded", "dx"),
    [
        ("reflect", [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3], [3, 6, 3]),
        ("symmetric", [2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1], [4, 4, 4]),
        ("circular", [2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1], [4, 4, 4]),
    ],
)
def test_pads_longer_than_the_axis(mode: str, padded: list[int], dx: list[int]) -> None:
    for label, y in every_way(tw.pad, np.array([1, 2, 3], np.float32), (5, 4), mode):
        assert y.tolist() == padded, label
    for label, result in every_way(tw.pad_grad, np.ones(12, np.float32), (5, 4), mode):
        assert result.tolist() == dx, label


@pytest.mark.parametrize("value", [9007199254740993, 2**63 - 1, -(2**63)])
def test_integer_fill_is_exact(value: int) -> None:
    for label, y in every_way(tw.pad, np.array([1], np.int64), (1, 0), value=value):
        assert y.tolist() == [value, 1], label


def test_crop_and_extend_together() -> None:
    for label, y in every_way(tw.pad, np.array([1, 2, 3, 4], np.float32), (-2, 3), "reflect"):
        assert y.tolist() == [3, 4, 3, 2, 1], label
    x = np.arange(1, 33, dtype=np.float32).reshape(4, 2, 1, 2, 2)
    planes = np.array([[3, 4, 3, 4], [1, 2, 1, 2], [3, 4, 3, 4]]) + np.arange(0, 32, 4).reshape(4, 2, 1, 1, 1)
    out = np.empty(planes.shape, np.float32)
    for label, _ in every_way(tw.pad, x, [(0, 0)] * 3 + [(-1, 2), (2, 0)], "circular", out=out):
        assert_same_bits(out, planes.astype(np.float32), label)


@pytest.mark.parametrize(("dtype", "before"), [("bfloat16", 511), ("float16", 4095)])
def test_16_bit_gradient_is_summed_in_float32(dtype: str, before: int) -> None:
    for label, dx in every_way(tw.pad_grad, np.ones(before + 2, dtype), (before, 0), "edge"):
        assert_same_bits(dx, np.array([before + 1, 1], dtype), label)


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize(
    ("shape", "pads"),
    [((2,), [(300_000, 100_000)]), ((2, 9), [(50_000, 0), (0, 0)]), ((2, 2), [(600, 0), (0, 600)])],
    ids=["row", "columns", "corner"],
)
def test_long_sums_do_not_stall(mode: str, shape: tuple[int, ...], pads: Pads) -> None:
    grad = np.full(sources(shape, pads, mode).shape, 0.1, np.float32)
    expected = adjoint(grad, shape, pads, mode)
    for label, dx in every_way(tw.pad_grad, grad, pads, mode):
        assert np.abs(dx - expected).max() <= 4e-6 * expected.max(), label


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "pads", "padded_shape"),
    [((0, 3), [(0, 0), (1, 2)], (0, 6)), ((2, 3), [(1, 1), (-1, -2)], (4, 0)), ((3,), [(0, -3)], (0,))],
)
def test_empty_results(mode: str, shape: tuple[int, ...], pads: Pads, padded_shape: tuple[int, ...]) -> None:
    for label, y in every_way(tw.pad, np.ones(shape), pads, mode):
        assert y.shape == padded_shape, label
    for label, dx in every_way(tw.pad_grad, np.ones(padded_shape), pads, mode, out=np.empty(shape)):
        assert_same_bits(dx, np.zeros(shape), label)


def test_only_a_constant_extends_an_empty_axis() -> None:
    for label, y in every_way(tw.pad, np.ones((0, 2)), 1, value=5):
        assert_same_bits(y, np.full((2, 4), 5.0), label)
    for label, dx in every_way(tw.pad_grad, np.ones((2, 4)), 1):
        assert dx.shape == (0, 2), label
    with pytest.raises(ValueError, match=r"^pad: pads .*axis 0 is empty"):
        tw.pad(np.ones((0, 2)), 1, "edge")
