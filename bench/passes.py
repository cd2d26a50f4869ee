"""Passes over an array for a peer that has none of its own: copying, widening and scaling."""

from functools import cache, partial

import numpy as np

from bench.arrays import Array, is_narrow_float
from bench.peers import Torch
from bench.task import Step

# Up to this many numbers PyTorch uses one thread too, and NumPy's call costs less.
_SMALL = 1 << 15


@cache
def _torch(threads: int) -> Torch | None:
    try:
        return Torch(threads)
    except ImportError:
        return None


def _parts(array: Array) -> Array:
    """Complex numbers as pairs, which a real factor scales with half the work."""
    return array[..., None].view(array.real.dtype)


def copying(source: Array, out: Array, threads: int) -> Step:
    """PyTorch has threads and vector code for 16-bit floats, so the peer is not held back by NumPy's lack."""
    torch = _torch(threads)
    if torch and (out.size > _SMALL or is_narrow_float(source.dtype)):
        return partial(torch.tensor(out).copy_, torch.tensor(source))
    return partial(np.copyto, out, source, "unsafe")


def scaling(source: Array, out: Array, factor: float, threads: int) -> Step:
    """Between arrays of one type, or in place."""
    torch, source, out = _torch(threads), _parts(source), _parts(out)
    if torch and out.size > _SMALL:
        return partial(torch.lib.mul, torch.tensor(source), factor, out=torch.tensor(out))
    return partial(np.multiply, source, out.dtype.type(factor), out)
