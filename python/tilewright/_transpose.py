from tilewright._native import bind_operator
from tilewright._types import ArrayLike, Integers, Result

_transpose = bind_operator("transpose", "perm")


def transpose(
    x: ArrayLike,
    perm: Integers | None = None,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Permute the axes of an array of any dtype, into a dense, row-major copy.

    Args:
        x: The array.
        perm: Axis `a` of the result is axis `perm[a]` of `x`. Negative entries count from the end. By default,
            the axes are reversed.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _transpose(x, perm, out, strategy, backend)
