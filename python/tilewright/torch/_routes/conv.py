"""Transposed convolution. The plain one stays oneDNN's."""

from collections.abc import Sequence

import torch
from torch import Tensor

import tilewright as tw
from tilewright.torch._routes import gains
from tilewright.torch._routes.route import DTYPE, UNSUPPORTED, Route
from tilewright.torch._tensors import CONTIGUOUS, FLOATS, THREADS, empty, format_of, per_axis

_PLAIN = "not transposed"
_HAS_MATRIX_UNITS = torch.cpu._is_amx_tile_supported()


def objection(x: Tensor, weight: Tensor) -> str | None:
    if x.dtype not in FLOATS or weight.dtype != x.dtype:
        return DTYPE
    if _HAS_MATRIX_UNITS and x.element_size() == 2:
        return "PyTorch has matrix units for the dtype"
    # PyTorch gives a row a second axis, after which it may pass for channels-last.
    rows = (weight, x) if x.dim() == 3 and x.is_contiguous() else (weight,) if x.dim() == 3 else ()
    if weight.numel() == 0 or any(format_of(row.unsqueeze(2)) is not CONTIGUOUS for row in rows):
        return UNSUPPORTED
    return None


def _format(x: Tensor, weight: Tensor, *options: object) -> torch.memory_format:
    """It depends on which of its kernels PyTorch would choose. Choosing also checks the arguments."""
    backend = torch._C._select_conv_backend(x, weight, None, *options)
    return CONTIGUOUS if x.dim() == 3 else torch._C._conv_determine_backend_memory_format(x, weight, backend)


def forward(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor | str:
    if not transposed:
        return _PLAIN
    if why_not := objection(x, weight) or (bias is not None and bias.dtype != x.dtype and DTYPE):
        return why_not
    memory_format = _format(x, weight, stride, padding, dilation, True, output_padding, groups)
    options = (per_axis(values, x.dim() - 2) for values in (stride, padding, dilation, output_padding))
    lengths = [
        (length - 1) * step - 2 * pad + apart * (taps - 1) + more + 1
        for length, taps, step, pad, apart, more in zip(x.shape[2:], weight.shape[2:], *options, strict=True)
    ]
    if min(lengths) < 1:
        return UNSUPPORTED
    out = empty((x.shape[0], weight.shape[1] * groups, *lengths), x.dtype, memory_format)
    tw.conv_transpose(x, weight, bias, stride, padding, output_padding, dilation, groups, out=out, backend=THREADS)
    return out


def backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    _bias_shape: Sequence[int] | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...] | str:
    if not transposed:
        return _PLAIN
    if why_not := objection(x, weight):
        return why_not
    memory_format = _format(x, weight, stride, padding, dilation, True, output_padding, groups)
    options = (stride, padding, dilation, groups)
    dx = dweight = dbias = None
    if wanted[0]:
        dx = tw.conv(grad, weight, None, *options, out=empty(x.shape, x.dtype, memory_format), backend=THREADS)
    if wanted[1]:
        out = empty(weight.shape, x.dtype, memory_format)
        dweight = tw.conv_weight_grad(grad, x, weight.shape, *options, out=out, backend=THREADS)
    if wanted[2]:
        dbias = tw.sum(grad, (0, *range(2, grad.dim())), backend=THREADS)
    return dx, dweight, dbias


ROUTES = [
    Route("convolution", forward, 1 << 9, gains.conv_transpose),
    Route("convolution_backward", backward, 1 << 9, gains.conv_transpose_backward),
]
