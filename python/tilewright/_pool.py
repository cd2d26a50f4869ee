from typing import Literal, SupportsIndex, TypeAlias

from tilewright._native import bind_operator
from tilewright._types import ArrayLike, DTypeLike, Integers, Layout, Padding, Result

_IndexBase: TypeAlias = Literal["plane", "image", "batch"]

_max_pool = bind_operator("max_pool", "stride")
_max_pool_grad = bind_operator("max_pool_grad", "stride")
_max_pool_grad_with_argmax = bind_operator("max_pool_grad_with_argmax", "stride")
_avg_pool = bind_operator("avg_pool", "stride", "divisor_override")
_adaptive_avg_pool = bind_operator("adaptive_avg_pool")


def max_pool(
    x: ArrayLike,
    kernel: Integers,
    stride: Integers | None = None,
    padding: Padding = 0,
    dilation: Integers = 1,
    ceil_mode: bool = False,
    *,
    layout: Layout = "channels_first",
    return_indices: bool = False,
    index_dtype: DTypeLike = "int64",
    index_base: _IndexBase = "plane",
    out: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Take the largest cell of each window over one to three spatial axes, keeping the memory order of `x`.

    Padding never wins. The first of tied cells wins; a NaN beats everything, and the last NaN wins. A window that
    misses the input gives the dtype's lowest value (-inf for floats) and the index -1.

    Args:
        x: An array of floats or integers, with a batch axis, a channel axis and the spatial axes.
        kernel: The window's length: a number, or one per spatial axis.
        stride: The step between windows, likewise. By default, `kernel`.
        padding: How far windows may reach beyond the input: a number, or for each spatial axis a number or a
            (before, after) pair. "valid" is 0; "same" gives ceil(length / stride) windows, with an odd cell at
            the end.
        dilation: The step between a window's cells: a number, or one per spatial axis.
        ceil_mode: Keeps a last window that overhangs the padding, unless it starts beyond the input.
        layout: Whether the shape reads (N, C, spatial...) or (N, spatial..., C). Strides have no say in it.
        return_indices: Returns `(y, indices)`; `out` is then such a tuple too.
        index_dtype: "int64" or "int32".
        index_base: What an index counts cells within, row-major over the shape: the spatial axes ("plane", as in
            PyTorch), those and the channels ("image", as in TensorFlow), or all of `x` ("batch").
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _max_pool(
        x,
        kernel,
        stride,
        padding,
        dilation,
        ceil_mode,
        layout,
        return_indices,
        index_dtype,
        index_base,
        out,
        strategy,
        backend,
    )


def max_pool_grad(
    x: ArrayLike,
    grad: ArrayLike,
    kernel: Integers,
    stride: Integers | None = None,
    padding: Padding = 0,
    dilation: Integers = 1,
    ceil_mode: bool = False,
    *,
    layout: Layout = "channels_first",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute the gradient of max_pool's input by finding the winners again, keeping the memory order of `x`.

    Each cell gets the sum of `grad` over the windows that it won. Sums do not stall at any length, and 16-bit ones
    are kept in float32 and rounded once.

    Args:
        x: What `max_pool` was given: float16, bfloat16, float32 or float64.
        grad: The gradient of its result, with the dtype of `x`.
        kernel: As it was given to `max_pool`.
        stride: Likewise.
        padding: Likewise.
        dilation: Likewise.
        ceil_mode: Likewise.
        layout: Likewise.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _max_pool_grad(x, grad, kernel, stride, padding, dilation, ceil_mode, layout, out, strategy, backend)


def max_pool_grad_with_argmax(
    grad: ArrayLike,
    indices: ArrayLike,
    input_shape: Integers,
    kernel: Integers,
    stride: Integers | None = None,
    padding: Padding = 0,
    dilation: Integers = 1,
    ceil_mode: bool = False,
    *,
    layout: Layout = "channels_first",
    index_base: _IndexBase = "plane",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute what `max_pool_grad` does from the winners' indices, keeping the memory order of `grad`.

    Args:
        grad: The gradient of max_pool's result: float16, bfloat16, float32 or float64.
        indices: What `max_pool` returned, as int32 or int64. An index outside its plane is ignored; whether one
            inside the plane but outside its window counts is unspecified.
        input_shape: The shape of max_pool's input, and so of this result.
        kernel: As it was given to `max_pool`.
        stride: Likewise.
        padding: Likewise.
        dilation: Likewise.
        ceil_mode: Likewise.
        layout: Likewise.
        index_base: Likewise.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _max_pool_grad_with_argmax(
        grad,
        indices,
        input_shape,
        kernel,
        stride,
        padding,
        dilation,
        ceil_mode,
        layout,
        index_base,
        out,
        strategy,
        backend,
    )


def avg_pool(
    x: ArrayLike,
    kernel: Integers,
    stride: Integers | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: SupportsIndex | None = None,
    *,
    layout: Layout = "channels_first",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Average each window over one to three spatial axes, keeping the memory order of `x`.

    Sums neither stall nor overflow where the mean would not. A window that misses the input gives 0.

    Args:
        x: An array of floats, with a batch axis, a channel axis and the spatial axes.
        kernel: The window's length: a number, or one per spatial axis.
        stride: The step between windows, likewise. By default, `kernel`.
        padding: How far windows may reach beyond the input, as for `max_pool`.
        ceil_mode: Keeps a last window that overhangs the padding, unless it starts beyond the input.
        count_include_pad: Whether padding counts in the divisor. What `ceil_mode` adds beyond it never does.
        divisor_override: Divides every window's sum, in place of its count.
        layout: As for `max_pool`.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _avg_pool(
        x, kernel, stride, padding, ceil_mode, count_include_pad, divisor_override, layout, out, strategy, backend
    )


def adaptive_avg_pool(
    x: ArrayLike,
    size: Integers,
    *,
    layout: Layout = "channels_first",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Average windows that give the spatial axes the lengths in `size`, keeping the memory order of `x`.

    Window `o` of an axis runs from floor(o * length / size) up to ceil((o + 1) * length / size).

    Args:
        x: An array of floats, with a batch axis, a channel axis and one to three spatial axes.
        size: A number, or one per spatial axis. 1 is global average pooling.
        layout: As for `max_pool`.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _adaptive_avg_pool(x, size, layout, out, strategy, backend)
