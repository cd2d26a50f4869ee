"""The rows of the table: each calls an operator of ours and PyTorch's, and works out the right answer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import tilewright
from bench.arrays import Array, in_order, random_array
from bench.convolving import Layer, products_of
from bench.expected import PROMISED_ERROR, Near, NearInNorm, sums_of
from bench.families.softmax import precisely
from bench.fourier import Transform
from bench.grouping import Grouping
from bench.peers import Torch
from bench.reducing import norm_gradient, norm_of
from bench.workloads import Case

_GROUPING = Grouping(groups=2)


class Answers(NamedTuple):
    """Each has one item per output."""

    right: Sequence[Near | NearInNorm]
    ours: Sequence[Array]
    pytorch: Sequence[Any]


@dataclass(frozen=True)
class Subject:
    operator: str
    variant: str
    # Takes a matrix, each of whose rows is to be reduced or normalised, and lays it out as the variant says.
    answer: Callable[[Torch, Array], Answers]
    dtype: str = "float32"


def _in_groups(rows: Array, channels_last: bool) -> list[Array]:
    """x, weight and bias, with a group of eight channels for each row."""
    x = in_order(rows.reshape(-1, 8 * _GROUPING.groups, rows.shape[1] // 64, 8), channels_last=channels_last)
    return [x, *(random_array(x.shape[1:2], x.dtype, seed=seed) for seed in (2, 3))]


def _group_norm(torch: Torch, rows: Array, *, channels_last: bool) -> Answers:
    x, weight, bias = _in_groups(rows, channels_last)
    ours = tilewright.group_norm(x, _GROUPING.groups, weight, bias)
    theirs = torch.lib.group_norm(torch.tensor(x), _GROUPING.groups, torch.tensor(weight), torch.tensor(bias))
    return Answers([_GROUPING.forward(x, weight, bias)], [ours], [theirs])


def _group_norm_grad(torch: Torch, rows: Array, *, channels_last: bool) -> Answers:
    x, weight, bias = _in_groups(rows, channels_last)
    grad = random_array(x.shape, x.dtype, seed=1, channels_last=channels_last)
    _, mean, rstd = tilewright.group_norm(x, _GROUPING.groups, weight, bias, return_stats=True)
    ours = tilewright.group_norm_grad(x, grad, mean, rstd, _GROUPING.groups, weight, bias)
    leaves = [torch.tensor(array).requires_grad_() for array in (x, weight, bias)]
    y = torch.lib.group_norm(leaves[0], _GROUPING.groups, *leaves[1:])
    theirs = torch.lib.autograd.grad(y, leaves, torch.tensor(grad))
    mean, rstd = _GROUPING.statistics(x)
    dx, dweight, dbias = _GROUPING.backward(x, grad, mean, rstd, weight, bias)
    # These are from the true mean, and both libraries save a rounded one.
    slack = 1 + float(2.0**-23 * (np.abs(mean) * rstd).max() / PROMISED_ERROR)
    return Answers([*(replace(near, scale=near.scale * slack) for near in (dx, dweight)), dbias], ours, theirs)


def _along(rows: Array, axis: int) -> Array:
    """A dense matrix in which the rows lie along this axis."""
    return np.ascontiguousarray(np.moveaxis(rows, 1, axis))


def _lp_norm(torch: Torch, rows: Array, *, axis: int, p: float) -> Answers:
    x = _along(rows, axis)
    theirs = torch.lib.linalg.vector_norm(torch.tensor(x), p, axis)
    return Answers([norm_of(x, p, (axis,))], [tilewright.lp_norm(x, p, [axis])], [theirs])


def _lp_norm_grad(torch: Torch, rows: Array, *, axis: int, p: float) -> Answers:
    x, grad = _along(rows, axis), random_array(rows.shape[:1], rows.dtype, seed=1)
    ours = tilewright.lp_norm_grad(x, tilewright.lp_norm(x, p, [axis]), grad, p, [axis])
    leaf = torch.tensor(x).requires_grad_()
    theirs = torch.lib.autograd.grad(torch.lib.linalg.vector_norm(leaf, p, axis), leaf, torch.tensor(grad))
    return Answers([norm_gradient(x, grad, p, (axis,))], [ours], theirs)


def _sum(torch: Torch, rows: Array, *, axis: int) -> Answers:
    x = _along(rows, axis)
    right = sums_of(x, lambda wide: wide.sum(axis))
    return Answers([right], [tilewright.sum(x, [axis])], [torch.tensor(x).sum(axis)])


def _softmax(torch: Torch, rows: Array, *, axis: int) -> Answers:
    x = _along(rows, axis)
    y = precisely("softmax", axis, [x])
    right = Near(y, x.dtype, float(y.max()))
    return Answers([right], [tilewright.softmax(x, axis)], [torch.tensor(x).softmax(axis)])


def _rms_norm(torch: Torch, rows: Array) -> Answers:
    eps, wide = 1e-6, rows.astype(np.float64)
    y = wide / np.sqrt(np.square(wide).mean(1, keepdims=True) + eps)
    ours = tilewright.rms_norm(rows, rows.shape[1:], eps=eps)
    theirs = torch.lib.rms_norm(torch.tensor(rows), rows.shape[1:], eps=eps)
    return Answers([Near(y, rows.dtype, float(np.abs(y).max()))], [ours], [theirs])


def _matmul(torch: Torch, rows: Array, *, columns: int) -> Answers:
    b = _other_factor(rows, (rows.shape[1], columns))
    right = products_of(np.matmul, rows, b)
    return Answers([right], [tilewright.matmul(rows, b)], [torch.tensor(rows) @ torch.tensor(b)])


def _as_images(rows: Array, channels: int) -> Array:
    """Two images, about square. There are fewer channels if the planes would be smaller than 2 x 2."""
    channels = min(channels, rows.size // 8)
    height = 1 << (int(math.log2(rows.size // (2 * channels))) // 2)
    return rows.reshape(2, channels, height, -1)


def _other_factor(rows: Array, shape: Sequence[int]) -> Array:
    """Standard normal; but positive for rows between 0 and 1, so that sums keep growing."""
    values = random_array(shape, rows.dtype, seed=2)
    return np.abs(values) if 0 <= rows.min() <= rows.max() <= 1 else values


def _conv_transpose(torch: Torch, rows: Array, *, channels: int, kernel: int, stride: int) -> Answers:
    x = _as_images(rows, channels)
    weight = _other_factor(rows, (x.shape[1], 64 if stride == 1 else 16, kernel, kernel))
    case = Case(
        "", "conv_transpose", list(x.shape), "", {"stride": stride, "padding": 1}, weight=list(weight.shape)
    )
    ours = tilewright.conv_transpose(x, weight, stride=stride, padding=1)
    theirs = torch.lib.conv_transpose2d(torch.tensor(x), torch.tensor(weight), None, stride, 1)
    return Answers([products_of(Layer.of(case).to_image, x, weight)], [ours], [theirs])


def _conv_weight_grad(torch: Torch, rows: Array, *, channels: int, channels_last: bool) -> Answers:
    x = in_order(_as_images(rows, channels), channels_last=channels_last)
    shape = [16, x.shape[1], 3, 3]
    layer = Layer.of(Case("", "conv_weight_grad", list(x.shape), "", {"padding": 1}, weight=shape))
    grad = in_order(_other_factor(rows, layer.features), channels_last=channels_last)
    ours = tilewright.conv_weight_grad(x, grad, shape, padding=1)
    theirs = torch.lib.nn.grad.conv2d_weight(torch.tensor(x), shape, torch.tensor(grad), padding=1)
    return Answers([products_of(layer.to_weight, x, grad)], [ours], [theirs])


def _largest_prime(limit: int) -> int:
    return next(n for n in range(limit, 1, -1) if all(n % factor for factor in range(2, math.isqrt(n) + 1)))


def _fft(torch: Torch, rows: Array, *, name: str, axis: int = 1, prime: bool = False) -> Answers:
    """A complex row takes its two parts from a pair of rows."""
    length = _largest_prime(rows.shape[1]) if prime else rows.shape[1]
    transform = Transform(name, (axis,), (length,))
    values = rows if name == "rfftn" else rows[::2] + 1j * rows[1::2]
    x = _along(values[:, : length // 2 + 1 if name == "irfftn" else length], axis)
    if name == "irfftn":
        transform.make_symmetric(x)
    ours, theirs = transform.call(tilewright.fft, x), transform.call(torch.lib.fft, torch.tensor(x))
    return Answers([transform.expected(x)], [ours()], [theirs()])


_ORDERS = {"planar": False, "channels-last": True}
_AXES = {"inner axis": 1, "strided axis": 0}
SUBJECTS = [
    *(
        Subject(operator, order, partial(answer, channels_last=last))
        for operator, answer in (("group_norm", _group_norm), ("group_norm_grad", _group_norm_grad))
        for order, last in _ORDERS.items()
    ),
    *(
        Subject("lp_norm", f"p = {p}, {name}", partial(_lp_norm, axis=axis, p=p))
        for p in (1, 2, 3, 1.5)
        for name, axis in _AXES.items()
    ),
    *(
        Subject("lp_norm_grad", f"p = {p}, {name}", partial(_lp_norm_grad, axis=_AXES[name], p=p))
        for p, name in ((2, "inner axis"), (2, "strided axis"), (1.5, "inner axis"))
    ),
    *(
        Subject(operator, name, partial(answer, axis=axis))
        for operator, answer in (("sum", _sum), ("softmax", _softmax))
        for name, axis in _AXES.items()
    ),
    Subject("rms_norm", "inner axis", _rms_norm),
    Subject("matmul", "one column", partial(_matmul, columns=1)),
    Subject("matmul", "16 columns", partial(_matmul, columns=16)),
    *(
        Subject(
            "conv_transpose",
            f"{kernel}x{kernel}, stride {stride}, {channels} channels",
            partial(_conv_transpose, channels=channels, kernel=kernel, stride=stride),
        )
        for kernel, stride, channels in ((3, 1, 64), (4, 2, 256), (3, 1, 4096))
    ),
    *(
        Subject("conv_weight_grad", f"3x3, {order}", partial(_conv_weight_grad, channels=16, channels_last=last))
        for order, last in _ORDERS.items()
    ),
    *(Subject("fft", name, partial(_fft, name="fftn", axis=axis)) for name, axis in _AXES.items()),
    Subject("fft", "prime length", partial(_fft, name="fftn", prime=True)),
    *(Subject(name, "inner axis", partial(_fft, name=f"{name}n")) for name in ("rfft", "irfft")),
    Subject("group_norm", "channels-last", partial(_group_norm, channels_last=True), "bfloat16"),
    Subject("group_norm_grad", "planar", partial(_group_norm_grad, channels_last=False), "bfloat16"),
    Subject("lp_norm", "p = 2, strided axis", partial(_lp_norm, axis=0, p=2), "bfloat16"),
    Subject(
        "conv_transpose",
        "4x4, stride 2, 256 channels",
        partial(_conv_transpose, channels=256, kernel=4, stride=2),
        "bfloat16",
    ),
    Subject(
        "conv_weight_grad", "3x3, planar", partial(_conv_weight_grad, channels=16, channels_last=False), "bfloat16"
    ),
    Subject("group_norm", "planar", partial(_group_norm, channels_last=False), "float16"),
    Subject("lp_norm", "p = 2, inner axis", partial(_lp_norm, axis=1, p=2), "float16"),
]
