"""Complex numbers with their real and imaginary parts apart."""

from tilewright._native import bind_operator
from tilewright._types import ArrayLike, Integers, Result
from tilewright.fft._transforms import Norm

_fftn_split = bind_operator("fftn_split", "axes", "norm")
_to_panels = bind_operator("to_panels")
_from_panels = bind_operator("from_panels")


def fftn_split(
    re: ArrayLike,
    im: ArrayLike,
    axes: Integers | None = None,
    inverse: bool = False,
    norm: Norm = None,
    *,
    out: tuple[ArrayLike, ArrayLike] | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `fftn` of `re + 1j * im`, and return its real and its imaginary part.

    Args:
        re: An array of float16, bfloat16, float32 or float64. The results are float32, or float64 for float64.
        im: One of the same dtype and shape.
        axes: Those to transform, all different. By default, all.
        inverse: Computes `ifftn` instead.
        norm: As for `fftn`.
        out, strategy, backend: As for every operator; see `help(tilewright)`. The two arrays of `out` must have
            the same strides, and may be `(re, im)` themselves.
    """
    return _fftn_split(re, im, axes, inverse, norm, out, strategy, backend)


def to_panels(
    x: ArrayLike,
    width: int,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Split matrices (..., rows, n) into real panels (..., ceil(n / width), 2, rows, width): CANN's "zN" layout.

    Each panel of columns has its real rows, and then its imaginary ones. Columns beyond n are zero.

    Args:
        x: An array of complex numbers, or of floats, whose imaginary rows are zero.
        width: The columns of a panel.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _to_panels(x, width, out, strategy, backend)


def from_panels(
    p: ArrayLike,
    n: int,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Undo `to_panels`, giving complex matrices.

    Args:
        p: Panels of float32 or float64.
        n: The columns of a matrix.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _from_panels(p, n, out, strategy, backend)
