"""What an FFT case asks for, and its right answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench.arrays import Array, DType, dtype_named
from bench.expected import NearInNorm
from bench.workloads import Case

# Tilewright's promises, as relative L2 errors. They double where a length has another prime factor than these.
_SINGLE_ERROR, _DOUBLE_ERROR = 5e-7, 1e-15
_SMALL_PRIMES = (2, 3, 5, 7, 11, 13)


class Dimension(NamedTuple):
    """An axis as FFTW and MKL are told of it. Each stride counts elements of its own array."""

    length: int
    source_stride: int
    out_stride: int


def _is_smooth(length: int) -> bool:
    for prime in _SMALL_PRIMES:
        while length % prime == 0:
            length //= prime
    return length == 1


@dataclass(frozen=True)
class Transform:
    name: str  # fftn, ifftn, rfftn or irfftn.
    axes: tuple[int, ...]
    lengths: tuple[int, ...]  # Of the signal, not of its half spectrum.
    norm: str = "backward"
    double: bool = False

    @staticmethod
    def of(case: Case) -> "Transform":
        name, rank = case.op.removeprefix("fft."), len(case.shape)
        axes = tuple(axis % rank for axis in case.args.get("axes") or range(rank))
        stored = [case.shape[axis] for axis in axes]
        whole = [*stored[:-1], 2 * (stored[-1] - 1)] if name == "irfftn" else stored
        lengths = list(case.args.get("s") or whole)
        if stored != ([*lengths[:-1], lengths[-1] // 2 + 1] if name == "irfftn" else lengths):
            raise ValueError("`s` must not cut or extend the input, which FFTW and MKL cannot do")
        double = dtype_named(case.dtype) in (np.float64, np.complex128)
        return Transform(name, axes, tuple(lengths), case.args.get("norm") or "backward", double)

    @property
    def real(self) -> bool:
        return "r" in self.name

    @property
    def inverse(self) -> bool:
        return self.name.startswith("i")

    @property
    def halvings(self) -> int:
        """How many times the result is divided by the square root of the number of points."""
        return {"backward": 2 * self.inverse, "ortho": 1, "forward": 2 * (not self.inverse)}[self.norm]

    @property
    def scale(self) -> float:
        return math.pow(math.prod(self.lengths), -self.halvings / 2)

    @property
    def source_dtype(self) -> DType:
        """What a peer's kernel reads; an input of another type is converted first."""
        return self._dtype(real=self.name == "rfftn")

    def _dtype(self, *, real: bool) -> DType:
        return np.result_type(np.float64 if self.double else np.float32, np.float32 if real else np.complex64)

    def dimensions(self, source: Array, out: Array) -> tuple[list[Dimension], list[Dimension]]:
        """The transformed axes, and the others, of which neighbours are joined where the strides allow."""

        def dimension(axis: int, length: int) -> Dimension:
            return Dimension(length, source.strides[axis] // source.itemsize, out.strides[axis] // out.itemsize)

        others: list[Dimension] = []
        for axis in range(source.ndim):
            if axis in self.axes:
                continue
            inner = dimension(axis, source.shape[axis])
            if others and others[-1][1:] == (inner.length * inner.source_stride, inner.length * inner.out_stride):
                inner = inner._replace(length=inner.length * others.pop().length)
            others.append(inner)
        return list(map(dimension, self.axes, self.lengths)), others

    def call(self, module: Any, x: Any, **options: object) -> Callable[[], Any]:
        """For a module like numpy.fft. Over one axis its 1-D function has less to parse."""
        if len(self.axes) == 1:
            function = getattr(module, self.name.removesuffix("n"))
            return partial(function, x, self.lengths[0], self.axes[0], self.norm, **options)
        return partial(getattr(module, self.name), x, self.lengths, self.axes, self.norm, **options)

    def expected(self, x: Array) -> NearInNorm:
        """By NumPy in the next higher precision, which for double is long double."""
        wide = np.result_type(np.longdouble if self.double else np.float64, self.source_dtype)
        result = self.call(np.fft, x.astype(wide))()
        values = np.empty_like(x, result.dtype, shape=result.shape)  # In the input's memory order.
        values[...] = result
        bound = (_DOUBLE_ERROR if self.double else _SINGLE_ERROR) * (1 if all(map(_is_smooth, self.lengths)) else 2)
        return NearInNorm(values, self._dtype(real=self.name == "irfftn"), bound)

    def make_symmetric(self, spectrum: Array) -> None:
        """Makes it a real signal's half spectrum. The peers' real inverses differ on any other."""
        signal = np.fft.irfftn(spectrum, self.lengths, self.axes)
        spectrum[...] = np.fft.rfftn(signal, axes=self.axes)
