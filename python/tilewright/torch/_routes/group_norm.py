"""Group norm, and instance norm, which PyTorch computes as the batch norm of one image."""

from collections.abc import Sequence
from typing import TypeAlias

from torch import Tensor

import tilewright as tw
from tilewright.torch._ops import with_statistics
from tilewright.torch._routes import gains
from tilewright.torch._routes.route import DTYPE, UNSUPPORTED, Route
from tilewright.torch._tensors import THREADS, empty, format_of

_Grads: TypeAlias = tuple[Tensor | None, ...] | str
_BATCH_NORM = "a batch norm"


def _is_dense(x: Tensor, images: int, channels: int, cells: int) -> bool:
    described = x.shape[:2] == (images, channels) and x.numel() == images * channels * cells
    return described and x.is_contiguous(memory_format=format_of(x))


def _forward(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, groups: int, eps: float
) -> tuple[Tensor, ...] | str:
    dtypes = {parameter.dtype for parameter in (weight, bias) if parameter is not None} or {x.dtype}
    dtype = dtypes.pop()
    if dtypes or (dtype != x.dtype and x.element_size() > 2):
        return DTYPE
    y, mean, rstd = out = with_statistics(x, groups)
    tw.group_norm(x, groups, weight, bias, eps, return_stats=True, out=out, backend=THREADS)
    # PyTorch keeps them in the parameters' type.
    return out if dtype == mean.dtype else (y, mean.to(dtype), rstd.to(dtype))


def _backward(
    grad: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor | None, groups: int, wanted: Sequence[bool]
) -> _Grads:
    if weight is None and (wanted[1] or wanted[2]):
        return UNSUPPORTED
    memory_format = format_of(x)
    dtype = x.dtype if weight is None else weight.dtype
    out = empty(x.shape, x.dtype, memory_format), empty(x.shape[1:2], dtype), empty(x.shape[1:2], dtype)
    grad = grad.contiguous(memory_format=memory_format)
    tw.group_norm_grad(x, grad, mean, rstd, groups, weight, out=out, backend=THREADS)
    return tuple(result if want else None for result, want in zip(out, wanted, strict=True))


def group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    images: int,
    channels: int,
    cells: int,
    groups: int,
    eps: float,
) -> tuple[Tensor, ...] | str:
    return _forward(x, weight, bias, groups, eps) if _is_dense(x, images, channels, cells) else UNSUPPORTED


def group_norm_backward(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    images: int,
    channels: int,
    cells: int,
    groups: int,
    wanted: Sequence[bool],
) -> _Grads:
    return (
        _backward(grad, x, mean, rstd, weight, groups, wanted)
        if _is_dense(x, images, channels, cells)
        else UNSUPPORTED
    )


def _is_instance_norm(x: Tensor, running_mean: Tensor | None, running_var: Tensor | None, training: bool) -> bool:
    return training and running_mean is None and running_var is None and x.shape[0] == 1 and x.is_contiguous()


def instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    _momentum: float,
    eps: float,
) -> tuple[Tensor, ...] | str:
    if not _is_instance_norm(x, running_mean, running_var, training):
        return _BATCH_NORM
    # Without eps, PyTorch gives a constant channel zeros.
    results = _forward(x, weight, bias, x.shape[1], eps) if eps > 0 else UNSUPPORTED
    return results if isinstance(results, str) else (results[0], results[1][0], results[2][0])


def instance_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    mean: Tensor | None,
    rstd: Tensor | None,
    training: bool,
    _eps: float,
    wanted: Sequence[bool],
) -> _Grads:
    if not _is_instance_norm(x, running_mean, running_var, training) or mean is None or rstd is None:
        return _BATCH_NORM
    return _backward(grad, x, mean[None], rstd[None], weight, x.shape[1], wanted)


ROUTES = [
    Route("native_group_norm", group_norm, 1 << 20),
    Route("native_group_norm_backward", group_norm_backward, 1 << 17, gains.group_norm_backward),
    Route("native_batch_norm", instance_norm, 1 << 16),
    Route("native_batch_norm_backward", instance_norm_backward, 1 << 20),
]
