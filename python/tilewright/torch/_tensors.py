"""What every call from PyTorch needs: its threads, and results laid out as its own would be."""

import os
import typing
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.autograd import forward_ad

from tilewright._native import TorchThreads

threads = TorchThreads(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"), torch.get_num_threads)
os.register_at_fork(before=threads.before_fork, after_in_child=threads.after_fork_in_child)
# The operators' signatures show only what users may give as `backend`.
THREADS = typing.cast(str, threads)

FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
CONTIGUOUS = torch.contiguous_format
_CPU = torch.device("cpu")


def needs_grad(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def has_tangents() -> bool:
    """Whether forward-mode differentiation is under way."""
    return forward_ad._current_level >= 0


def format_of(x: Tensor) -> torch.memory_format:
    """The memory format that PyTorch takes a tensor to have."""
    if not 4 <= x.dim() <= 5 or (x.is_contiguous() and x.shape[1] > 1 and x.stride(1) > 1):
        return CONTIGUOUS
    # PyTorch's own rule takes microseconds in Python. Without an axis of length 1, a dense layout is not ambiguous.
    channels_last = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
    if x.is_contiguous(memory_format=channels_last) and all(length > 1 for length in x.shape):
        return channels_last
    return suggest_memory_format(x)


def empty(shape: Sequence[int], dtype: torch.dtype, memory_format: torch.memory_format = CONTIGUOUS) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=_CPU, memory_format=memory_format)


def dense_strides(shape: Sequence[int], outermost_first: Iterable[int]) -> list[int]:
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(list(outermost_first)):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return strides


def empty_in_order(shape: Sequence[int], dtype: torch.dtype, outermost_first: Iterable[int]) -> Tensor:
    return torch.empty_strided(shape, dense_strides(shape, outermost_first), dtype=dtype, device=_CPU)


def per_axis(values: Sequence[int], axes: int) -> Sequence[int]:
    return list(values) * axes if len(values) == 1 else values


def margins_of(pads: Sequence[int], rank: int) -> list[tuple[int, int]]:
    """From PyTorch's flat list, which starts at the last axis."""
    return [(0, 0)] * (rank - len(pads) // 2) + [(pads[i - 2], pads[i - 1]) for i in range(len(pads), 0, -2)]


def padded_shape(shape: Sequence[int], margins: Sequence[tuple[int, int]], sign: int = 1) -> list[int]:
    return [length + sign * (before + after) for length, (before, after) in zip(shape, margins, strict=True)]
