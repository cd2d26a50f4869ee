from tilewright import _native
from tilewright._types import ArrayLike, DTypeLike, Result

_cast = _native.bind_operator("cast")


def cast(
    x: ArrayLike,
    dtype: DTypeLike,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Convert between any two numeric types, into a copy that keeps the memory order of `x`.

    To a float, values are rounded once, to nearest even (hifloat8: ties away from zero), and what is too large
    becomes infinite (float8_e4m3fn: NaN). Floats become integers by rounding towards zero and clamping, and NaN
    gives 0. Integers wrap. Whatever is not zero is true. Any other real type takes a complex number's real part.

    Args:
        x: The array.
        dtype: A name such as "bfloat16", or NumPy's or PyTorch's dtype. If the library of `x` lacks the type, the
            result is an `Array`.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _cast(x, dtype, out, strategy, backend)


def view_as(x: ArrayLike, dtype: DTypeLike) -> Result:
    """Read the same memory as another type of the same size, as in `view_as(codes, "hifloat8")`.

    Args:
        x: The array.
        dtype: A name, or NumPy's or PyTorch's dtype. If the library of `x` lacks the type, the result is an
            `Array`.
    """
    return _native.view_as(x, dtype)
