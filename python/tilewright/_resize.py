from collections.abc import Sequence
from typing import Literal

from tilewright._native import bind_operator
from tilewright._types import ArrayLike, Integers, Layout, Real, Result

_resize = bind_operator("resize", "size", "scale")


def resize(
    x: ArrayLike,
    size: Integers | None = None,
    *,
    scale: Real | Sequence[Real] | None = None,
    mode: Literal["nearest", "linear"] = "nearest",
    align_corners: bool = False,
    layout: Layout = "channels_first",
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Resize one to three spatial axes as PyTorch's `interpolate` does, keeping the memory order of `x`.

    Args:
        x: An array with a batch axis, a channel axis and the spatial axes. "linear" needs floats.
        size: The result's spatial lengths: a number, or one per spatial axis.
        scale: In place of `size`, a factor or one per spatial axis. The result has floor(length * scale) cells,
            which lie 1 / scale cells apart, whereas with `size` they lie length / size apart.
        mode: "nearest" copies the cell at or before each position. "linear" interpolates between two cells along
            each axis, so it is PyTorch's "bilinear" and "trilinear" too. Neither filters before it shrinks.
        align_corners: For "linear": puts the first and last results on the first and last cells.
        layout: Whether the shape reads (N, C, spatial...) or (N, spatial..., C). Strides have no say in it.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _resize(x, size, scale, mode, align_corners, layout, out, strategy, backend)
