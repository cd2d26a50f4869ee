from tilewright._native import bind_operator
from tilewright._types import ArrayLike, Result

_take = bind_operator("take")


def take(
    x: ArrayLike,
    indices: ArrayLike,
    axis: int = 0,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Gather slices of `x` along an axis, as `numpy.take` does, keeping the memory order of `x`.

    The result has the shape of `x`, with the shape of `indices` in place of that axis. An index that is out of
    range raises a ValueError that names it, and nothing is written.

    Args:
        x: An array of any dtype, such as a table of embeddings.
        indices: An array of int32 or int64, with any number of axes. A negative index counts from the end.
        axis: The axis that the indices refer to. A negative one counts from the end.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _take(x, indices, axis, out, strategy, backend)
