from tilewright._native import bind_operator
from tilewright._types import ArrayLike, Real, Result

_attention = bind_operator("attention", "scale")


def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    is_causal: bool = False,
    scale: Real | None = None,
    out: ArrayLike | None = None,
    strategy: str | None = None,
    backend: str | None = None,
) -> Result:
    """Compute `softmax(scale * q @ k.mT + mask) @ v`, without ever holding the whole matrix of scores.

    The result has the shape (..., H, L, Ev). With four axes or more it lies in memory as (..., L, H, Ev), so that
    merging the heads needs no copy; with three it does so if `q` does. A hidden key takes no part, whatever its
    rows of `k` and `v` hold, and a query that sees no key gives zeros.

    Args:
        q: The queries, of shape (..., H, L, E), in float16, bfloat16, float32 or float64. The axes before the
            last two are optional, and broadcast.
        k: The keys, of shape (..., Hk, S, E), in the same dtype. Hk may be a divisor of H: consecutive query
            heads then share a head.
        v: The values, of shape (..., Hv, S, Ev), likewise.
        mask: An array that broadcasts to (..., H, L, S). A boolean one is true for the keys that a query sees. One
            in the dtype of `q` or float32 is added to the scores, and hides a key with -inf.
        is_causal: Lets query `i` see only the keys 0 to `i`. A mask may hide more.
        scale: By default, `1 / sqrt(E)`.
        out, strategy, backend: As for every operator; see `help(tilewright)`.
    """
    return _attention(q, k, v, mask, is_causal, scale, out, strategy, backend)
