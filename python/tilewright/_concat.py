from collections.abc import Sequence

from tilewright._native import bind_operator
from tilewright._types import ArrayLike, Result

_concat = bind_operator("concat")


def concat(
    xs: Sequence[ArrayLike],
    axis: int = 0,
    *,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Join arrays end to end along an axis, keeping the memory order of the longest.

    Args:
        xs: A list or a tuple of one or more arrays. They have one dtype, which may be any, and the same lengths on
            the other axes.
        axis: The axis to join along. A negative one counts from the end.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _concat(xs, axis, out, strategy, backend)
