"""What a right result is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import ml_dtypes
import numpy as np

from bench.arrays import Array, DType, as_integers, is_narrow_float

# Tilewright's promise for float32, as a share of the largest output; float64 has the same bound in ulps.
PROMISED_ERROR = 4e-6
# Peers promise nothing, and are not to lose their rank over rounding: they may err this many times as much,
PEER_SLACK = 25
# and by this many ulps of a 16-bit result, where we get the half ulp of one rounding.
PEER_ULPS = 4


class Expected(Protocol):
    @property
    def values(self) -> Array:
        """In the shape and memory order that a result must have."""

    @property
    def dtype(self) -> DType: ...

    def wrong_elements(self, result: Array, *, strict: bool) -> int:
        """How many are out of bounds: those of our own promise if `strict`, else those for peers."""


@dataclass(frozen=True)
class Exactly:
    """Bit for bit."""

    values: Array

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    def wrong_elements(self, result: Array, *, strict: bool) -> int:
        return int(np.count_nonzero(as_integers(result) != as_integers(self.values)))


@dataclass(frozen=True)
class Near:
    """Close to values that were computed in a higher precision."""

    values: Array
    dtype: DType
    scale: float  # The largest output; where terms can cancel, of the same formula on absolute values.
    # For sums, each output's sum of absolute values. A peer that adds in 16 bits rounds at this size.
    uncancelled: Array | None = None

    def _ulps(self, values: Array) -> Array | float:
        if not is_narrow_float(self.dtype):
            return 0.0
        finfo: Any = ml_dtypes.finfo  # It has no annotations.
        info = finfo(self.dtype)
        _, exponents = np.frexp(np.maximum(np.abs(values), float(info.smallest_normal)))
        ulps: Array = np.ldexp(float(info.eps), exponents - 1)
        return ulps

    @cached_property
    def _peer_ulps(self) -> Array | float:
        return self._ulps(self.values if self.uncancelled is None else self.uncancelled)

    def wrong_elements(self, result: Array, *, strict: bool) -> int:
        error = PROMISED_ERROR * self.scale * (2.0**-29 if self.dtype == np.float64 else 1)
        allowed = (
            error + self._ulps(self.values) / 2 if strict else error * PEER_SLACK + self._peer_ulps * PEER_ULPS
        )
        # Counting the right ones makes a NaN wrong.
        right = np.abs(result.astype(self.values.dtype) - self.values) <= allowed
        return result.size - int(np.count_nonzero(right))

    def error(self, result: Array) -> float:
        """The largest difference, over the largest right output."""
        return float(np.abs(result.astype(self.values.dtype) - self.values).max() / np.abs(self.values).max())


@dataclass(frozen=True)
class NearInNorm:
    """Close as a whole to values that were computed in a higher precision."""

    values: Array
    dtype: DType
    bound: float  # On the error of ours.

    def error(self, result: Array) -> float:
        """The L2 norm of the difference, over that of the values."""
        return float(np.linalg.norm(result - self.values) / np.linalg.norm(self.values))

    def wrong_elements(self, result: Array, *, strict: bool) -> int:
        """None or all."""
        return 0 if self.error(result) <= self.bound * (1 if strict else PEER_SLACK) else result.size


def sums_of(terms: Array, add_up: Callable[[Array], Array]) -> Near:
    """What `add_up` makes of the terms in float64."""
    wide = terms.astype(np.float64)
    uncancelled = add_up(np.abs(wide))
    return Near(add_up(wide), terms.dtype, float(uncancelled.max()), uncancelled)


def fault_in(result: Array, expected: Expected, *, strict: bool) -> str | None:
    """What is wrong with a result, if anything."""
    if (result.dtype, result.shape) != (expected.dtype, expected.values.shape):
        return f"gave {result.dtype} {result.shape}, not {expected.dtype} {expected.values.shape}"
    strides = zip(result.shape, result.strides, expected.values.strides, strict=True)
    if any(n > 1 and got // result.itemsize != want // expected.values.itemsize for n, got, want in strides):
        return "gave a view or another memory order"
    wrong = expected.wrong_elements(result, strict=strict)
    if wrong and isinstance(expected, NearInNorm):
        return f"has a relative L2 error of {expected.error(result):.2e}"
    return f"{wrong} of {result.size} elements are wrong" if wrong else None
