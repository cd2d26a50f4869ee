"""What the convolutions share: their geometry and right answers.

Every one is seen as a part of one layer, which convolves an *image* with a weight to give *features*. A transposed
convolution runs that layer from the features to the image, as the gradient of its input does.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.arrays import Array, in_order, widened
from bench.expected import PROMISED_ERROR, Near
from bench.task import Task
from bench.workloads import Case

PROMISED_CONVOLUTION_ERROR = 2e-5  # Of the largest sum of absolute products.
Axes = tuple[int, ...]  # An entry for each spatial axis.


def _ints(values: Iterable[Any]) -> tuple[int, ...]:
    return tuple(map(int, values))


def _cells(grouped: Array, spatial: list[slice]) -> Array:
    """A part of each image, in every group."""
    return grouped[(slice(None), slice(None), *spatial)]


@dataclass(frozen=True)
class Layer:
    """Padding is the same on both sides, which is all that PyTorch has."""

    image: tuple[int, ...]
    features: tuple[int, ...]
    weight: tuple[int, ...]
    stride: Axes
    padding: Axes
    dilation: Axes
    groups: int

    @staticmethod
    def of(case: Case) -> "Layer":
        def each(name: str, default: int) -> Any:
            return np.broadcast_to(case.args.get(name, default), len(case.shape) - 2).astype(int)

        if case.weight is None:
            raise ValueError("a convolution needs the shape of its `weight`")
        stride, padding, dilation = each("stride", 1), each("padding", 0), each("dilation", 1)
        groups, (batch, _, *lengths) = case.args.get("groups", 1), case.shape
        reach = dilation * np.subtract(case.weight[2:], 1) + 1 - 2 * padding
        if case.op.endswith("conv_transpose"):
            grown = np.subtract(lengths, 1) * stride + reach + each("output_padding", 0)
            image, features = [batch, case.weight[1] * groups, *grown], case.shape
        else:
            image, features = case.shape, [batch, case.weight[0], *((lengths - reach) // stride + 1)]
        shapes = _ints(image), _ints(features), _ints(case.weight)
        return Layer(*shapes, _ints(stride), _ints(padding), _ints(dilation), groups)

    @property
    def rank(self) -> int:
        return len(self.stride)

    @property
    def output_padding(self) -> Axes:
        """The cells at the end of the padded image that no window reaches."""
        covered = np.subtract(self.features[2:], 1) * self.stride + np.subtract(self.weight[2:], 1) * self.dilation
        return _ints(np.multiply(self.padding, 2) + self.image[2:] - covered - 1)

    @property
    def multiply_adds(self) -> int:
        """With those that fall on the padding, and none for zeros between the features."""
        return math.prod(self.features) * math.prod(self.weight[1:])

    def _by_group(self, array: Array) -> Array:
        """From (N, C, spatial...) to (group, N, spatial..., C / groups)."""
        split = array.reshape(array.shape[0], self.groups, -1, *array.shape[2:])
        return np.ascontiguousarray(np.moveaxis(split, (1, 2), (0, -1)))

    def _from_groups(self, array: Array, shape: tuple[int, ...]) -> Array:
        return np.moveaxis(array.reshape(self.groups, shape[0], *shape[2:], -1), (0, -1), (1, 2)).reshape(shape)

    def _rows(self, grouped: Array) -> Array:
        """A matrix for each group, with a row for each cell."""
        return grouped.reshape(self.groups, -1, grouped.shape[-1])

    def _padded(self, image: Array) -> Array:
        return np.pad(self._by_group(image), [(0, 0), (0, 0), *((pad, pad) for pad in self.padding), (0, 0)])

    def _taps(self, padded: Array) -> Iterator[Array]:
        """For each tap in turn, a view of the cells that it meets."""
        for tap in itertools.product(*map(range, self.weight[2:])):
            axes = zip(np.multiply(tap, self.dilation), self.features[2:], self.stride, strict=True)
            yield _cells(padded, [slice(at, at + count * step, step) for at, count, step in axes])

    def _matrices(self, weight: Array) -> Array:
        """(tap, group, the features' channel, the image's channel)."""
        split = weight.reshape(self.groups, -1, weight.shape[1], math.prod(weight.shape[2:]))
        return np.ascontiguousarray(np.moveaxis(split, -1, 0))

    def to_features(self, image: Array, weight: Array) -> Array:
        taps = zip(self._taps(self._padded(image)), self._matrices(weight), strict=True)
        total = sum(self._rows(cells) @ matrix.swapaxes(1, 2) for cells, matrix in taps)
        return self._from_groups(np.asarray(total), self.features)

    def to_image(self, features: Array, weight: Array) -> Array:
        rows, padded = self._rows(self._by_group(features)), self._padded(np.zeros(self.image, features.dtype))
        for cells, matrix in zip(self._taps(padded), self._matrices(weight), strict=True):
            cells += (rows @ matrix).reshape(cells.shape)
        inside = [slice(pad, pad + length) for pad, length in zip(self.padding, self.image[2:], strict=True)]
        return self._from_groups(_cells(padded, inside), self.image)

    def to_weight(self, image: Array, features: Array) -> Array:
        columns = self._rows(self._by_group(features)).swapaxes(1, 2)
        matrices = [columns @ self._rows(cells) for cells in self._taps(self._padded(image))]
        return np.stack(matrices, -1).reshape(self.weight)


def products_of(
    formula: Callable[[Array, Array], Array], first: Array, second: Array, *, channels_last: bool = False
) -> Near:
    """What one of a layer's formulas gives in a higher precision."""
    values = in_order(formula(widened(first), widened(second)), channels_last=channels_last)
    largest = float(formula(*(np.abs(array.astype(np.float64)) for array in (first, second))).max())
    # A peer may add up its taps in 16 bits, and those partial sums are about as large as the largest result.
    partial_sums = np.abs(values).max(keepdims=True)
    return Near(values, first.dtype, largest * PROMISED_CONVOLUTION_ERROR / PROMISED_ERROR, partial_sums)


def task_of(case: Case, formula: Callable[[Array, Array], Array], *inputs: Array, **options: object) -> Task:
    """The result keeps the data's memory order, unless it is a weight."""
    expected = products_of(formula, *inputs, channels_last=case.channels_last and case.op != "conv_weight_grad")
    return Task(case, inputs, [expected], options=options, multiply_adds=Layer.of(case).multiply_adds)
