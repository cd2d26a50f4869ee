from collections.abc import Sequence
from typing import Literal, TypeAlias

from tilewright._activation import name_and_slope
from tilewright._native import Output, bind_operator
from tilewright._types import Activation, ArrayLike, Epilogue, Integers, Layout, Padding, Result

_Precision: TypeAlias = Literal["full", "direct", "hf32"]

_conv = bind_operator("conv")
_conv_transpose = bind_operator("conv_transpose")
_conv_input_grad = bind_operator("conv_input_grad")
_conv_weight_grad = bind_operator("conv_weight_grad")
_quantized_conv_transpose = bind_operator("quantized_conv_transpose")


def conv(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Integers = 1,
    padding: Padding = 0,
    dilation: Integers = 1,
    groups: int = 1,
    *,
    activation: Activation = None,
    epilogue: Epilogue = None,
    precision: _Precision = "full",
    layout: Layout = "channels_first",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Convolve over one to three spatial axes, keeping the memory order of `x`. As in PyTorch, nothing is flipped.

    `y[o] = activation(bias + sum(x[o * stride - padding + t * dilation] * weight[t]))`, over the taps `t` and the
    group's input channels. A float32 result is within 2e-5 of the largest sum of absolute products.

    Args:
        x: An array of float16, bfloat16, float32, float64, float8_e4m3fn or hifloat8, with a batch axis, a channel
            axis and the spatial axes.
        weight: (output channels, input channels / groups, kernel...), in the dtype of `x` and any memory order.
        bias: An addend for each output channel, in the dtype of `x` or float32.
        stride: The step between windows: a number, or one per spatial axis.
        padding: The zeros around the input: a number, or for each spatial axis a number or a (before, after) pair.
            "valid" is 0; "same" gives ceil(length / stride) cells, with an odd zero at the end.
        dilation: The step between taps: a number, or one per spatial axis.
        groups: How many separate convolutions the channels are split into.
        activation: None, a name, or a name and a slope, as for `activate`. It comes before any rounding.
        epilogue: A formula that follows the activation, or a tuple of a formula and its further operands, which
            are broadcast against the result: `(lambda y, r: (y + r).relu(), shortcut)`. It costs no further pass.
        precision: "direct" makes a result's bits depend on its window alone, by ruling out the fast forms.
            "hf32" first rounds float32 operands to 10 fraction bits, as on Ascend; a CPU is no faster for it.
        layout: Whether the shape of `x` reads (N, C, spatial...) or (N, spatial..., C). The weight is not affected.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    name, slope = name_and_slope("conv", activation)
    return _conv(
        x,
        weight,
        bias,
        stride,
        padding,
        dilation,
        groups,
        name,
        slope,
        precision,
        layout,
        epilogue,
        out,
        strategy,
        backend,
    )


def conv_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Integers = 1,
    padding: Padding = 0,
    output_padding: Integers = 0,
    dilation: Integers = 1,
    groups: int = 1,
    *,
    activation: Activation = None,
    epilogue: Epilogue = None,
    precision: _Precision = "full",
    layout: Layout = "channels_first",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Apply a transposed convolution over one to three spatial axes, keeping the memory order of `x`.

    `y[i * stride - padding + t * dilation] += x[i] * weight[t]`; then come the bias, the activation and the
    epilogue. A float32
    result is within 2e-5 of the largest sum of absolute products.

    Args:
        x: As for `conv`.
        weight: (input channels, output channels / groups, kernel...), in the dtype of `x` and any memory order.
        bias: An addend for each output channel, in the dtype of `x` or float32.
        stride: The step in the result between neighbours in `x`: a number, or one per spatial axis.
        padding: The cells taken off the result's ends: a number, or for each spatial axis a number or a
            (before, after) pair. "valid" is 0; "same" leaves length * stride cells.
        output_padding: The cells added at the end of each axis: fewer than the stride or the dilation.
        dilation: As for `conv`.
        groups: Likewise.
        activation: Likewise.
        epilogue: Likewise.
        precision: Likewise.
        layout: Likewise.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    name, slope = name_and_slope("conv_transpose", activation)
    geometry = stride, padding, output_padding, dilation, groups
    return _conv_transpose(
        x, weight, bias, *geometry, name, slope, precision, layout, epilogue, out, strategy, backend
    )


def conv_input_grad(
    grad: ArrayLike,
    weight: ArrayLike,
    input_shape: Integers,
    stride: Integers = 1,
    padding: Padding = 0,
    dilation: Integers = 1,
    groups: int = 1,
    *,
    precision: _Precision = "full",
    layout: Layout = "channels_first",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute the gradient of `conv` with respect to its input, keeping the memory order of `grad`.

    Args:
        grad: The gradient of its result.
        weight: What `conv` was given, in the dtype of `grad`.
        input_shape: The whole shape of its input. Cells that no window reaches get 0.
        stride: As it was given to `conv`.
        padding: Likewise.
        dilation: Likewise.
        groups: Likewise.
        precision: Likewise.
        layout: Likewise.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _conv_input_grad(
        grad, weight, input_shape, stride, padding, dilation, groups, precision, layout, out, strategy, backend
    )


def conv_weight_grad(
    x: ArrayLike,
    grad: ArrayLike,
    weight_shape: Integers,
    stride: Integers = 1,
    padding: Padding = 0,
    dilation: Integers = 1,
    groups: int = 1,
    *,
    precision: _Precision = "full",
    layout: Layout = "channels_first",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute the gradient of `conv` with respect to its weight, as a row-major array.

    For the weight of `conv_transpose`, swap `x` and `grad`.

    Args:
        x: What `conv` was given.
        grad: The gradient of its result, in the dtype of `x`.
        weight_shape: The shape of its weight.
        stride: As it was given to `conv`.
        padding: Likewise.
        dilation: Likewise.
        groups: Likewise.
        precision: Likewise.
        layout: Likewise.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _conv_weight_grad(
        x, grad, weight_shape, stride, padding, dilation, groups, precision, layout, out, strategy, backend
    )


def quantized_conv_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Integers = 1,
    padding: Padding = 0,
    output_padding: Integers = 0,
    dilation: Integers = 1,
    groups: int = 1,
    *,
    outputs: Output | Sequence[Output],
    x_zero_point: int = 0,
    layout: Layout = "channels_first",
    out: tuple[ArrayLike, ...] | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Apply `conv_transpose` to `x - x_zero_point` in integers, and return a tuple with an array for each output.

    The sums are exact, and wrap if they leave int32. They are computed once, and written back as by `quantize`.

    Args:
        x: An array of int8 or uint8, with a batch axis, a channel axis and one to three spatial axes.
        weight: (input channels, output channels / groups, kernel...), in int8 and any memory order.
        bias: An int32 addend for each output channel.
        stride: As for `conv_transpose`.
        padding: Likewise.
        output_padding: Likewise.
        dilation: Likewise.
        groups: Likewise.
        layout: Likewise.
        outputs: One or two `Output`s.
        x_zero_point: What is subtracted from `x`: a value of its dtype.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` is a tuple, even of one array.
    """
    geometry = stride, padding, output_padding, dilation, groups
    return _quantized_conv_transpose(
        x, weight, bias, *geometry, outputs, x_zero_point, layout, out, strategy, backend
    )
