"""FFTW 3 through its C API. A plan is measured once on the task's own arrays, so a run is a single foreign call."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

from bench.arrays import Array
from bench.fourier import Dimension, Transform
from bench.peers.loading import load_library
from bench.task import Step

# From fftw3.h.
_FORWARD, _BACKWARD = -1, 1
_MEASURE, _DESTROY_INPUT, _PRESERVE_INPUT = 0, 1, 16


def _table(dimensions: Sequence[Dimension]) -> tuple[int, object]:
    """A rank, and an array of fftw_iodim64."""
    numbers = [number for dimension in dimensions for number in dimension]
    return len(dimensions), (ctypes.c_ssize_t * len(numbers))(*numbers)


class _Library:
    """FFTW is built once for each precision, with "f" in the names of the single one."""

    def __init__(self, suffix: str) -> None:
        self._prefix = f"fftw{suffix}_"
        # MKL exports FFTW's names too. Without deep binding, some of FFTW's calls to itself would land there.
        # The OpenMP build's threads spin between calls, as the other entrants' do; it brings in FFTW proper.
        self._lib = load_library(f"fftw3{suffix}_omp", os.RTLD_DEEPBIND)
        if not self.function("init_threads", ctypes.c_int)():
            raise ImportError("FFTW could not start its threads")
        self.version = ctypes.string_at(self.function("version")).decode().removeprefix("fftw-")

    def function(self, name: str, result: type[Any] | None = None) -> Any:
        found = getattr(self._lib, self._prefix + name)
        found.restype = result
        return found


class Fftw:
    def __init__(self, threads: int) -> None:
        self._libraries = {False: _Library("f"), True: _Library("")}
        self.version = self._libraries[False].version  # It names the instruction sets of the build too.
        self.threads = threads

    def plan(self, transform: Transform, source: Array, out: Array, threads: int, *, destroy: bool) -> Step | None:
        """Unscaled. None if FFTW cannot do it, as with a real inverse over several axes that keeps its source."""
        library = self._libraries[transform.double]
        kind = "dft" if not transform.real else "dft_c2r" if transform.inverse else "dft_r2c"
        sign = () if transform.real else (_BACKWARD if transform.inverse else _FORWARD,)
        along, across = transform.dimensions(source, out)
        values = source.copy()
        library.function("plan_with_nthreads")(threads)
        address = library.function(f"plan_guru64_{kind}", ctypes.c_void_p)(
            *_table(along),
            *_table(across),
            *(ctypes.c_void_p(array.ctypes.data) for array in (source, out)),
            *sign,
            _MEASURE | (_DESTROY_INPUT if destroy else _PRESERVE_INPUT),
        )
        source[...] = values  # Measuring overwrites it.
        if address is None:
            return None
        plan = ctypes.c_void_p(address)
        step = partial(library.function("execute"), plan)
        weakref.finalize(step, lambda *_kept_alive: library.function("destroy_plan")(plan), source, out)
        return step

    def describe(self, step: Any, *, double: bool) -> str:
        """The solvers and codelets of a plan."""
        text = self._libraries[double].function("sprint_plan", ctypes.c_void_p)(*step.args)
        try:
            return ctypes.string_at(text).decode()
        finally:
            ctypes.CDLL(None).free(ctypes.c_void_p(text))
