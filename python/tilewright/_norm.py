from tilewright._activation import name_and_slope
from tilewright._native import bind_operator
from tilewright._types import Activation, ArrayLike, Epilogue, Integers, Layout, Real, Result

_group_norm = bind_operator("group_norm")
_group_norm_grad = bind_operator("group_norm_grad")
_layer_norm = bind_operator("layer_norm", "normalized_shape")
_rms_norm = bind_operator("rms_norm", "normalized_shape")
_batch_norm = bind_operator("batch_norm")


def group_norm(
    x: ArrayLike,
    groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: Real = 1e-5,
    *,
    activation: Activation = None,
    layout: Layout = "channels_first",
    return_stats: bool = False,
    epilogue: Epilogue = None,
    out: ArrayLike | tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `activation((x - mean) * rstd * weight + bias)`, keeping the memory order of `x`.

    Each image's groups of adjacent channels have their own `mean` and `rstd = 1 / sqrt(variance + eps)`, over all
    positions. The variance neither cancels nor overflows: a float32 result is within 4e-6 of the largest output,
    plus `2**-23 * abs(mean) * rstd * abs(weight)`. A NaN or an infinity makes its whole group NaN.

    Args:
        x: An array of float16, bfloat16, float32 or float64, with a batch axis, a channel axis and any others.
        groups: How many groups the channels make: 1 normalises whole images, and one per channel is instance norm.
        weight: A factor for each channel, in the dtype of `x` or float32. By default, ones.
        bias: An addend for each channel, likewise. By default, zeros.
        eps: What is added to the variance: 0 or more.
        activation: Any that `activate` takes. It comes before any rounding.
        layout: Whether the shape reads (N, C, spatial...) or (N, spatial..., C). Strides have no say in it.
        return_stats: Returns `(y, mean, rstd)`; `out` is then such a tuple too. The statistics have the shape
            (N, groups), and are float64 for float64 and otherwise float32.
        epilogue: A formula that follows the activation, or a tuple of one and its further operands, as for `conv`.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `y` may be written to `x` itself.
    """
    name, slope = name_and_slope("group_norm", activation)
    return _group_norm(
        x, groups, weight, bias, eps, name, slope, layout, return_stats, epilogue, out, strategy, backend
    )


def group_norm_grad(
    x: ArrayLike,
    grad: ArrayLike,
    mean: ArrayLike,
    rstd: ArrayLike,
    groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    activation: Activation = None,
    layout: Layout = "channels_first",
    out: tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `(dx, dweight, dbias)`, the gradients of group_norm's inputs. `dx` keeps the memory order of `x`.

    All three are returned, whether or not there was a weight or a bias. `dweight` and `dbias` have the dtype of
    their own parameter, or else of the other, or else of `x`.

    Args:
        x: What `group_norm` was given.
        grad: The gradient of its result, with the dtype and shape of `x`.
        mean: What it returned with `return_stats`, or the same in the dtype of `x`. Statistics in 16 bits are
            measured again from `x`, as far as that is possible without `eps`.
        rstd: Likewise.
        groups: As it was given to `group_norm`.
        weight: Likewise.
        bias: Likewise. Its values matter only with an activation.
        activation: Likewise, but only None, "relu", "silu" or ("silu", slope).
        layout: Likewise.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `dx` may be written to `x` or `grad`
            itself.
    """
    name, slope = name_and_slope("group_norm_grad", activation)
    return _group_norm_grad(x, grad, mean, rstd, groups, weight, bias, name, slope, layout, out, strategy, backend)


def layer_norm(
    x: ArrayLike,
    normalized_shape: Integers,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: Real = 1e-5,
    *,
    activation: Activation = None,
    epilogue: Epilogue = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `activation((x - mean) / sqrt(variance + eps) * weight + bias)`, keeping the memory order of `x`.

    The mean and the variance are taken over the last axes, with the accuracy of `group_norm`. To normalise another
    axis, pass a view that has it last: nothing is copied.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        normalized_shape: The last lengths of `x`, or just the last.
        weight: Factors of that shape, in the dtype of `x` or float32. By default, ones.
        bias: Addends, likewise. By default, zeros.
        eps: What is added to the variance: 0 or more.
        activation: Any that `activate` takes. It comes before any rounding.
        epilogue: A formula that follows the activation, or a tuple of one and its further operands, as for `conv`.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be `x` itself.
    """
    name, slope = name_and_slope("layer_norm", activation)
    return _layer_norm(x, normalized_shape, weight, bias, eps, name, slope, epilogue, out, strategy, backend)


def rms_norm(
    x: ArrayLike,
    normalized_shape: Integers,
    weight: ArrayLike | None = None,
    eps: Real = 1e-6,
    *,
    activation: Activation = None,
    epilogue: Epilogue = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `activation(x / sqrt(mean(x**2) + eps) * weight)`, keeping the memory order of `x`.

    The mean is taken over the last axes. The squares neither overflow nor underflow.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        normalized_shape: The last lengths of `x`, or just the last.
        weight: Factors of that shape, in the dtype of `x` or float32. By default, ones.
        eps: What is added to the mean square: 0 or more. Unlike PyTorch's, its default is the same for every dtype.
        activation: Any that `activate` takes. It comes before any rounding.
        epilogue: A formula that follows the activation, or a tuple of one and its further operands, as for `conv`.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be `x` itself.
    """
    name, slope = name_and_slope("rms_norm", activation)
    return _rms_norm(x, normalized_shape, weight, eps, name, slope, epilogue, out, strategy, backend)


def batch_norm(
    x: ArrayLike,
    mean: ArrayLike | None = None,
    variance: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: Real = 1e-5,
    *,
    activation: Activation = None,
    layout: Layout = "channels_first",
    epilogue: Epilogue = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `activation((x - mean) / sqrt(variance + eps) * weight + bias)`, keeping the memory order of `x`.

    It has the accuracy of `group_norm`, and updates no running statistics.

    Args:
        x: An array of float16, bfloat16, float32 or float64, with a batch axis, a channel axis and any others.
        mean: One for each channel, in the dtype of `x` or float32. By default, that of the channel over all the
            other axes.
        variance: Likewise, and given if `mean` is. The batch's own divides by the count of elements.
        weight: A factor for each channel, likewise. By default, ones.
        bias: An addend for each channel, likewise. By default, zeros.
        eps: What is added to the variance: 0 or more.
        activation: Any that `activate` takes. It comes before any rounding.
        layout: Whether the shape reads (N, C, spatial...) or (N, spatial..., C). Strides have no say in it.
        epilogue: A formula that follows the activation, or a tuple of one and its further operands, as for `conv`.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be `x` itself.
    """
    name, slope = name_and_slope("batch_norm", activation)
    return _batch_norm(x, mean, variance, weight, bias, eps, name, slope, layout, epilogue, out, strategy, backend)
