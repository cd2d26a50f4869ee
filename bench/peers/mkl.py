"""MKL's FFT through its C API. A descriptor is committed once, so a run is a single foreign call."""

import ctypes
import re
import weakref
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from bench.arrays import Array
from bench.fourier import Dimension, Transform
from bench.peers.loading import load_library
from bench.task import Step

# From mkl_dfti.h: the settings, and then their values.
_FORWARD_SCALE, _BACKWARD_SCALE, _NUMBER_OF_TRANSFORMS, _CONJUGATE_EVEN_STORAGE, _PLACEMENT = 4, 5, 7, 10, 11
_INPUT_STRIDES, _OUTPUT_STRIDES, _INPUT_DISTANCE, _OUTPUT_DISTANCE, _THREAD_LIMIT = 12, 13, 14, 15, 27
_COMPLEX, _REAL, _COMPLEX_COMPLEX, _INPLACE, _NOT_INPLACE = 32, 33, 39, 43, 44
_ONE_TRANSFORM = Dimension(1, 0, 0)


def _longs(values: Iterable[int]) -> object:
    listed = list(values)
    return (ctypes.c_long * len(listed))(*listed)


class Mkl:
    def __init__(self, threads: int) -> None:
        self._lib = load_library("mkl_rt")
        self._lib.DftiErrorMessage.restype = ctypes.c_char_p
        banner = ctypes.create_string_buffer(256)
        self._lib.MKL_Get_Version_String(banner, len(banner))
        found = re.search(r"Version ([\d.]+)", banner.value.decode())
        self.version = found[1] if found else "unknown"
        self.threads = threads

    def plan(self, transform: Transform, source: Array, out: Array, threads: int) -> Step:
        """Scaled, and in place if the two arrays are one."""
        along, across = transform.dimensions(source, out)
        # A descriptor has one axis of transforms, so any others take a call for each index.
        *outer, batch = sorted(across, key=lambda dimension: dimension.length) or [_ONE_TRANSFORM]
        descriptor = self._commit(transform, along, batch, threads, in_place=source is out)
        compute = self._lib.DftiComputeBackward if transform.inverse else self._lib.DftiComputeForward

        def call_at(index: Sequence[int]) -> Step:
            places = list(zip(index, outer, strict=True))
            start = source.ctypes.data + source.itemsize * sum(i * axis.source_stride for i, axis in places)
            end = out.ctypes.data + out.itemsize * sum(i * axis.out_stride for i, axis in places)
            return partial(compute, descriptor, ctypes.c_void_p(start), ctypes.c_void_p(end))

        calls = [call_at(index) for index in np.ndindex(*(axis.length for axis in outer))]
        step: Step = calls[0] if len(calls) == 1 else lambda: [call() for call in calls]
        free = partial(self._lib.DftiFreeDescriptor, ctypes.byref(descriptor))
        weakref.finalize(step, lambda *_kept_alive: free(), source, out)
        return step

    def _commit(
        self, transform: Transform, along: Sequence[Dimension], batch: Dimension, threads: int, *, in_place: bool
    ) -> ctypes.c_void_p:
        descriptor, lengths = ctypes.c_void_p(), transform.lengths
        # These are what the header's DftiCreateDescriptor, a macro, stands for.
        name = f"DftiCreateDescriptor_{'d' if transform.double else 's'}_{'1d' if len(lengths) == 1 else 'md'}"
        sizes = [ctypes.c_long(lengths[0])] if len(lengths) == 1 else [ctypes.c_long(len(lengths)), _longs(lengths)]
        self._call(name, ctypes.byref(descriptor), _REAL if transform.real else _COMPLEX, *sizes)
        settings = {
            _PLACEMENT: _INPLACE if in_place else _NOT_INPLACE,
            _BACKWARD_SCALE if transform.inverse else _FORWARD_SCALE: ctypes.c_double(transform.scale),
            _INPUT_STRIDES: _longs([0, *(axis.source_stride for axis in along)]),  # An offset comes first.
            _OUTPUT_STRIDES: _longs([0, *(axis.out_stride for axis in along)]),
            _NUMBER_OF_TRANSFORMS: ctypes.c_long(batch.length),
            _INPUT_DISTANCE: ctypes.c_long(batch.source_stride),
            _OUTPUT_DISTANCE: ctypes.c_long(batch.out_stride),
            _THREAD_LIMIT: ctypes.c_long(threads),
        }
        if transform.real:
            settings[_CONJUGATE_EVEN_STORAGE] = _COMPLEX_COMPLEX
        for setting, value in settings.items():
            self._call("DftiSetValue", descriptor, setting, value)
        self._call("DftiCommitDescriptor", descriptor)
        return descriptor

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._lib, name)(*arguments):
            raise RuntimeError(f"{name} failed: {self._lib.DftiErrorMessage(ctypes.c_long(status)).decode()}")
