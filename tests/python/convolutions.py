"""Random convolutions, what PyTorch makes of them in float64, and the write-back of int32 sums in NumPy."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import tilewright as tw
from support import Array, Layout


@dataclass(frozen=True)
class Case:
    """Its shapes are channels-first whatever the layout."""

    transposed: bool
    x_shape: tuple[int, ...]
    weight_shape: tuple[int, ...]
    stride: tuple[int, ...]
    padding: Any
    output_padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int
    layout: str

    @property
    def out_channels(self) -> int:
        return self.weight_shape[1] * self.groups if self.transposed else self.weight_shape[0]

    def options(self, *, output_padding: bool = True) -> dict[str, Any]:
        names = ["stride", "padding", "dilation", "groups", "layout"]
        if self.transposed and output_padding:
            names.append("output_padding")
        return {name: getattr(self, name) for name in names}

    def margins(self, axis: int) -> tuple[int, int]:
        """Where "same" extends a transposed result, the second is negative."""
        if self.padding != "same":
            before, after = self.padding[axis]
            return before, after
        length, stride = self.x_shape[2 + axis], self.stride[axis]
        span = (self.weight_shape[2 + axis] - 1) * self.dilation[axis] + 1
        total = span - stride if self.transposed else max((length - 1) // stride * stride + span - length, 0)
        return max(total, 0) // 2, total - max(total, 0) // 2

    def by_torch(self, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        functional, rank = torch.nn.functional, len(self.stride)
        options = {"stride": self.stride, "dilation": self.dilation, "groups": self.groups}
        margins = [(*self.margins(axis), self.output_padding[axis]) for axis in reversed(range(rank))]
        if self.transposed:
            y = getattr(functional, f"conv_transpose{rank}d")(x, weight, **options)
            y = functional.pad(y, [0, 4] * rank)  # Room for the cells that no tap reaches.
            y = functional.pad(y, [n for before, after, extra in margins for n in (-before, extra - after - 4)])
        else:
            padded = functional.pad(x, [n for before, after, _ in margins for n in (before, after)])
            y = getattr(functional, f"conv{rank}d")(padded, weight, **options)
        return y if bias is None else y + bias.reshape(-1, *[1] * rank)

    def exact(self, *arrays: Array) -> Array:
        return self.by_torch(*(torch.tensor(array.astype(np.float64)) for array in arrays)).numpy()

    def gradients(self, grad: Array, *arrays: Array) -> list[Array]:
        """By autograd, of x, the weight and perhaps the bias."""
        inputs = [torch.tensor(array.astype(np.float64), requires_grad=True) for array in arrays]
        outer = torch.tensor(grad.astype(np.float64))
        return [tensor.numpy() for tensor in torch.autograd.grad(self.by_torch(*inputs), inputs, outer)]

    def in_layout(self, data: Array) -> Array:
        return np.moveaxis(data, 1, -1) if self.layout == "channels_last" else data


def pick(rng: np.random.Generator, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def random_axis(rng: np.random.Generator, transposed: bool, longest: int) -> tuple[Any, ...]:
    """Length, kernel, stride, margins, output padding and dilation."""
    while True:
        length, kernel = int(rng.integers(1, longest + 1)), pick(rng, 1, 2, 3, 3, 4)
        stride, dilation = pick(rng, 1, 1, 2, 2, 3), pick(rng, 1, 1, 1, 2, 3)
        margins = pick(rng, 0, 0, 1, 2, 5), pick(rng, 0, 0, 1, 2, 5)
        extra = int(rng.integers(max(stride, dilation))) if transposed else 0
        span = (kernel - 1) * dilation + 1
        room = (
            (length - 1) * stride + span + extra - sum(margins) - 1 if transposed else length + sum(margins) - span
        )
        if room >= 0:
            return length, kernel, stride, margins, extra, dilation


def random_case(rng: np.random.Generator, transposed: bool) -> Case:
    rank = pick(rng, 1, 2, 2, 3)
    axes = [random_axis(rng, transposed, (40, 11, 5)[rank - 1]) for _ in range(rank)]
    if rank > 1 and rng.random() < 0.2:
        # The layers that have strategies of their own: a window equal to its stride, and 3 x 3.
        kernel, stride, pad = pick(rng, (2, 2, 0), (3, 1, 1))
        axes = [(length + 1, kernel, stride, (pad, pad), 0, 1) for length, *_ in axes]
    lengths, kernel, stride, padding, extra, dilation = zip(*axes, strict=True)
    same = rng.random() < 0.2
    groups = pick(rng, 1, 1, 1, 2, 3)
    inner, outer = (pick(rng, 1, 2, 3, 8, 17) for _ in range(2))
    if rng.random() < 0.15:
        groups, inner, outer = pick(rng, 5, 19), 1, 1
    return Case(
        transposed,
        (pick(rng, 1, 2), groups * inner, *lengths),
        (groups * inner, outer, *kernel) if transposed else (groups * outer, inner, *kernel),
        stride,
        "same" if same else padding,
        (0,) * rank if same else extra,
        dilation,
        groups,
        pick(rng, "channels_first", "channels_last"),
    )


def scatter(rng: np.random.Generator, values: Array) -> Array:
    """The same values: row-major, with the second or the last axis moved to the other's place, or any view."""
    axes = tuple(range(values.ndim))
    first, second, rest = axes[:1], axes[1:2], axes[2:]
    orders = axes, first + rest + second, first + rest[-1:] + second + rest[:-1]
    if rng.random() < 0.75:
        return Layout(pick(rng, *orders), (1,) * values.ndim, 0).view(values)
    steps = tuple(pick(rng, 1, 1, 1, -1, 2) for _ in axes)
    return Layout(tuple(rng.permutation(axes)), steps, int(rng.integers(4))).view(values)


def random_output(rng: np.random.Generator, channels: int) -> tw.Output:
    """Ordinary sums land both inside and beyond the ranges of its type."""
    dtype, relu = pick(rng, "int8", "int8", "uint8", "float16", "float32", "int32"), rng.random() < 0.4
    if dtype == "int32":
        return tw.Output(dtype, relu=relu)
    scale = pick(rng, 0.5, 2**-9, rng.normal(0, 0.004, channels), rng.normal(0, 0.004, channels))
    zero_point = pick(rng, 0, -3, rng.integers(-256, 256, channels)) if dtype.endswith("int8") else 0
    return tw.Output(dtype, scale, zero_point, relu)


def written_back(sums: Array, output: tw.Output) -> Array:
    """`sums` is channels-first."""
    by_channel = (-1, *itertools.repeat(1, sums.ndim - 2))
    sums = (np.maximum(sums, 0) if output.relu else sums).astype(np.int32)
    if output.dtype == "int32":
        return sums
    scaled: Array = sums.astype(np.float32) * np.array(output.scale, np.float32).reshape(by_channel)
    if output.dtype.startswith("float"):
        return scaled.clip(np.finfo(output.dtype).min, np.finfo(output.dtype).max).astype(output.dtype)
    shifted: Array = np.rint(scaled).clip(-256, 255) + np.reshape(output.zero_point, by_channel)
    return shifted.clip(np.iinfo(output.dtype).min, np.iinfo(output.dtype).max).astype(output.dtype)
