"""The least time in which this machine can move a case's bytes, or do its arithmetic: see native/ceiling.cpp."""

import ctypes
import os
from functools import cache, partial
from pathlib import Path

import numpy as np

from bench.arrays import DType, aligned
from bench.timing import Turn
from bench.workloads import UsageError

_PAGE = 4096
# A case that reads this many times what it writes is a pure read, which is quicker from several places at once.
_PURE_READ = 16
# Multiply-adds in the time of one in float32, which is what the narrower floats are widened to.
_RELATIVE_PEAKS = {"int8": 2, "uint8": 2, "float64": 0.5}


def native_file(name: str) -> Path:
    """Something built from bench/native."""
    default = Path(__file__).parents[1] / "build" / "bench"
    path = Path(os.environ.get("TILEWRIGHT_BENCH_BUILD_DIR", default), name)
    if not path.exists():
        raise UsageError(f"{path} is missing; scripts/bench builds it")
    return path


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(native_file("libceiling.so")))
    buffer = (np.ctypeslib.ndpointer(np.uint8), ctypes.c_size_t)
    loaded.time_memory_loop.argtypes = (
        *buffer,
        *buffer,
        ctypes.c_int,
        ctypes.c_bool,
        ctypes.c_double,
        ctypes.c_bool,
    )
    loaded.time_memory_loop.restype = ctypes.c_double
    loaded.time_multiply_add.argtypes = (ctypes.c_int, ctypes.c_double)
    loaded.time_multiply_add.restype = ctypes.c_double
    return loaded


def ceiling_loops(read_bytes: int, written_bytes: int, threads: int) -> dict[str, Turn]:
    """The loops whose best is memory's ceiling. One thread is among them, because it wins on small tensors."""
    # The loop rounds up to whole blocks. Equal offsets in a page keep loads clear of the stores just before them.
    source, destination = (aligned([size + _PAGE], np.uint8, _PAGE) for size in (read_bytes, written_bytes))

    def loop(count: int, streaming: bool, scattered: bool, seconds: float) -> float:
        buffers = (source, read_bytes, destination, written_bytes)
        return float(library().time_memory_loop(*buffers, count, streaming, seconds, scattered))

    kinds = {"plain stores": (False, False), "streaming stores": (True, False)}
    if read_bytes >= _PURE_READ * written_bytes:
        kinds["scattered reads"] = (False, True)
    return {
        f"{name}, {count} of {threads} threads": partial(loop, count, *kind)
        for name, kind in kinds.items()
        for count in sorted({1, threads})
    }


def peak_loop(multiply_adds: int, dtype: DType, threads: int) -> Turn:
    """The time of so many multiply-adds at the rate that the threads reach in registers."""
    in_float32 = multiply_adds / _RELATIVE_PEAKS.get(dtype.name, 1)
    return lambda seconds: in_float32 * float(library().time_multiply_add(threads, seconds))
