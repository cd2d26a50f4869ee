"""The arrays that all entrants share."""

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
DType = np.dtype[Any]


def dtype_named(name: str) -> DType:
    """NumPy's type of that name, or ml_dtypes' (bfloat16, float8_e4m3fn, ...)."""
    dtype: DType = np.dtype(getattr(ml_dtypes, name, name))
    return dtype


def aligned(shape: Sequence[int], dtype: DTypeLike, alignment: int = 64) -> Array:
    """A dense array that starts on a cache line, as the frameworks' own do. Its pages are already touched."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.ones(size + alignment, np.uint8)
    start = -memory.ctypes.data % alignment
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned_like(model: Array, dtype: DTypeLike | None = None) -> Array:
    """An aligned array with the model's shape and memory order."""
    order = sorted(range(model.ndim), key=lambda axis: -model.strides[axis])
    dense = aligned([model.shape[axis] for axis in order], model.dtype if dtype is None else dtype)
    return dense.transpose([order.index(axis) for axis in range(model.ndim)])


def laid_out_like(model: Array, values: Array) -> Array:
    """An aligned copy of the values, in the model's shape and memory order."""
    result = aligned_like(model, values.dtype)
    result[...] = values.reshape(model.shape)
    return result


def in_memory_order(arrays: Sequence[Array]) -> list[Array]:
    """Views with as many axes as the first array, and in its memory order, for a peer that knows only row-major."""
    first = arrays[0]
    order = sorted(range(first.ndim), key=lambda axis: -first.strides[axis])
    return [array[(None,) * (first.ndim - array.ndim)].transpose(order) for array in arrays]


def widened(array: Array) -> Array:
    """In the higher precision in which right answers are worked out."""
    return array.astype(np.longdouble if array.itemsize == 8 else np.float64)


def in_order(array: Array, *, channels_last: bool) -> Array:
    """A dense copy with the same axes, of which the second is innermost in memory if `channels_last`."""
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1) if channels_last else array.copy()


def random_array(shape: Sequence[int], dtype: DType, *, seed: int = 0, channels_last: bool = False) -> Array:
    """Standard normal numbers; integers are uniform over their type, lest they be nearly all zero."""
    if channels_last:
        return np.moveaxis(random_array([shape[0], *shape[2:], shape[1]], dtype, seed=seed), -1, 1)
    generator = np.random.default_rng(seed)
    result = aligned(shape, dtype)
    if dtype.kind in "iu":
        result[...] = generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    elif dtype.kind == "b":
        result[...] = generator.standard_normal(shape) > 0
    elif dtype.kind == "c":
        result[...] = generator.standard_normal(shape) + 1j * generator.standard_normal(shape)
    else:
        result[...] = generator.standard_normal(shape)
    return result


def as_integers(array: Array) -> Array:
    """The same bits as integers of the same width, which any peer can move; unchanged if there is no such type."""
    return array.view(f"i{array.itemsize}") if array.itemsize <= 8 else array


def is_narrow_float(dtype: DType) -> bool:
    """Whether arithmetic on this type is done in float32."""
    return dtype.itemsize < 4 and "float" in dtype.name
