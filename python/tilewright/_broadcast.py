from tilewright._native import bind_operator
from tilewright._types import ArrayLike, Integers, Result

_broadcast_to = bind_operator("broadcast_to")
_expand = bind_operator("expand")


def broadcast_to(
    x: ArrayLike,
    shape: Integers,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Repeat the axes of length 1, and add leading ones, by NumPy's rule. The result is a dense, row-major copy.

    Args:
        x: An array of any dtype.
        shape: The result's shape, aligned with the last axis of `x`. An entry of -1 keeps that axis's length.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _broadcast_to(x, shape, out, strategy, backend)


def expand(
    x: ArrayLike,
    shape: Integers,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Broadcast `x` against `shape` by ONNX's rule. The result is a dense, row-major copy.

    Args:
        x: An array of any dtype.
        shape: Aligned with the last axis of `x`; it may have fewer axes. An entry of 1 or -1 keeps that axis's
            length.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _expand(x, shape, out, strategy, backend)
