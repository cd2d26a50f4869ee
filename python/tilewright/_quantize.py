from tilewright._native import Output, bind_operator
from tilewright._types import ArrayLike, Layout, Result

_quantize = bind_operator("quantize")


def quantize(
    x: ArrayLike,
    output: Output,
    *,
    layout: Layout = "channels_first",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Write int32 sums back as `output` says, keeping the memory order of `x`.

    First comes relu, if asked for, then `v = float32(x) * scale`. For int8 and uint8, `v` is rounded to nearest
    even and clamped to -256..255, the zero point is added, and that is clamped to the type. float16 saturates at
    65504.

    Args:
        x: An array of int32.
        output: The result's type, scale, zero point and relu.
        layout: Which axis has the channels, if `output` has a value for each: the second or the last.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _quantize(x, output, layout, out, strategy, backend)
