"""Inputs for arithmetic, and the promise of accuracy as an assertion."""

from typing import Any

import numpy as np
import torch

from support import Array


def normal(shape: tuple[int, ...], dtype: str, scale: float = 3, offset: float = 0, seed: int = 0) -> Array:
    return np.asarray(offset + scale * np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def widen(x: Array) -> Array:
    return x.astype(np.longdouble if x.dtype == np.float64 else np.float64)


def assert_accurate(
    actual: Array, expected: Array, label: str, size: Array | None = None, extra: Any = 0, promise: float = 4e-6
) -> None:
    """The promise: 4e-6 of the largest output in float32, as many ulps in float64, half an ulp more in 16 bits.

    Where terms can cancel, `size` is the same formula on absolute values. `extra` is what an operator may add in
    float32, and `promise` the convolutions' own figure. A result beyond its type's range must be infinite.
    """
    assert actual.shape == expected.shape, label
    limits = torch.finfo(getattr(torch, actual.dtype.name))
    overflows = np.abs(expected) >= np.longdouble(limits.max) * (1 + np.longdouble(limits.eps) / 4)
    assert (widen(actual)[overflows] == np.copysign(np.inf, expected[overflows])).all(), label

    bound = promise * np.abs(expected if size is None else size).max(initial=0, where=~overflows) + extra
    if actual.dtype == np.float64:
        bound = bound * 2.0**-29
    if actual.itemsize == 2:
        magnitude = np.maximum(np.abs(expected), limits.smallest_normal)
        bound = bound + 2.0 ** np.floor(np.log2(magnitude)) * limits.eps / 2
    error = np.where(overflows, 0, np.abs(widen(actual) - expected))
    assert (error <= bound).all(), f"{label}: an error of {error.max()}, where {np.max(bound)} is the most allowed"
