"""What group norm and its gradient share: the split into groups, and the right answers."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.activations import activated, slope_at
from bench.arrays import Array, dtype_named, laid_out_like, random_array, widened
from bench.expected import PROMISED_ERROR, Near
from bench.workloads import Case

# In what `Grouping.split` gives: the axes that make up a group, and those that share a weight.
WITHIN_GROUP, WITHIN_CHANNEL = (2, 3), (0, 3)


def weight_and_bias(case: Case) -> list[Array]:
    return [random_array(case.shape[1:2], dtype_named(case.dtype), seed=seed) for seed in (2, 3)]


@dataclass(frozen=True)
class Grouping:
    groups: int
    activation: str | None = None
    eps: float = 1e-5

    @staticmethod
    def of(case: Case) -> "Grouping":
        return Grouping(**case.args)

    def split(self, x: Any) -> Any:
        """An array or a tensor as (N, groups, a group's channels, positions): a view, in either memory order."""
        return x.reshape(x.shape[0], self.groups, x.shape[1] // self.groups, -1)

    def per_channel(self, weight: Any) -> Any:
        """Shaped to go with `split`."""
        return weight.reshape(self.groups, -1, 1)

    def is_layer_norm(self, x: Any) -> bool:
        """Whether a peer's layer norm does the same, with the same weights."""
        return bool(self.groups == 1 and x.ndim == 2)

    def onednn_kind(self, x: Array) -> tuple[str, ctypes.c_int64 | None]:
        """The kind of normalisation, and the one argument in which the kinds differ."""
        return ("layer", None) if self.is_layer_norm(x) else ("group", ctypes.c_int64(self.groups))

    def for_onednn(self, x: Array) -> Array:
        """Its group norm accepts rank 2, but then gives wrong results and corrupts memory."""
        return x[..., None] if x.ndim == 2 and not self.is_layer_norm(x) else x

    def statistics(self, x: Array) -> tuple[Array, Array]:
        """The mean and rstd of each group, in a higher precision."""
        wide = self.split(widened(x))
        return wide.mean(WITHIN_GROUP), 1 / np.sqrt(wide.var(WITHIN_GROUP) + self.eps)

    def _normalised(self, x: Array, mean: Array, rstd: Array) -> Array:
        result: Array = self.split(widened(x))
        result -= mean[..., None, None]
        result *= rstd[..., None, None]
        return result

    def forward(self, x: Array, weight: Array, bias: Array) -> Near:
        mean, rstd = self.statistics(x)
        weight, bias = (self.per_channel(widened(array)) for array in (weight, bias))
        y = self._normalised(x, mean, rstd)
        y *= weight
        uncancelled = (np.abs(y) + np.abs(bias)).astype(np.float32).reshape(x.shape)
        y += bias
        y = laid_out_like(x, activated(y, self.activation))
        # The promise allows for one rounding of the mean.
        rounding = 2.0**-23 * ((np.abs(mean) * rstd)[..., None, None] * np.abs(weight)).max()
        return Near(y, x.dtype, float(np.abs(y).max() + rounding / PROMISED_ERROR), uncancelled)

    def backward(self, x: Array, grad: Array, mean: Array, rstd: Array, weight: Array, bias: Array) -> list[Near]:
        """dx, dweight and dbias, from the statistics as they are given."""
        unit, dz = self._normalised(x, mean, rstd), self.split(widened(grad))
        weight, bias = (self.per_channel(widened(array)) for array in (weight, bias))
        if self.activation:
            dz *= slope_at(unit * weight + bias, self.activation)

        def gradients(dz: Array, unit: Array, weight: Array, sign: int) -> list[Array]:
            dx = dz * weight
            along_unit = (dx * unit).mean(WITHIN_GROUP, keepdims=True)
            dx += sign * dx.mean(WITHIN_GROUP, keepdims=True)
            dx += unit * (sign * along_unit)
            dx *= rstd[..., None, None]
            return [laid_out_like(x, dx), (dz * unit).sum(WITHIN_CHANNEL).ravel(), dz.sum(WITHIN_CHANNEL).ravel()]

        values = gradients(dz, unit, weight, -1)
        sizes = gradients(np.abs(dz, out=dz), np.abs(unit, out=unit), np.abs(weight), 1)
        return [
            Near(value, x.dtype, float(size.max()), size.astype(np.float32))
            for value, size in zip(values, sizes, strict=True)
        ]
