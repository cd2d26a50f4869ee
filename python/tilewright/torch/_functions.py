"""Differentiable functions for what PyTorch lacks."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from tilewright._activation import name_and_slope
from tilewright._types import Activation
from tilewright.torch import _formulas, _ops
from tilewright.torch._tensors import has_tangents

# A float32 norm is within about two ulps, and this power of that error keeps the promised bound.
_MOST_FLOAT32_POWER = 8


def _must_be_differentiable() -> bool:
    """Said of the gradient that a backward pass is about to compute."""
    return torch.is_grad_enabled() or has_tangents()


def _dense(grad: Tensor) -> Tensor:
    return grad.to_dense() if grad.is_sparse else grad


class _Function(torch.autograd.Function):
    generate_vmap_rule = True
    apply: ClassVar[Callable[..., Any]]


class _Pad(_Function):
    @staticmethod
    def forward(x: Tensor, pads: Sequence[int], mode: str, value: complex) -> Tensor:
        return _ops.pad(x, pads, mode, value)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.options = inputs[1:3]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        function = _PadGradWithTangent if has_tangents() else _PadGrad
        return function.apply(_dense(grads[0]), *ctx.options), None, None, None


class _PadGrad(_Function):
    @staticmethod
    def forward(grad: Tensor, pads: Sequence[int], mode: str) -> Tensor:
        return _ops.pad_grad(grad, pads, mode)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.options = inputs[1:]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        return _Pad.apply(grads[0], *ctx.options, 0), None, None


class _PadGradWithTangent(_PadGrad):
    """A class apart, as torch.compile refuses any that has a `jvp`."""

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Any:
        return _PadGrad.apply(tangents[0], *ctx.options)


class LpNorm(_Function):
    @staticmethod
    def forward(x: Tensor, p: float, axes: Sequence[int], keepdim: bool) -> Tensor:
        return _ops.lp_norm(x, p, axes, keepdim)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[0], output)
        ctx.options = inputs[1:3]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        x, norm = ctx.saved_tensors
        compute = _differentiable_lp_norm_grad if _must_be_differentiable() else _ops.lp_norm_grad
        return compute(x, norm, _dense(grads[0]), *ctx.options), None, None, None


def _differentiable_lp_norm_grad(x: Tensor, norm: Tensor, grad: Tensor, p: float, axes: Sequence[int]) -> Tensor:
    """The formula raises the norm's rounding to the power p - 1, so it may need a wider norm than was saved."""
    dtype = torch.float64 if abs(p - 1) > _MOST_FLOAT32_POWER else torch.promote_types(x.dtype, torch.float32)
    if dtype == x.dtype or p in (0, 1) or math.isinf(p):
        return _formulas.lp_norm_grad(x, norm, grad, p, axes)
    wide = x.to(dtype)
    return _formulas.lp_norm_grad(wide, lp_norm(wide, p, axes), grad, p, axes).to(x.dtype)


class _GroupNorm(_Function):
    @staticmethod
    def forward(
        x: Tensor,
        groups: int,
        weight: Tensor | None,
        bias: Tensor | None,
        eps: float,
        activation: str,
        slope: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        return _ops.group_norm(x, groups, weight, bias, eps, activation, slope)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        x, ctx.groups, weight, bias, ctx.eps, ctx.activation, ctx.slope = inputs
        ctx.mark_non_differentiable(*output[1:])
        ctx.save_for_backward(x, weight, bias, *output[1:])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        x, weight, bias, mean, rstd = ctx.saved_tensors
        grad, activation = _dense(grads[0]), (ctx.activation, ctx.slope)
        if _must_be_differentiable():
            every = _formulas.group_norm_grad(x, grad, ctx.groups, weight, bias, ctx.eps, *activation)
        else:
            every = _ops.group_norm_grad(x, grad, mean, rstd, ctx.groups, weight, bias, *activation)
        dx, dweight, dbias = (t if ctx.needs_input_grad[i] else None for t, i in zip(every, (0, 2, 3), strict=True))
        return dx, None, dweight, dbias, None, None, None


def pad(
    x: Tensor,
    pad: Sequence[int],
    mode: Literal["constant", "reflect", "symmetric", "replicate", "edge", "circular"] = "constant",
    value: complex = 0,
) -> Tensor:
    """Pad as `torch.nn.functional.pad` does, but any axes, by any length, and also in the mode "symmetric".

    Args:
        x: A tensor on the CPU.
        pad: Before and after for the last axis, then for the one before it, and so on. Negative ones crop.
        mode: See `tilewright.pad`. "replicate" is its "edge".
        value: The constant.
    """
    result: Tensor = _Pad.apply(x, list(pad), "edge" if mode == "replicate" else mode, value)
    return result


def lp_norm(x: Tensor, p: float = 2, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """Compute `torch.linalg.vector_norm`, without overflow or underflow on the way, and likewise its gradient."""
    axes = [] if dim is None else list(dim) if isinstance(dim, Sequence) else [dim]
    result: Tensor = LpNorm.apply(x, float(p), axes, keepdim)
    return result


def group_norm(
    x: Tensor,
    groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    activation: Activation = None,
) -> Tensor:
    """Compute `torch.nn.functional.group_norm` and an activation at once, saving nothing between them.

    `activation` is None, "relu", "silu" or ("silu", slope). `weight` and `bias` may be float32 for any `x`.
    """
    name, slope = name_and_slope("group_norm", activation)
    if name not in ("none", "relu", "silu"):
        raise ValueError(f"group_norm: activation is {name!r}, but must be relu or silu, which have gradients")
    result: Tensor = _GroupNorm.apply(x, groups, weight, bias, eps, name, float(slope))[0]
    return result
