from tilewright._native import bind_operator
from tilewright._types import ArrayLike, DTypeLike, Integers, Real, Result

_sum = bind_operator("sum", "axes", "dtype")
_mean = bind_operator("mean", "axes", "dtype")
_amax = bind_operator("amax", "axes", "dtype")
_amin = bind_operator("amin", "axes", "dtype")
_lp_norm = bind_operator("lp_norm", "axes", "dtype")
_lp_norm_grad = bind_operator("lp_norm_grad", "axes")


# This hides the builtin, here and in __init__.py, where nothing else may therefore use that name.
def sum(
    x: ArrayLike,
    axes: Integers | None = None,
    keepdims: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Add up the elements over any axes, keeping the memory order of `x`.

    Sums do not stall at any length, and 16-bit ones are kept in float32 and rounded once.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        axes: An axis or a sequence of them, which may count from the end, and repeat. None means all, and so does
            an empty sequence, as in PyTorch but not in NumPy. If no axis is left, the result is still an array.
        keepdims: Keeps the reduced axes, with length 1.
        dtype: The result's: by default that of `x`, or "float32" for a 16-bit input.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _sum(x, axes, keepdims, dtype, out, strategy, backend)


def mean(
    x: ArrayLike,
    axes: Integers | None = None,
    keepdims: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Average the elements over any axes, keeping the memory order of `x`.

    It is as accurate as `sum`, and does not overflow where the sum would. The mean of no elements is NaN.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        axes: As for `sum`.
        keepdims: Likewise.
        dtype: Likewise.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _mean(x, axes, keepdims, dtype, out, strategy, backend)


def amax(
    x: ArrayLike,
    axes: Integers | None = None,
    keepdims: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Find the greatest element over any axes, keeping the memory order of `x`.

    A NaN gives NaN. No reduced axis may be empty.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        axes: As for `sum`.
        keepdims: Likewise.
        dtype: Likewise.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _amax(x, axes, keepdims, dtype, out, strategy, backend)


def amin(
    x: ArrayLike,
    axes: Integers | None = None,
    keepdims: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Find the least element over any axes, keeping the memory order of `x`.

    A NaN gives NaN. No reduced axis may be empty.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        axes: As for `sum`.
        keepdims: Likewise.
        dtype: Likewise.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _amin(x, axes, keepdims, dtype, out, strategy, backend)


def lp_norm(
    x: ArrayLike,
    p: Real = 2,
    axes: Integers | None = None,
    keepdims: bool = False,
    *,
    floor: Real = 0,
    dtype: DTypeLike | None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `max(sum(abs(x)**p)**(1/p), floor)` over any axes, keeping the memory order of `x`.

    It is a vector norm, also over several axes. Sums do not stall at any length, and a norm that fits its dtype
    neither overflows nor underflows on the way. A NaN gives NaN, unless `p` is 0.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        p: Any number but NaN. 0 counts the elements that are not zero; inf and -inf give the largest and the
            smallest magnitude. Over an empty axis, it must be finite and not negative.
        axes: An axis or a sequence of them, which may count from the end, and repeat. None means all, and so does
            an empty sequence, as in PyTorch. If no axis is left, the result is still an array.
        keepdims: Keeps the reduced axes, with length 1.
        floor: The least result, so that it can be divided by. For a float16 result, a positive floor below 1e-7
            counts as 1e-7, lest it round to zero.
        dtype: The result's: by default that of `x`, or "float32" for a 16-bit input.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _lp_norm(x, p, axes, keepdims, floor, dtype, out, strategy, backend)


def lp_norm_grad(
    x: ArrayLike,
    norm: ArrayLike,
    grad: ArrayLike,
    p: Real = 2,
    axes: Integers | None = None,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute the gradient of lp_norm's input, `grad * sign(x) * (abs(x) / norm)**(p - 1)`, in the order of `x`.

    It is 0 where `x` or the norm is 0, or `p` is. For an infinite `p`, the elements whose magnitude is the norm
    share the gradient equally. A NaN element gets NaN for every `p` but 0. Where the rounding of `norm` would show,
    because it has 16 bits or `abs(p - 1)` is above 8, the norm is measured again from `x`.

    Args:
        x: What `lp_norm` was given.
        norm: What it returned, with or without `keepdims` and `dtype`. For all axes, a NumPy scalar will do.
        grad: The gradient of `norm`, in any of those forms. Where a floor took effect, make it 0.
        p: As it was given to `lp_norm`.
        axes: Likewise.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be `x` itself.
    """
    return _lp_norm_grad(x, norm, grad, p, axes, out, strategy, backend)
