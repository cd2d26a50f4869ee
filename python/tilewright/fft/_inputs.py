"""What numpy.fft takes beyond the other operators' arrays: integers, lists, and either byte order."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from tilewright._cast import cast
from tilewright._types import ArrayLike

Signal: TypeAlias = ArrayLike | Sequence[Any]

_ARRAY_LIKE = (list, tuple, range, int, float, complex, np.generic)


def _has_only_array_method(a: object) -> bool:
    return hasattr(a, "__array__") and not hasattr(a, "__dlpack__")


def as_floats(a: Any) -> Any:
    """Integers become float64 as in NumPy, but float32 in a PyTorch tensor, as there."""
    if not isinstance(a, np.ndarray) and (isinstance(a, _ARRAY_LIKE) or _has_only_array_method(a)):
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
    if n is None:
        return None
    if not hasattr(n, "__index__"):
        raise TypeError(f"{op}: n is {n!r:.120}; it must be an integer, or None")
    if n.__index__() < 1:
        raise ValueError(f"{op}: n is {n}; it must be positive, or None")
    return (n,)
