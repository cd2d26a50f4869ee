"""oneDNN 3 through its C API. A primitive is built and bound once, so that a run is a single foreign call."""

import ctypes
import ctypes.util
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from bench.arrays import Array
from bench.task import Form

Handle = ctypes.c_void_p
Step = Callable[[], object]

# From dnnl_types.h and dnnl_common_types.h.
SRC, SRC_1, DST, DIFF_SRC, DIFF_DST = 1, 2, 17, 129, 145
FORWARD_INFERENCE = 96
BINARY_MUL, SOFTMAX, LOG_SOFTMAX = 0x1FFF1, 0x30000, 0x30001
_TYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int32": 4, "int8": 5, "uint8": 6}  # float64 is for GPUs.
_MAX_RANK = 12
_CPU_ENGINE = _IN_ORDER = 1
_INVALID_ARGUMENTS, _UNIMPLEMENTED = 2, 3


class _Argument(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", Handle))


class _DeclinedError(Exception):
    """oneDNN has no such primitive for these types and strides."""


def _load() -> ctypes.CDLL:
    beside_python = Path(sys.prefix, "lib", "libdnnl.so.3")
    path = str(beside_python) if beside_python.exists() else ctypes.util.find_library("dnnl")
    if path is None:
        raise ImportError("libdnnl was not found")
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise ImportError(str(error)) from error


class OneDnn:
    def __init__(self, threads: int) -> None:
        """The threads come from OMP_NUM_THREADS, which bench.process sets."""
        self._lib = _load()
        self._lib.dnnl_version.restype = ctypes.POINTER(ctypes.c_int * 3)
        self.version = ".".join(map(str, self._lib.dnnl_version().contents))
        if not self.version.startswith("3."):
            raise ImportError(f"libdnnl is version {self.version}, not 3")
        self._engine = self._create("engine_create", _CPU_ENGINE, ctypes.c_size_t(0))
        self._stream = self._create("stream_create", self._engine, _IN_ORDER)

    def reorder(self, source: Array, destination: Array) -> Step | None:
        """Copies between any strides and types."""
        arguments = (source, self._engine, destination, self._engine, None)
        return self._build("reorder", arguments, {SRC: source, DST: destination})

    def primitive(
        self, kind: str, arguments: Sequence[Array | int | None], roles: Mapping[int, Array]
    ) -> Step | None:
        """The arguments are those of dnnl_<kind>_primitive_desc_create after the engine, an array standing for its
        memory descriptor. None if oneDNN declines.
        """
        return self._build(kind, (self._engine, *arguments), roles)

    @staticmethod
    def forms(name: str, *steps: Step | None) -> Iterator[Form]:
        """The steps in turn; nothing if oneDNN declined any."""
        built = [step for step in steps if step is not None]
        if len(built) == len(steps):
            yield Form(name, built[0] if len(built) == 1 else lambda: [step() for step in built])

    def _create(self, function: str, *arguments: object) -> Handle:
        handle = Handle()
        status = getattr(self._lib, f"dnnl_{function}")(ctypes.byref(handle), *arguments)
        if status in (_INVALID_ARGUMENTS, _UNIMPLEMENTED):
            raise _DeclinedError
        if status != 0:
            raise RuntimeError(f"dnnl_{function} failed with status {status}")
        return handle

    def _build(
        self, kind: str, arguments: Sequence[Array | Handle | int | None], roles: Mapping[int, Array]
    ) -> Step | None:
        owned: list[tuple[str, Handle]] = []

        def own(thing: str, function: str, *values: object) -> Handle:
            owned.append((thing, self._create(function, *values)))
            return owned[-1][1]

        def describe(array: Array) -> Handle:
            if array.dtype.name not in _TYPES or not 1 <= array.ndim <= _MAX_RANK:
                raise _DeclinedError
            dims = ctypes.c_int64 * _MAX_RANK
            strides = dims(*(stride // array.itemsize for stride in array.strides))
            layout = (array.ndim, dims(*array.shape), _TYPES[array.dtype.name], strides)
            return own("memory_desc", "memory_desc_create_with_strides", *layout)

        def release(_arrays_kept_alive: object) -> None:
            for thing, handle in reversed(owned):
                getattr(self._lib, f"dnnl_{thing}_destroy")(handle)

        try:
            values = [value if isinstance(value, Handle | int | None) else describe(value) for value in arguments]
            descriptor = own("primitive_desc", f"{kind}_primitive_desc_create", *values)
            primitive = own("primitive", "primitive_create", descriptor)
            bound = [
                _Argument(
                    role, own("memory", "memory_create", describe(array), self._engine, Handle(array.ctypes.data))
                )
                for role, array in roles.items()
            ]
        except _DeclinedError:
            release(roles)
            return None
        # On the CPU a primitive has finished when this returns, so there is no need to wait for the stream.
        table = (_Argument * len(bound))(*bound)
        step = partial(self._lib.dnnl_primitive_execute, primitive, self._stream, len(bound), table)
        weakref.finalize(step, release, roles)
        return step
