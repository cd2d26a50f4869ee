from typing import Literal

from tilewright._native import bind_operator
from tilewright._types import ArrayLike, DTypeLike, Result

_softmax = bind_operator("softmax", "dtype")
_log_softmax = bind_operator("log_softmax", "dtype")
_softmax_grad = bind_operator("softmax_grad")
_log_softmax_grad = bind_operator("log_softmax_grad")


def softmax(
    x: ArrayLike,
    axis: int = -1,
    *,
    dtype: DTypeLike | None = None,
    masked: Literal["nan", "zero"] = "nan",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `exp(x - max) / sum(exp(x - max))` along an axis, keeping the memory order of `x`.

    Sums do not stall at any length: a float32 result is within 4e-6 of the largest output. A NaN or +inf makes
    its whole row NaN.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        axis: The axis to normalise. A negative one counts from the end.
        dtype: The result's: by default that of `x`, or "float32" for a 16-bit input.
        masked: What a row of only -inf gives.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be `x` itself.
    """
    return _softmax(x, axis, dtype, masked, out, strategy, backend)


def log_softmax(
    x: ArrayLike,
    axis: int = -1,
    *,
    dtype: DTypeLike | None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `x - max - log(sum(exp(x - max)))` along an axis, keeping the memory order of `x`.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        axis: The axis to normalise. A negative one counts from the end.
        dtype: The result's: by default that of `x`, or "float32" for a 16-bit input.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be `x` itself.
    """
    return _log_softmax(x, axis, dtype, out, strategy, backend)


def softmax_grad(
    y: ArrayLike,
    grad: ArrayLike,
    axis: int = -1,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute the gradient of softmax's input, `y * (grad - sum(y * grad))`, keeping the memory order of `y`.

    Args:
        y: What `softmax` returned.
        grad: The gradient of `y`, with its dtype and shape.
        axis: As it was given to `softmax`.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be either input itself.
    """
    return _softmax_grad(y, grad, axis, out, strategy, backend)


def log_softmax_grad(
    y: ArrayLike,
    grad: ArrayLike,
    axis: int = -1,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute the gradient of log_softmax's input, `grad - exp(y) * sum(grad)`, keeping the memory order of `y`.

    Args:
        y: What `log_softmax` returned.
        grad: The gradient of `y`, with its dtype and shape.
        axis: As it was given to `log_softmax`.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be either input itself.
    """
    return _log_softmax_grad(y, grad, axis, out, strategy, backend)
