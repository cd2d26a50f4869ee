"""What numpy.fft takes beyond the other operators' arrays: integers, lists, and either byte order."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from tilewright._cast import cast
from tilewright._types import ArrayLike

Signal: TypeAlias = ArrayLike | Sequence[Any]


def as_floats(a: Any) -> Any:
    """Integers become float64 as in NumPy, but float32 in a PyTorch tensor, as there."""
    if isinstance(a, list | tuple | range | int | float | complex | np.generic):
        a = np.asarray(a)
    if isinstance(a, np.ndarray):
        if a.dtype.kind in "biu":
            return a.astype(np.float64)
        return a if a.dtype.isnative and a.flags.aligned else a.astype(a.dtype.newbyteorder("="))
    dtype: Any = getattr(a, "dtype", None)
    if getattr(dtype, "is_floating_point", True) or dtype.is_complex:
        return a
    return cast(a, "float32")


def one_length(op: str, n: SupportsIndex | None) -> tuple[SupportsIndex] | None:
    if isinstance(n, SupportsIndex) and n.__index__() < 1:
        raise ValueError(f"{op}: n is {n}; it must be positive, or None")
    return None if n is None else (n,)
