"""The transforms. Those over one and two axes are the general ones, with other defaults."""

from typing import Literal, SupportsIndex, TypeAlias

from tilewright._native import bind_operator
from tilewright._types import ArrayLike, Integers, Result
from tilewright.fft._inputs import Signal, as_floats, one_length

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None

_fftn = bind_operator("fftn", "s", "axes", "norm")
_ifftn = bind_operator("ifftn", "s", "axes", "norm")
_rfftn = bind_operator("rfftn", "s", "axes", "norm")
_irfftn = bind_operator("irfftn", "s", "axes", "norm")
_hfftn = bind_operator("hfftn", "s", "axes", "norm")
_ihfftn = bind_operator("ihfftn", "s", "axes", "norm")


def fft(
    a: Signal,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `fftn` along one axis, as `numpy.fft.fft` does."""
    return _fftn(as_floats(a), one_length("fft", n), (axis,), norm, out, strategy, backend)


def fft2(
    a: Signal,
    s: Integers | None = None,
    axes: Integers | None = (-2, -1),
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `fftn` over two axes, as `numpy.fft.fft2` does."""
    return _fftn(as_floats(a), s, axes, norm, out, strategy, backend)


def fftn(
    a: Signal,
    s: Integers | None = None,
    axes: Integers | None = None,
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute the discrete Fourier transform, as `numpy.fft.fftn` does.

    Args:
        a: Complex or real numbers.
        s: The lengths to which the input is cut, or extended with zeros. By default, or for -1, its own.
        axes: Those to transform, all different. By default the last `len(s)`, or all.
        norm: The direction that is divided by the lengths: "backward", the default, or "forward"; or with
            "ortho" both, by the square root.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be `a` itself.
    """
    return _fftn(as_floats(a), s, axes, norm, out, strategy, backend)


def ifft(
    a: Signal,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `ifftn` along one axis, as `numpy.fft.ifft` does."""
    return _ifftn(as_floats(a), one_length("ifft", n), (axis,), norm, out, strategy, backend)


def ifft2(
    a: Signal,
    s: Integers | None = None,
    axes: Integers | None = (-2, -1),
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `ifftn` over two axes, as `numpy.fft.ifft2` does."""
    return _ifftn(as_floats(a), s, axes, norm, out, strategy, backend)


def ifftn(
    a: Signal,
    s: Integers | None = None,
    axes: Integers | None = None,
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute the inverse discrete Fourier transform, as `numpy.fft.ifftn` does.

    Args:
        a: Complex or real numbers.
        s: The lengths to which the input is cut, or extended with zeros. By default, or for -1, its own.
        axes: Those to transform, all different. By default the last `len(s)`, or all.
        norm: The direction that is divided by the lengths: "backward", the default, or "forward"; or with
            "ortho" both, by the square root.
        out, strategy, backend: As for every operator; see `help(tilewright)`. `out` may be `a` itself.
    """
    return _ifftn(as_floats(a), s, axes, norm, out, strategy, backend)


def rfft(
    a: Signal,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `rfftn` along one axis, as `numpy.fft.rfft` does."""
    return _rfftn(as_floats(a), one_length("rfft", n), (axis,), norm, out, strategy, backend)


def rfft2(
    a: Signal,
    s: Integers | None = None,
    axes: Integers | None = (-2, -1),
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `rfftn` over two axes, as `numpy.fft.rfft2` does."""
    return _rfftn(as_floats(a), s, axes, norm, out, strategy, backend)


def rfftn(
    a: Signal,
    s: Integers | None = None,
    axes: Integers | None = None,
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute half of the Fourier transform of real numbers, as `numpy.fft.rfftn` does.

    The last of `axes` gives n // 2 + 1 results.

    Args:
        a: Real numbers.
        s: The lengths to which the input is cut, or extended with zeros. By default, or for -1, its own.
        axes: Those to transform, all different. By default the last `len(s)`, or all.
        norm: The direction that is divided by the lengths: "backward", the default, or "forward"; or with
            "ortho" both, by the square root.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _rfftn(as_floats(a), s, axes, norm, out, strategy, backend)


def irfft(
    a: Signal,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `irfftn` along one axis, as `numpy.fft.irfft` does."""
    return _irfftn(as_floats(a), one_length("irfft", n), (axis,), norm, out, strategy, backend)


def irfft2(
    a: Signal,
    s: Integers | None = None,
    axes: Integers | None = (-2, -1),
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `irfftn` over two axes, as `numpy.fft.irfft2` does."""
    return _irfftn(as_floats(a), s, axes, norm, out, strategy, backend)


def irfftn(
    a: Signal,
    s: Integers | None = None,
    axes: Integers | None = None,
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute real numbers from half of their Fourier transform, as `numpy.fft.irfftn` does.

    The last of `axes` holds n // 2 + 1 numbers. The imaginary parts that symmetry makes zero are ignored.

    Args:
        a: Complex or real numbers.
        s: The result's lengths; the input is cut or extended with zeros to suit. By default the input's, but
            2 * (m - 1) for a last axis that holds m.
        axes: Those to transform, all different. By default the last `len(s)`, or all.
        norm: The direction that is divided by the lengths: "backward", the default, or "forward"; or with
            "ortho" both, by the square root.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _irfftn(as_floats(a), s, axes, norm, out, strategy, backend)


def hfft(
    a: Signal,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `hfftn` along one axis, as `numpy.fft.hfft` does."""
    return _hfftn(as_floats(a), one_length("hfft", n), (axis,), norm, out, strategy, backend)


def hfft2(
    x: Signal,
    s: Integers | None = None,
    axes: Integers | None = (-2, -1),
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `hfftn` over two axes, as `scipy.fft.hfft2` does."""
    return _hfftn(as_floats(x), s, axes, norm, out, strategy, backend)


def hfftn(
    x: Signal,
    s: Integers | None = None,
    axes: Integers | None = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute the real Fourier transform of half of a Hermitian sequence, as `scipy.fft.hfftn` does.

    The last of `axes` holds n // 2 + 1 numbers. The imaginary parts that symmetry makes zero are ignored.

    Args:
        x: Complex or real numbers.
        s: The result's lengths; the input is cut or extended with zeros to suit. By default the input's, but
            2 * (m - 1) for a last axis that holds m.
        axes: Those to transform, all different. By default the last `len(s)`, or all.
        norm: The direction that is divided by the lengths: "backward", the default, or "forward"; or with
            "ortho" both, by the square root.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored: see `set_num_threads`.
        plan: Ignored: see `tilewright.plan`.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _hfftn(as_floats(x), s, axes, norm, out, strategy, backend)


def ihfft(
    a: Signal,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = None,
    out: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `ihfftn` along one axis, as `numpy.fft.ihfft` does."""
    return _ihfftn(as_floats(a), one_length("ihfft", n), (axis,), norm, out, strategy, backend)


def ihfft2(
    x: Signal,
    s: Integers | None = None,
    axes: Integers | None = (-2, -1),
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `ihfftn` over two axes, as `scipy.fft.ihfft2` does."""
    return _ihfftn(as_floats(x), s, axes, norm, out, strategy, backend)


def ihfftn(
    x: Signal,
    s: Integers | None = None,
    axes: Integers | None = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute half of the inverse Fourier transform of real numbers, as `scipy.fft.ihfftn` does.

    The last of `axes` gives n // 2 + 1 results.

    Args:
        x: Real numbers.
        s: The lengths to which the input is cut, or extended with zeros. By default, or for -1, its own.
        axes: Those to transform, all different. By default the last `len(s)`, or all.
        norm: The direction that is divided by the lengths: "backward", the default, or "forward"; or with
            "ortho" both, by the square root.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored: see `set_num_threads`.
        plan: Ignored: see `tilewright.plan`.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _ihfftn(as_floats(x), s, axes, norm, out, strategy, backend)
