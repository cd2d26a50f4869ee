"""Writing int32 sums back: a case's outputs, and their right answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import tilewright
from bench.arrays import Array, DType, dtype_named, laid_out_like
from bench.expected import Exactly, Expected

# The standard deviation of the scaled sums. A few in 100,000 then saturate int8, as after a calibration.
_SPREAD = 32
# How far from a tie, in steps, a peer may round the other way: about 30 ulps of a float32 near 127. That covers
# dividing by the scale's reciprocal, or taking it as a product of several.
_NEAR_A_TIE = 2.0**-12


@dataclass(frozen=True)
class Quantized:
    """Bit for bit; but a peer may be one step off where the scaled sum is all but half way between two."""

    values: Array
    unrounded: Array

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    def wrong_elements(self, result: Array, *, strict: bool) -> int:
        wrong = result != self.values
        if not strict:
            wrong &= np.abs(result - self.unrounded) > 0.5 + _NEAR_A_TIE
        return int(np.count_nonzero(wrong))


@dataclass(frozen=True)
class WriteBack:
    dtype: DType
    scale: Array  # float32: a number, or one per channel.
    zero_point: int = 0
    relu: bool = False

    @staticmethod
    def of(fields: Mapping[str, Any], deviation: float, channels: int) -> "WriteBack":
        """From a case's description of an output, with a scale that suits sums of this standard deviation."""
        rest = dict(fields)
        dtype = dtype_named(rest.pop("dtype"))
        variation = np.linspace(0.5, 1, channels) if rest.pop("per_channel", False) else 1
        scale = 1 if dtype == np.int32 else variation * _SPREAD / deviation
        return WriteBack(dtype, np.asarray(scale, np.float32), **rest)

    def ours(self) -> tilewright.Output:
        scale: Any = self.scale.tolist()
        return tilewright.Output(self.dtype.name, scale, self.zero_point, self.relu)

    def scale_for(self, sums: Array) -> Array:
        """Shaped to multiply them."""
        return self.scale.reshape(-1, *[1] * (sums.ndim - 2))

    def expected(self, sums: Array) -> Expected:
        """In the memory order of the sums."""
        kept = np.maximum(sums, 0) if self.relu else sums
        scaled = kept if self.dtype == np.int32 else kept.astype(np.float32) * self.scale_for(sums)
        if self.dtype.itemsize > 1:
            saturated = np.clip(scaled, -65504, 65504) if self.dtype == np.float16 else scaled
            return Exactly(laid_out_like(sums, saturated.astype(self.dtype)))
        limits = np.iinfo(self.dtype)

        def shifted(values: Array) -> Array:
            result: Array = np.clip(np.clip(values, -256, 255) + self.zero_point, limits.min, limits.max)
            return result

        return Quantized(laid_out_like(sums, shifted(np.rint(scaled)).astype(self.dtype)), shifted(scaled))

    def in_torch(self, scaled: Any, out: Any) -> Any:
        """Finishes float32 sums that are already scaled, and spoils them."""
        if self.dtype.itemsize > 1:
            return out.copy_(scaled.relu_() if self.relu else scaled)
        limits = np.iinfo(self.dtype)
        scaled.round_()
        if self.zero_point:
            scaled.add_(self.zero_point)
        return out.copy_(scaled.clamp_(max(self.zero_point, limits.min) if self.relu else limits.min, limits.max))
