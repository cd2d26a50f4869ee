"""Which calls we would do faster than PyTorch. Each function takes a call's arguments.

The detour through Python costs as much as a simple pass over 2^17 to 2^18 elements, since the operator before has
pushed the interpreter out of the caches. So the better PyTorch's kernel is, the larger the tensor must be.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from tilewright.torch._tensors import needs_grad

# With fewer, our channels-last kernels spend their time between the cells.
_MANY_CHANNELS = 64
# PyTorch's kernels leave lanes idle on a shorter row.
_SHORT_ROW = 32
HAS_MATRIX_UNITS = torch.cpu._is_amx_tile_supported()
HAS_MKL = torch.backends.mkl.is_available()


def _has(x: Tensor, power: int) -> bool:
    return x.numel() >= 1 << power


def _is_planar(x: Tensor) -> bool:
    return x.stride(-1) == 1


def clone(x: Tensor, *, memory_format: torch.memory_format | None = None) -> bool:
    inner_axis = -1 if memory_format is torch.contiguous_format else 1
    keeps_rows = memory_format not in (None, torch.preserve_format) and x.stride(inner_axis) <= 1
    return not keeps_rows or _has(x, 22)


def softmax_backward(_grad: Tensor, y: Tensor, dim: int, *_: object) -> bool:
    return y.element_size() == 2 or (y.shape[dim] < _SHORT_ROW and y.stride(dim) == 1)


def max_pool(x: Tensor, *_: object) -> bool:
    return _is_planar(x) or _has(x, 18)


def max_pool_backward(_grad: Tensor, x: Tensor, *_: object) -> bool:
    return _has(x, 21) and (_is_planar(x) or x.shape[1] >= _MANY_CHANNELS)


def pad(x: Tensor, *_: object) -> bool:
    return not _is_planar(x) or x.shape[-1] < _SHORT_ROW


def pad_backward(_grad: Tensor, x: Tensor, *_: object) -> bool:
    return _is_planar(x) or _has(x, 19)


def circular_pad(x: Tensor, *_: object) -> bool:
    return needs_grad(x) or _has(x, 19)


def conv_transpose(x: Tensor, weight: Tensor, *_: object) -> bool:
    if HAS_MATRIX_UNITS and x.element_size() == 2:
        return False
    # A small call gains whatever its layout, as PyTorch's is slow to start.
    return _is_planar(x) or not _has(x, 16) or min(weight.shape[:2]) >= _MANY_CHANNELS


def conv_transpose_backward(_grad: Tensor, x: Tensor, weight: Tensor, *_: object) -> bool:
    return conv_transpose(x, weight)


def fft(x: Tensor, axes: Sequence[int], *_: object) -> bool:
    if not HAS_MKL:
        return True
    # MKL is level with us on batches of short rows, and ahead on the shortest.
    points = math.prod(x.shape[axis] for axis in axes)
    return _has(x, 17) and (x.shape[axes[-1]] > 4096 or (points >= 1024 and _has(x, 21)))


def real_inverse_fft(x: Tensor, axes: Sequence[int], *_: object) -> bool:
    # Over several axes PyTorch makes two transforms, and copies between them.
    return len(axes) > 1 or fft(x, axes)
