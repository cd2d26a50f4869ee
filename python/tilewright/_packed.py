from tilewright._native import bind_operator
from tilewright._types import ArrayLike, Integers, Result

_to_packed = bind_operator("to_packed", "c0")
_from_packed = bind_operator("from_packed")


def to_packed(
    x: ArrayLike,
    format: str,
    c0: int | None = None,
    *,
    groups: int = 1,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Repack an array of any dtype into one of Ascend's blocked layouts, padding with zero bytes.

    With C1 = ceil(C / C0) and O1 = ceil(O / 16):

        "NC1HWC0"       (N, C, H, W)     as (N, C1, H, W, C0)
        "NDC1HWC0"      (N, C, D, H, W)  as (N, D, C1, H, W, C0)
        "FRACTAL_NZ"    (..., M, N)      as (..., ceil(N / C0), ceil(M / 16), 16, C0)
        "FRACTAL_Z"     (O, C, H, W)     as (C1 * H * W, O1, 16, C0)
        "FRACTAL_Z_3D"  (O, C, D, H, W)  as (D * C1 * H * W, O1, 16, C0)

    Args:
        x: The array.
        format: One of the names above.
        c0: Elements in the innermost block. By default, as many as fit in 32 bytes.
        groups: For the two filter layouts, the number of groups along O. They are merged into block-diagonal
            filters.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _to_packed(x, format, c0, groups, out, strategy, backend)


def from_packed(
    x: ArrayLike,
    format: str,
    shape: Integers,
    *,
    groups: int = 1,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Undo `to_packed`, dropping the padding.

    Args:
        x: The packed array. C0 is the length of its last axis.
        format: The layout that it is in.
        shape: The shape that it had before packing.
        groups: As it was given to `to_packed`.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _from_packed(x, format, shape, groups, out, strategy, backend)
