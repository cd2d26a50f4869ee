"""ATen's products, convolutions, norms, pools and reductions."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tilewright as tw
from tilewright import Value
from tilewright.torch._compiler.formulas import converted
from tilewright.torch._compiler.table import Call, aten, decline, is_float, translates
from tilewright.torch._routes.gains import HAS_MATRIX_UNITS


def check_products(x: Value) -> None:
    if HAS_MATRIX_UNITS and x.dtype == "bfloat16":
        decline("PyTorch is faster, with this processor's matrix units")


@translates("heavy", aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
def _product(_: Call, a: Value, b: Value) -> Any:
    check_products(a)
    return tw.matmul(a, b)


@translates("heavy", aten.addmm.default, aten.baddbmm.default)
def _product_and_sum(call: Call, addend: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Any:
    check_products(a)
    if alpha == 0:
        decline("its alpha is 0")
    if alpha == beta == 1:
        return tw.matmul(a, b, addend)
    product = tw.matmul(a, b) if alpha == 1 else tw.matmul(a, b) * float(alpha)
    return product if beta == 0 else product + (addend if beta == 1 else addend * float(beta))


@translates("heavy", aten.convolution.default)
def _convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Any:
    if call.precision == "full":
        check_products(x)
    if transposed:
        return tw.conv_transpose(
            x, weight, bias, stride, padding, output_padding, dilation, groups, precision=call.precision
        )
    return tw.conv(x, weight, bias, stride, padding, dilation, groups, precision=call.precision)


@translates("heavy", aten._scaled_dot_product_flash_attention_for_cpu.default)
def _attention(
    _: Call,
    q: Value,
    k: Value,
    v: Value,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> Any:
    check_products(q)
    if dropout_p:
        decline("it has dropout")
    return tw.attention(q, k, v, attn_mask, is_causal=is_causal, scale=scale), None


translates("heavy", aten._softmax.default)(lambda _, x, dim, _half_to_float: tw.softmax(x, dim))
translates("heavy", aten._log_softmax.default)(lambda _, x, dim, _half_to_float: tw.log_softmax(x, dim))
translates("heavy", aten._softmax_backward_data.default)(
    lambda _, grad, y, dim, _dtype: tw.softmax_grad(y, grad, dim)
)
translates("heavy", aten._log_softmax_backward_data.default)(
    lambda _, grad, y, dim, _dtype: tw.log_softmax_grad(y, grad, dim)
)
translates("heavy", aten._safe_softmax.default)(
    lambda call, x, dim, dtype=None: tw.softmax(converted(x, call.dtype), dim, masked="zero")
)


@translates("heavy", aten.native_layer_norm.default)
def _layer_norm(
    _: Call, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float
) -> Any:
    return tw.layer_norm(x, shape, weight, bias, eps), None, None


@translates("heavy", aten.native_group_norm.default)
def _group_norm(_: Call, x: Value, weight: Value | None, bias: Value | None, *sizes_and_eps: Any) -> Any:
    y, *statistics = tw.group_norm(x, sizes_and_eps[3], weight, bias, sizes_and_eps[4], return_stats=True)
    # Not the traced dtype, which for the statistics of a mixed group norm is not what its gradient takes.
    return y, *(converted(value, (weight or bias or x).dtype) for value in statistics)


@translates("heavy", aten._native_batch_norm_legit_no_training.default)
def _batch_norm(
    _: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    var: Value,
    _momentum: float,
    eps: float,
) -> Any:
    return tw.batch_norm(x, mean, var, weight, bias, eps), None, None


@translates("heavy", aten._native_batch_norm_legit.no_stats)
def _instance_norm(
    _: Call, x: Value, weight: Value | None, bias: Value | None, _training: bool, _momentum: float, eps: float
) -> Any:
    return tw.batch_norm(x, None, None, weight, bias, eps), None, None


@translates("heavy", aten._weight_norm_interface.default)
def _weight_norm(_: Call, v: Value, g: Value, dim: int = 0) -> Any:
    others = [axis for axis in range(len(v.shape)) if axis != dim % len(v.shape)]
    norm = tw.lp_norm(v, 2, others, True) if others else abs(v)
    return v * (g.reshape(norm.shape) / norm), None


def _spatial(axes: int, function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a pool take an input without the batch axis, as PyTorch's do."""

    def translate(_: Call, x: Value, *args: Any) -> Any:
        if len(x.shape) == axes + 2:
            return function(x, *args)
        results = function(x.reshape((1, *x.shape)), *args)
        if isinstance(results, tuple):
            return tuple(result.reshape(result.shape[1:]) for result in results)
        return results.reshape(results.shape[1:])

    return translate


def _max_pool(x: Value, kernel: Sequence[int], stride: Sequence[int] = (), *others: Any) -> Any:
    return tw.max_pool(x, kernel, stride or kernel, *others, return_indices=True)


def _avg_pool(x: Value, kernel: Sequence[int], stride: Sequence[int] = (), *others: Any) -> Any:
    return tw.avg_pool(x, kernel, stride or kernel, *others)


for _axes in (2, 3):
    translates("heavy", getattr(aten, f"max_pool{_axes}d_with_indices").default)(_spatial(_axes, _max_pool))
    translates("heavy", getattr(aten, f"avg_pool{_axes}d").default)(_spatial(_axes, _avg_pool))
    translates("heavy", getattr(aten, f"_adaptive_avg_pool{_axes}d").default)(_spatial(_axes, tw.adaptive_avg_pool))


def _resize(x: Value, size: Sequence[int], scales: Sequence[float | None], **how: Any) -> Any:
    """Where a factor is given, PyTorch places the results by that and not by the sizes."""
    if all(scale is None for scale in scales):
        return tw.resize(x, size, **how)
    if [math.floor(n * scale) for n, scale in zip(x.shape[2:], scales, strict=False) if scale] != list(size):
        decline("its sizes do not follow from its factors")
    return tw.resize(x, scale=[scale for scale in scales if scale], **how)


_NEAREST = [getattr(aten, f"upsample_nearest{n}d") for n in (1, 2, 3)]
_LINEAR = [aten.upsample_linear1d, aten.upsample_bilinear2d, aten.upsample_trilinear3d]
translates("heavy", *(op.default for op in _NEAREST))(lambda _, x, size, *scales: _resize(x, size, scales))
translates("heavy", *(op.default for op in _LINEAR))(
    lambda _, x, size, align_corners, *scales: _resize(x, size, scales, mode="linear", align_corners=align_corners)
)


def _axes_of(dim: int | Sequence[int] | None) -> Any:
    """PyTorch reduces all the axes if it is given none."""
    return dim if isinstance(dim, int) else dim or None


def _reduce(
    function: Callable[..., Any], call: Call, x: Value, dim: Any = None, keepdim: bool = False, **_: object
) -> Any:
    if not is_float(call.dtype):
        decline(f"its result is {call.dtype}")
    return function(converted(x, call.dtype), _axes_of(dim), keepdim)


translates("light", aten.sum.default, aten.sum.dim_IntList)(partial(_reduce, tw.sum))
translates("light", aten.mean.default, aten.mean.dim)(partial(_reduce, tw.mean))
translates("light", aten.amax.default, aten.max.default)(partial(_reduce, tw.amax))
translates("light", aten.amin.default, aten.min.default)(partial(_reduce, tw.amin))
translates("light", aten.max.dim)(lambda call, *args: (_reduce(tw.amax, call, *args), None))
translates("light", aten.min.dim)(lambda call, *args: (_reduce(tw.amin, call, *args), None))


def _reduce_truth(
    function: Callable[..., Any], call: Call, x: Value, dim: Any = None, keepdim: bool = False
) -> Any:
    return converted(function(converted(converted(x, "bool"), "float32"), dim, keepdim), call.dtype)


translates("light", aten.any.default, aten.any.dim)(partial(_reduce_truth, tw.amax))
translates("light", aten.all.default, aten.all.dim)(partial(_reduce_truth, tw.amin))


@translates("heavy", aten.linalg_vector_norm.default)
def _vector_norm(call: Call, x: Value, p: float = 2, dim: Any = None, keepdim: bool = False, **_: object) -> Any:
    return tw.lp_norm(converted(x, call.dtype), p, _axes_of(dim), keepdim)


def _moments(x: Value, dim: Any = None, correction: float | None = None, keepdim: bool = False) -> tuple[Any, Any]:
    """The variance and the mean, spelt out in the way that the graph recognises as part of a layer norm."""
    wide = x if x.dtype == "float64" else converted(x, "float32")
    mean = tw.mean(wide, _axes_of(dim), True)
    centred = wide - mean
    variance = tw.mean(centred * centred, _axes_of(dim), keepdim)
    count = math.prod(x.shape) // max(math.prod(variance.shape), 1)
    freedom = count - (1 if correction is None else correction)
    if freedom <= 0:
        decline("it has no degrees of freedom")
    return variance if freedom == count else variance * (count / freedom), mean.reshape(variance.shape)


translates("heavy", aten.var.correction)(
    lambda call, *args, **kwargs: converted(_moments(*args, **kwargs)[0], call.dtype)
)
translates("heavy", aten.var_mean.correction)(
    lambda call, *args, **kwargs: tuple(converted(moment, call.dtype) for moment in _moments(*args, **kwargs))
)
translates("heavy", aten.std.correction)(
    lambda call, *args, **kwargs: converted(_moments(*args, **kwargs)[0].sqrt(), call.dtype)
)
