"""What max pooling and its gradients compute. How their arguments are read is in test_max_pool_arguments.py."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from support import (
    AWKWARD_LENGTHS,
    FLOATS,
    INTEGERS,
    Array,
    Operator,
    assert_same_bits,
    check_exact,
    draw_view,
    every_way,
    layouts,
    whole_numbers,
)

INF, NAN = float("inf"), float("nan")
LAYOUTS = ["channels_first", "channels_last"]
INDEX_BASES = ["plane", "image", "batch"]
INDEX_DTYPES = ["int32", "int64"]


@dataclass(frozen=True)
class Pooling:
    """A call's shape and options, and by NumPy what it must give."""

    shape: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[tuple[int, int], ...] | str
    dilation: tuple[int, ...]
    ceil_mode: bool = False
    layout: str = "channels_first"

    @property
    def options(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "shape"}

    @property
    def axes(self) -> range:
        first = 2 if self.layout == "channels_first" else 1
        return range(first, first + len(self.kernel))

    def starts(self, index: int) -> Array:
        """Where the windows of a spatial axis start."""
        length, stride = self.shape[self.axes[index]], self.stride[index]
        span = (self.kernel[index] - 1) * self.dilation[index] + 1
        if isinstance(self.padding, str):
            starts = np.arange(0, length, stride)
            return np.asarray(starts - max(starts[-1] + span - length, 0) // 2)
        before, after = self.padding[index]
        starts = np.arange(-before, length + after - span + (stride if self.ceil_mode else 1), stride)
        return starts[:-1] if self.ceil_mode and starts[-1] >= length else starts

    def taps(self) -> Iterator[tuple[tuple[Array, ...], Array]]:
        """For each cell of a window in turn: where it lies for every window, and whether that is inside."""
        starts = [self.starts(index) for index in range(len(self.kernel))]
        for tap in itertools.product(*map(range, self.kernel)):
            positions = [np.arange(length) for length in self.shape]
            for index, axis in enumerate(self.axes):
                positions[axis] = starts[index] + tap[index] * self.dilation[index]
            grid = np.ix_(*positions)
            inside = np.array(True)
            for position, length in zip(grid, self.shape, strict=True):
                inside = inside & (position >= 0) & (position < length)
            yield grid, inside

    def forward(self, x: Array) -> tuple[Array, Array]:
        """The maxima, and the winners' indices in all of x."""
        y = np.array(np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -INF, x.dtype)
        winners = np.array(-1)
        flat = x.ravel()
        for grid, inside in self.taps():
            cells = np.ravel_multi_index(grid, self.shape, mode="clip")
            values = flat[cells]
            with np.errstate(invalid="ignore"):
                wins = inside & ((winners < 0) | (values > y) | (values != values))
            y, winners = np.where(wins, values, y), np.where(wins, cells, winners)
        return y, winners

    def counted_within(self, base: str, winners: Array) -> Array:
        axes = {"plane": self.axes, "image": range(1, len(self.shape)), "batch": range(len(self.shape))}[base]
        # Flattened, because NumPy 2.4 unravels some large arrays with a last axis of length 1 wrongly.
        position = np.unravel_index(np.maximum(winners, 0).ravel(), self.shape)
        indices = np.ravel_multi_index([position[axis] for axis in axes], [self.shape[axis] for axis in axes])
        return np.where(winners < 0, -1, np.reshape(indices, winners.shape))

    def backward(self, grad: Array, winners: Array) -> Array:
        sums = np.zeros(math.prod(self.shape) + 1)
        np.add.at(sums, winners.ravel(), grad.astype(np.float64).ravel())
        return sums[:-1].reshape(self.shape).astype(grad.dtype)


@st.composite
def poolings(draw: st.DrawFn) -> Pooling:
    rank = draw(st.sampled_from([2, 1, 3]))
    images = draw(st.sampled_from([2, 1, 3]))
    room, taps = 20_000 // images, 150
    axes = []
    for _ in range(rank):
        length = draw(st.sampled_from([length for length in AWKWARD_LENGTHS if length <= max(room // 2, 1)]))
        kernel = min(draw(st.sampled_from([2, 3, 1, length]) | st.integers(1, 14)), taps)
        stride = draw(st.sampled_from([kernel, 1, 2, 3, 5]))
        dilation = draw(st.sampled_from([1, 1, 1, 2, 3]))
        span = (kernel - 1) * dilation + 1
        pad = st.integers(0, kernel // 2) | st.integers(0, min(span + 2, 9))
        before, after = draw(st.just((0, 0)) | st.tuples(pad, pad))
        axes.append((length, kernel, stride, (before, max(after, span - length - before)), dilation))
        room, taps = max(room // (length + before + after), 1), taps // kernel
    lengths, kernels, strides, padding, dilations = zip(*draw(st.permutations(axes)), strict=True)
    channels = draw(st.sampled_from([length for length in AWKWARD_LENGTHS if length <= max(room, 3)]))
    layout = draw(st.sampled_from(LAYOUTS))
    shape = (images, channels, *lengths) if layout == "channels_first" else (images, *lengths, channels)
    same = draw(st.integers(0, 4)) == 4
    return Pooling(shape, kernels, strides, "same" if same else padding, dilations, draw(st.booleans()), layout)


def draw_input(data: st.DataObject, shape: tuple[int, ...], dtype: str) -> Array:
    """In any layout: values that mostly differ, or else a few awkward ones, which tie."""
    rng = np.random.default_rng(data.draw(st.integers(0, 3), label="seed"))
    palettes: list[Any]
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        palettes = [rng.integers(low, high, 5000, dtype), [low], [low, low, low + 1], [0, high - 1, high, low]]
    else:
        normal = rng.standard_normal(5000)
        palettes = [normal, [*normal[:50], NAN], [0.0, -0.0, -1], [-INF], [-INF] * 5 + [-1], [NAN, INF, -INF, 0, 1]]
    palette = np.array(palettes[data.draw(st.integers(0, len(palettes) - 1), label="palette")], dtype)
    return draw_view(data, rng.choice(palette, shape))


def draw_gradient(data: st.DataObject, shape: tuple[int, ...], dtype: str) -> Array:
    return draw_view(data, whole_numbers(shape, dtype, data.draw(st.integers(0, 3), label="seed of grad")))


def both_gradients(x: Any, grad: Any, *args: Any, **kwargs: Any) -> Iterator[tuple[str, Any]]:
    yield from every_way(tw.max_pool_grad, x, grad, *args, **kwargs)
    _, indices = tw.max_pool(x, *args, **kwargs, return_indices=True)
    yield from every_way(tw.max_pool_grad_with_argmax, grad, indices, x.shape, *args, **kwargs)


@pytest.mark.parametrize("dtypes", [["float32"], FLOATS, INTEGERS], ids=["float32", "floats", "integers"])
@given(pooling=poolings(), base=st.sampled_from(INDEX_BASES), data=st.data())
def test_any_windows_of_any_view(dtypes: list[str], pooling: Pooling, base: str, data: st.DataObject) -> None:
    x = draw_input(data, pooling.shape, data.draw(st.sampled_from(dtypes), label="dtype"))
    y, winners = pooling.forward(x)
    check_exact(data, y, tw.max_pool, x, **pooling.options)

    indices = pooling.counted_within(base, winners).astype(data.draw(st.sampled_from(INDEX_DTYPES), label="index"))
    options = {**pooling.options, "return_indices": True, "index_dtype": indices.dtype, "index_base": base}
    for label, results in every_way(tw.max_pool, x, **options):
        assert_same_bits(results[0], y, label)
        assert_same_bits(results[1], indices, f"{label}, indices")

    places = [(data.draw(layouts(x.ndim), label="layout of out"), expected) for expected in (y, indices)]
    out, buffers = zip(*(layout.place(expected) for layout, expected in places), strict=True)
    for label, results in every_way(tw.max_pool, x, **options, out=out):
        assert results is out
        for buffer, (layout, expected) in zip(buffers, places, strict=True):
            assert_same_bits(buffer, layout.place(expected)[1], f"{label}, in out")


@pytest.mark.parametrize("dtypes", [["float32"], FLOATS], ids=["float32", "floats"])
@given(pooling=poolings(), data=st.data())
def test_gradient_of_any_view(dtypes: list[str], pooling: Pooling, data: st.DataObject) -> None:
    dtype = data.draw(st.sampled_from(dtypes), label="dtype")
    x = draw_input(data, pooling.shape, dtype)
    _, winners = pooling.forward(x)
    grad = draw_gradient(data, winners.shape, dtype)
    check_exact(data, pooling.backward(grad, winners), tw.max_pool_grad, x, grad, **pooling.options)


@pytest.mark.parametrize("base", INDEX_BASES)
@given(pooling=poolings(), dtype=st.sampled_from(FLOATS), index_dtype=st.sampled_from(INDEX_DTYPES), data=st.data())
def test_gradient_from_indices_ignores_those_outside_their_plane(
    base: str, pooling: Pooling, dtype: str, index_dtype: str, data: st.DataObject
) -> None:
    _, winners = pooling.forward(draw_input(data, pooling.shape, "float32"))
    indices = pooling.counted_within(base, winners)
    if data.draw(st.booleans(), label="hostile"):
        limits, size = np.iinfo(index_dtype), math.prod(pooling.shape)
        plane = math.prod(pooling.shape[axis] for axis in pooling.axes)
        outside: list[Any] = [-1, -2, limits.min, limits.max, size, indices - size]
        if index_dtype == "int64":
            outside.append(indices + 2**32)
        if base == "plane" or pooling.layout == "channels_first":
            outside.append(np.where(indices < 0, -1, indices + plane))
        elif pooling.shape[-1] > 1:
            outside.append(np.where(indices < 0, -1, indices + 1))  # The next channel's.
        choice = np.random.default_rng(0).integers(0, 2 * len(outside), indices.shape)
        indices = np.select([choice == number for number in range(len(outside))], outside, indices)
        winners = np.where(choice < len(outside), -1, winners)
    indices = data.draw(layouts(indices.ndim), label="layout of indices").view(indices.astype(index_dtype))
    grad = draw_gradient(data, winners.shape, dtype)
    arguments = (tw.max_pool_grad_with_argmax, grad, indices, pooling.shape)
    check_exact(data, pooling.backward(grad, winners), *arguments, **pooling.options, index_base=base)


@given(pooling=poolings(), base=st.sampled_from(INDEX_BASES), data=st.data())
def test_indices_outside_their_windows_write_only_the_result(
    pooling: Pooling, base: str, data: st.DataObject
) -> None:
    shape = next(pooling.taps())[1].shape
    cells = pooling.counted_within(base, np.array(math.prod(pooling.shape) - 1))
    indices = np.random.default_rng(0).integers(-2, cells + 3, shape)
    layout = data.draw(layouts(len(shape)), label="layout of out")
    out, buffer = layout.place(np.zeros(pooling.shape, np.float32))
    arguments = (tw.max_pool_grad_with_argmax, np.ones(shape, np.float32), indices, pooling.shape)
    for label, _ in every_way(*arguments, **pooling.options, index_base=base, out=out):
        assert_same_bits(buffer, layout.place(out)[1], label)
        assert 0 <= out.min() <= out.sum() <= indices.size, label


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((2, 3, 20_000), (5, 3, 2, 2, True)),
        ((2, 19, 57, 57), (3, 2, 1, 1, False)),
        ((2, 35, 28, 28), (2, 2, 0, 1, False)),
        ((1, 1, 401, 603), (3, 2, 0, 1, True)),
        ((1, 17, 20, 20), (13, 1, 6, 1, False)),
        ((2, 3, 100, 90), ((100, 90), 1, 0, 1, False)),
        ((1, 5, 70, 75), ((16, 20), (9, 20), (8, 3), 1, True)),
        ((2, 4, 30, 31), ((2, 3), (1, 2), 1, (3, 2), True)),
        ((2, 9, 11, 20, 21), (3, (1, 2, 2), 1, 1, True)),
    ],
    ids=str,
)
def test_agrees_with_pytorch(shape: tuple[int, ...], window: tuple[Any, ...], channels_last: bool) -> None:
    def tensor(values: Array) -> torch.Tensor:
        result = torch.from_numpy(values)
        return result.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else result

    x = tensor(whole_numbers(shape, np.float32))
    x[x == 100] = NAN
    leaf = x.contiguous().clone().requires_grad_()
    y, indices = getattr(torch.nn.functional, f"max_pool{x.ndim - 2}d")(leaf, *window, return_indices=True)
    grad = tensor(whole_numbers(y.shape, np.float32, 2))
    y.backward(grad)

    def check(result: torch.Tensor, expected: Any, label: str) -> None:
        assert (result.movedim(1, -1) if channels_last else result).is_contiguous(), label
        assert_same_bits(result.numpy(), expected.detach().numpy(), label)

    for label, result in every_way(tw.max_pool, x, *window):
        check(result, y, label)
    for label, results in every_way(tw.max_pool, x, *window, return_indices=True):
        check(results[0], y, label)
        check(results[1], indices, label)
    for label, dx in both_gradients(x, grad, *window):
        assert_same_bits(dx.numpy(), np.asarray(leaf.grad), label)


def test_16_bit_gradient_is_summed_in_float32() -> None:
    x = np.zeros((1, 1, 1023), "bfloat16")
    x[..., 511] = 1
    for label, dx in both_gradients(x, np.ones((1, 1, 512), "bfloat16"), 512, 1):
        assert_same_bits(dx, (x * 512).astype("bfloat16"), label)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", [(4000,), (64, 64)], ids=str)
def test_long_sums_do_not_stall(kernel: tuple[int, ...], layout: str) -> None:
    """One cell wins every window. In plain float32, the sum would be off by ten times the bound."""
    order = (0, 1, *range(2, len(kernel) + 2)) if layout == "channels_first" else (0, *range(2, len(kernel) + 2), 1)
    x = np.ones((1, 2, *[1] * len(kernel)), np.float32).transpose(order)
    grad = np.full((1, 2, *kernel), 0.1, np.float32).transpose(order).copy()
    for label, dx in both_gradients(x, grad, kernel, 1, [length - 1 for length in kernel], layout=layout):
        np.testing.assert_allclose(dx, math.prod(kernel) * 0.1, rtol=4e-6, err_msg=label)


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint8"])
def test_window_that_misses_the_input(dtype: str) -> None:
    x = np.ones((1, 4, 1, 1), dtype)
    window = ((1, 2), 1, (0, 1), (1, 2))
    lowest = -INF if dtype == "float32" else np.iinfo(dtype).min
    for label, (y, indices) in every_way(tw.max_pool, x, *window, return_indices=True):
        assert (y.ravel().tolist(), indices.ravel().tolist()) == ([lowest] * 4, [-1] * 4), label


def test_window_that_misses_the_input_has_no_gradient() -> None:
    x, grad = np.ones((1, 4, 1, 1), np.float32), np.arange(1, 5, dtype=np.float32).reshape(1, 4, 1, 1)
    window = ((1, 2), 1, (0, 1), (1, 2))
    buffer = np.full(12, 9, np.float32)
    calls: list[tuple[Operator, tuple[Any, ...]]] = [
        (tw.max_pool_grad, (x, grad)),
        (tw.max_pool_grad_with_argmax, (grad, np.full(x.shape, -1), x.shape)),
    ]
    for op, inputs in calls:
        for label, _ in every_way(op, *inputs, *window, out=buffer[4:8].reshape(x.shape)):
            assert buffer.tolist() == [9] * 4 + [0] * 4 + [9] * 4, label


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("cells", "winner"),
    [
        ([1, NAN, 3, 2], 1),
        ([-INF] * 4, 0),
        ([NAN, INF, NAN, 5], 2),
        ([-1, -0.0, 0.0, 0.0], 1),
        ([0.0, -0.0, -0.0, -0.0], 0),
    ],
    ids=str,
)
def test_nan_infinity_and_zeros(cells: list[float], winner: int, dtype: str, layout: str) -> None:
    def over_channels(plane: Any, side: int) -> Array:
        planes = np.tile(np.array(plane, dtype).reshape(side, side), (1, 19, 1, 1))
        return planes if layout == "channels_first" else planes.transpose(0, 2, 3, 1).copy()

    x, expected = over_channels(cells, 2), over_channels(cells[winner], 1)
    for label, y in every_way(tw.max_pool, x, 2, layout=layout):
        assert_same_bits(y, expected, label)
    for label, (y, indices) in every_way(tw.max_pool, x, 2, layout=layout, return_indices=True):
        assert_same_bits(y, expected, label)
        assert (indices == winner).all(), label
    for label, dx in both_gradients(x, over_channels(1, 1), 2, layout=layout):
        assert_same_bits(dx, over_channels(np.arange(4) == winner, 2), label)


@pytest.mark.parametrize(("padding", "maxima", "winners"), [(0, [2, 4, 5], [1, 3, 4]), (1, [1, 3, 5], [0, 2, 4])])
def test_ceil_mode(padding: int, maxima: list[int], winners: list[int]) -> None:
    x = np.array([[[1, 2, 3, 4, 5]]], np.float32)
    for label, (y, indices) in every_way(tw.max_pool, x, 2, 2, padding, ceil_mode=True, return_indices=True):
        assert (y.tolist(), indices.tolist()) == ([[maxima]], [[winners]]), label


@pytest.mark.parametrize("planes", [(0, 3), (2, 0)])
def test_no_images_or_no_channels(planes: tuple[int, int]) -> None:
    x = np.ones((*planes, 4, 6), np.float32)
    for label, (y, indices) in every_way(tw.max_pool, x, 2, return_indices=True):
        assert y.shape == indices.shape == (*planes, 2, 3), label
    for label, dx in both_gradients(x, tw.max_pool(x, 2), 2):
        assert dx.shape == x.shape, label
