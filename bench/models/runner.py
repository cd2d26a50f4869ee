"""One form of an entrant inside its worker, where it is started, checked, timed and weighed."""

import ctypes
import gc
import importlib
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Array
from bench.process import wait_for_other_threads
from bench.timing import calling


@dataclass(frozen=True)
class Running:
    """A model that is ready to be called. Only `run` is timed, and `as_array` converts what it returns."""

    run: Callable[[], Any]
    as_array: Callable[[Any], Array] = np.asarray


@dataclass(frozen=True)
class Form:
    """One way to run a model."""

    name: str
    # It takes a PyTorch model and its inputs, or else the converted files' folder, the inputs and the thread count.
    start: Callable[..., Running]
    imports: tuple[str, ...] = ()  # Importing these counts towards neither time nor memory.
    conversion: str | None = None  # A key of CONVERSIONS.
    channels_last: bool = False  # Such a form applies only to models of images and volumes.


def relative_error(result: Array, expected: Array) -> float:
    """In the L2 norm. It is infinite if the result is not finite."""
    if result.shape != expected.shape:
        raise ValueError(f"the result has shape {result.shape}, not {expected.shape}")
    # NumPy's own norm would start the threads of a BLAS library.
    error = math.sqrt(np.square(result - expected, dtype=float).sum() / np.square(expected, dtype=float).sum())
    return error if math.isfinite(error) else math.inf


def _resident_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def _forget_peak_memory() -> None:
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def _tensor_bytes(model: Any, inputs: Any, *_: object) -> int:
    return 0 if isinstance(model, Path) else sum(x.nbytes for x in (*model.parameters(), *model.buffers(), *inputs))


class Runner:
    """`arguments` returns those of the form's `start`. `expected` is a file that holds the right result."""

    def __init__(self, form: Form, arguments: Callable[[], tuple[Any, ...]], expected: Path) -> None:
        for name in form.imports:
            importlib.import_module(name)
        self._form, self._arguments, self._expected = form, arguments(), expected

    def start(self) -> float:
        """Returns the error of the first result."""
        self._running = self._form.start(*self._arguments)
        return self._error_of(self._running.run())

    def start_cold(self) -> tuple[float, int, float]:
        """Returns the seconds to the first result, the peak memory of two calls, and the second result's error."""
        _forget_peak_memory()
        # Building a model imports its library, so the imports' memory is what remains without the model's tensors.
        imports = _resident_bytes("VmRSS") - _tensor_bytes(*self._arguments)
        began = time.perf_counter()
        self._running = self._form.start(*self._arguments)
        self._running.run()
        seconds = time.perf_counter() - began
        result = self._running.run()  # Some engines lay out their memory only after they have seen one call.
        return seconds, _resident_bytes("VmHWM") - imports, self._error_of(result)

    def check(self) -> tuple[float, float]:
        """Returns the seconds that one more call takes, and its result's error."""
        began = time.perf_counter()
        result = self._running.run()
        return time.perf_counter() - began, self._error_of(result)

    def turn(self, seconds: float) -> float:
        gc.disable()
        try:
            return calling(self._running.run)(seconds)
        finally:
            gc.enable()
            wait_for_other_threads()

    def _error_of(self, result: object) -> float:
        error = relative_error(self._running.as_array(result), np.load(self._expected))
        wait_for_other_threads()
        return error
