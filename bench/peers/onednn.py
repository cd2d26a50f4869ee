"""oneDNN 3 through its C API. A primitive is built and bound once, so that a run is a single foreign call."""

import ctypes
import math
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from bench.arrays import Array, aligned
from bench.peers.loading import load_library
from bench.task import Step, in_turn

Handle = ctypes.c_void_p

# From dnnl_types.h and dnnl_common_types.h.
SRC, SRC_1, DST, DIFF_SRC, DIFF_DST = 1, 2, 17, 129, 145
WEIGHTS, DIFF_WEIGHTS = 33, 161
MEAN, VARIANCE, SCALE, SHIFT, DIFF_SCALE, DIFF_SHIFT = 49, 50, 51, 52, 255, 256
FORWARD_TRAINING, FORWARD_INFERENCE, BACKWARD = 64, 96, 128
USE_SCALE_AND_SHIFT = 0x6
RELU, SQUARE, ABS, SQRT, LINEAR, SWISH = 0x20, 0x23, 0x24, 0x25, 0x26, 0x2C
DIRECT_CONVOLUTION, DIRECT_DECONVOLUTION = 0x1, 0xA
REDUCE_MAX, REDUCE_MIN, REDUCE_SUM, REDUCE_MEAN, REDUCE_NORM = 0x2FFF2, 0x2FFF3, 0x2FFF4, 0x2FFF6, 0x2FFF8
POOLING_MAX = 0x1FF
BINARY_ADD, BINARY_MUL, SOFTMAX, LOG_SOFTMAX = 0x1FFF0, 0x1FFF1, 0x30000, 0x30001
_TYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int32": 4, "int8": 5, "uint8": 6}  # float64 is for GPUs.
_BLOCKED_TAGS = {8: {3: 69, 4: 102, 5: 142}, 16: {3: 56, 4: 78, 5: 121}}  # nCw8c to nCdhw16c, by block and rank.
_WORKSPACE, _QUERY_WORKSPACE, _ALLOCATE = 64, 135, Handle(-1)
_ANY_TAG, _QUERY_IMPLEMENTATION, _QUERY_ARGUMENT, _SCALES = 1, 8, 255, 4096
_POST_OP = 32768
_AVX512 = 0x27
_MAX_RANK = 12
_Dims = ctypes.c_int64 * _MAX_RANK
_CPU_ENGINE = _IN_ORDER = 1
_INVALID_ARGUMENTS, _UNIMPLEMENTED = 2, 3


class Blocked:
    """Room for an (N, C, spatial...) tensor in oneDNN's own layout, where a block of channels is innermost."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike, block: int) -> None:
        self.shape, self.dtype, self.ndim = tuple(shape), np.dtype(dtype), len(shape)
        self.tag = _BLOCKED_TAGS[block][self.ndim]
        self.memory = aligned([shape[0], math.ceil(shape[1] / block), *shape[2:], block], dtype)


class Chosen:
    """Room for an array's values, in whichever layout the first primitive that is built on it prefers."""

    def __init__(self, model: Array, dtype: DTypeLike) -> None:
        self.shape, self.dtype, self.ndim = model.shape, np.dtype(dtype), model.ndim
        self.layout: Handle | None = None
        self.memory = model  # It stays so if that is the preferred layout.


Tensor = Array | Blocked | Chosen


@dataclass(frozen=True)
class PostOp:
    """Stands for the attributes of a primitive that applies a function of one element to its result."""

    algorithm: int
    alpha: float
    beta: float = 0.0


@dataclass(frozen=True)
class BinaryPostOp:
    """A step that combines a primitive's result with another array of the same rank."""

    algorithm: int
    operand: Array


@dataclass(frozen=True)
class PostOps:
    """Stands for the attributes of a primitive that takes several steps on its result."""

    steps: Sequence[PostOp | BinaryPostOp]

    @property
    def roles(self) -> dict[int, Array]:
        """Those of the steps' operands."""
        numbered = enumerate(self.steps, 1)
        return {_POST_OP * n | SRC_1: step.operand for n, step in numbered if isinstance(step, BinaryPostOp)}


Argument = Tensor | list[Array] | Step | PostOp | PostOps | tuple[int, ...] | ctypes.c_int64 | float | None


class _Argument(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", Handle))


class _DeclinedError(Exception):
    """oneDNN has no such primitive for these types and strides."""


class OneDnn:
    def __init__(self, threads: int) -> None:
        """The threads come from OMP_NUM_THREADS, which bench.process sets."""
        self._lib = load_library("dnnl")
        self._lib.dnnl_version.restype = ctypes.POINTER(ctypes.c_int * 3)
        self.version = ".".join(map(str, self._lib.dnnl_version().contents))
        if not self.version.startswith("3."):
            raise ImportError(f"libdnnl is version {self.version}, not 3")
        self._engine = self._create("engine_create", _CPU_ENGINE, ctypes.c_size_t(0))
        self._stream = self._create("stream_create", self._engine, _IN_ORDER)
        self._lib.dnnl_primitive_desc_query_md.restype = Handle
        self._lib.dnnl_memory_desc_get_size.restype = ctypes.c_size_t
        self.has_avx512: bool = self._lib.dnnl_get_effective_cpu_isa() & _AVX512 == _AVX512
        # Each step's primitive descriptor and workspace, for a backward primitive to take up.
        self._hints: weakref.WeakKeyDictionary[Step, tuple[Handle, Handle | None]] = weakref.WeakKeyDictionary()

    def blocked(self, shape: Sequence[int], dtype: DTypeLike) -> Blocked:
        """With the block for which this CPU has generated code."""
        return Blocked(shape, dtype, 16 if self.has_avx512 else 8)

    def reorder(self, source: Tensor, destination: Tensor, scale: Array | None = None) -> Step | None:
        """Copies between any strides and types, perhaps times one float32."""
        attributes, roles = None, {SRC: source, DST: destination}
        if scale is not None:
            attributes, roles[_SCALES | SRC] = self._create("primitive_attr_create"), scale.reshape(1)
            self._lib.dnnl_primitive_attr_set_scales_mask(attributes, SRC, 0)
        step = self._build("reorder", (source, self._engine, destination, self._engine, attributes), roles)
        self._lib.dnnl_primitive_attr_destroy(attributes)
        return step

    def eltwise(
        self, algorithm: int, source: Array, destination: Array, alpha: float = 0.0, beta: float = 0.0
    ) -> Step | None:
        arguments = (FORWARD_TRAINING, algorithm, source, destination, alpha, beta, None)
        return self.primitive("eltwise_forward", arguments, {SRC: source, DST: destination})

    def reduction(self, algorithm: int, source: Array, destination: Array, p: float = 0.0) -> Step | None:
        """The destination has the reduced axes too, with length 1."""
        arguments = (algorithm, source, destination, p, 0.0, None)
        return self.primitive("reduction", arguments, {SRC: source, DST: destination})

    def primitive(self, kind: str, arguments: Sequence[Argument], roles: Mapping[int, Tensor]) -> Step | None:
        """The arguments are those of dnnl_<kind>_primitive_desc_create after the engine. A tensor stands for its
        memory descriptor, and a forward step for its primitive descriptor; the new step then reads that one's
        workspace. None if oneDNN declines.
        """
        return self._build(kind, (self._engine, *arguments), roles)

    def implementation(self, step: Step) -> str:
        """The name of its kernel, such as brg_conv_fwd:avx512_core."""
        name = ctypes.c_char_p()
        self._lib.dnnl_primitive_desc_query(self._hints[step][0], _QUERY_IMPLEMENTATION, 0, ctypes.byref(name))
        return (name.value or b"").decode()

    forms = staticmethod(in_turn)

    def _create(self, function: str, *arguments: object) -> Handle:
        handle = Handle()
        status = getattr(self._lib, f"dnnl_{function}")(ctypes.byref(handle), *arguments)
        if status in (_INVALID_ARGUMENTS, _UNIMPLEMENTED):
            raise _DeclinedError
        if status != 0:
            raise RuntimeError(f"dnnl_{function} failed with status {status}")
        return handle

    def _build(self, kind: str, arguments: Sequence[Argument | Handle], roles: Mapping[int, Tensor]) -> Step | None:
        owned: list[tuple[str, Handle]] = []

        def own(thing: str, function: str, *values: object) -> Handle:
            owned.append((thing, self._create(function, *values)))
            return owned[-1][1]

        def describe(tensor: Tensor) -> Handle:
            if tensor.dtype.name not in _TYPES or not 1 <= tensor.ndim <= _MAX_RANK:
                raise _DeclinedError
            layout = (tensor.ndim, _Dims(*tensor.shape), _TYPES[tensor.dtype.name])
            if isinstance(tensor, Blocked):
                return own("memory_desc", "memory_desc_create_with_tag", *layout, tensor.tag)
            if isinstance(tensor, Chosen):
                return tensor.layout or own("memory_desc", "memory_desc_create_with_tag", *layout, _ANY_TAG)
            strides = _Dims(*(stride // tensor.itemsize for stride in tensor.strides))
            return own("memory_desc", "memory_desc_create_with_strides", *layout, strides)

        def attributes_for(post_ops: PostOps) -> Handle:
            chain, attributes = own("post_ops", "post_ops_create"), own("primitive_attr", "primitive_attr_create")
            for step in post_ops.steps:
                if isinstance(step, BinaryPostOp):
                    self._lib.dnnl_post_ops_append_binary(chain, step.algorithm, describe(step.operand))
                else:
                    factors = map(ctypes.c_float, (step.alpha, step.beta))
                    self._lib.dnnl_post_ops_append_eltwise(chain, step.algorithm, *factors)
            self._lib.dnnl_primitive_attr_set_post_ops(attributes, chain)
            return attributes

        def translate(value: Argument | Handle) -> object:
            if isinstance(value, np.ndarray | Blocked | Chosen):
                return describe(value)
            if isinstance(value, list):
                return (Handle * len(value))(*map(describe, value))
            if isinstance(value, PostOp | PostOps):
                return attributes_for(value if isinstance(value, PostOps) else PostOps([value]))
            if isinstance(value, float):
                return ctypes.c_float(value)
            if isinstance(value, tuple):
                return _Dims(*value)
            return self._hints[value][0] if callable(value) else value

        def settle(tensor: Chosen, descriptor: Handle, role: int) -> None:
            preferred = Handle(self._lib.dnnl_primitive_desc_query_md(descriptor, _QUERY_ARGUMENT, role))
            tensor.layout = self._create("memory_desc_clone", preferred)
            weakref.finalize(tensor, self._lib.dnnl_memory_desc_destroy, tensor.layout)
            if not self._lib.dnnl_memory_desc_equal(preferred, describe(tensor.memory)):
                tensor.memory = aligned([self._lib.dnnl_memory_desc_get_size(preferred)], np.uint8)

        def bind(tensor: Tensor) -> Handle:
            address = (tensor if isinstance(tensor, np.ndarray) else tensor.memory).ctypes.data
            return own("memory", "memory_create", describe(tensor), self._engine, Handle(address))

        def workspace_for(descriptor: Handle) -> Handle | None:
            if forward := next((value for value in arguments if callable(value)), None):
                return self._hints[forward][1]
            layout = Handle(self._lib.dnnl_primitive_desc_query_md(descriptor, _QUERY_WORKSPACE, 0))
            needed = self._lib.dnnl_memory_desc_get_size(layout) > 0
            return own("memory", "memory_create", layout, self._engine, _ALLOCATE) if needed else None

        def release(*_kept_alive: object) -> None:
            for thing, handle in reversed(owned):
                getattr(self._lib, f"dnnl_{thing}_destroy")(handle)

        try:
            descriptor = own("primitive_desc", f"{kind}_primitive_desc_create", *map(translate, arguments))
            primitive = own("primitive", "primitive_create", descriptor)
            for role, tensor in roles.items():
                if isinstance(tensor, Chosen) and tensor.layout is None:
                    settle(tensor, descriptor, role)
            bound = [_Argument(role, bind(tensor)) for role, tensor in roles.items()]
            if workspace := workspace_for(descriptor):
                bound.append(_Argument(_WORKSPACE, workspace))
        except _DeclinedError:
            release()
            return None
        # On the CPU a primitive has finished when this returns, so there is no need to wait for the stream.
        table = (_Argument * len(bound))(*bound)
        step = partial(self._lib.dnnl_primitive_execute, primitive, self._stream, len(bound), table)
        self._hints[step] = descriptor, workspace
        weakref.finalize(step, release, roles, arguments)
        return step
