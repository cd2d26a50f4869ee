"""Gradients spelt out in PyTorch's operators, for when they must be differentiable themselves."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from tilewright.torch._ops import reduced_shape


def lp_norm_grad(x: Tensor, norm: Tensor, grad: Tensor, p: float, axes: Sequence[int]) -> Tensor:
    norm, grad = (t.reshape(reduced_shape(x, axes, True)) for t in (norm, grad))
    if p == 0:
        return torch.zeros_like(x)
    if p == 1:
        return x.sgn() * grad
    if math.isinf(p):
        winners = (x.abs() == norm) | x.isnan()
        return x.sgn() * winners * (grad / winners.sum(tuple(axes), keepdim=True))
    # Dividing first keeps the powers in range. At a zero, second derivatives are NaN where PyTorch's are.
    if p == 2:
        return (x / norm).masked_fill(norm == 0, 0) * grad
    shares = (x / norm.masked_fill(norm == 0, 1)).masked_fill(norm == 0, 0)
    # That NaN goes straight to its own element, and not through the norm to all.
    bases = torch.where(x == 0, x, shares.masked_fill(shares == 0, 1))
    return shares.sgn() * bases.abs().pow(p - 1).masked_fill(shares == 0, 0) * grad


def group_norm_grad(
    x: Tensor,
    grad: Tensor,
    groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    activation: str,
    slope: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """In float32 at least; autograd narrows each to its tensor's type."""
    dtype = torch.promote_types(x.dtype, torch.float32)
    shape = (x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:]))
    group, per_channel = (2, 3), (*shape[1:3], 1)
    cells, grad = x.to(dtype).reshape(shape), grad.to(dtype).reshape(shape)
    centred = cells - cells.mean(group, keepdim=True)
    rstd = (centred.square().mean(group, keepdim=True) + eps).rsqrt()
    normal = centred * rstd
    scale = 1 if weight is None else weight.reshape(per_channel)
    y = normal * scale + (0 if bias is None else bias.reshape(per_channel))
    if activation == "relu":
        grad = grad.masked_fill(y <= 0, 0)
    elif activation == "silu":
        gate = (slope * y).sigmoid()
        grad = grad * gate * (1 + slope * y * (1 - gate))
    scaled = grad * scale
    dx = rstd * (scaled - scaled.mean(group, keepdim=True) - normal * (scaled * normal).mean(group, keepdim=True))
    return dx.reshape(x.shape), (grad * normal).sum((0, 3)).reshape(-1), grad.sum((0, 3)).reshape(-1)
