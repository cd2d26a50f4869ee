from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

import tilewright as tw
from tilewright.torch import _functions
from tilewright.torch._ops import reduced_shape
from tilewright.torch._routes import gains
from tilewright.torch._routes.route import DTYPE, UNSUPPORTED, Level, Route
from tilewright.torch._tensors import FLOATS, THREADS, empty


def _plain(x: Tensor, p: float, axes: Sequence[int], keepdim: bool) -> Tensor:
    out = empty(reduced_shape(x, axes, keepdim), x.dtype)
    tw.lp_norm(x, p, axes, keepdim, out=out, backend=THREADS)
    return out


def vector_norm(
    compute: Callable[[Tensor, float, Sequence[int], bool], Tensor],
    x: Tensor,
    p: float = 2,
    dim: Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor | str:
    if x.dtype not in FLOATS or dtype not in (None, x.dtype):
        return DTYPE
    # For p = 0 PyTorch's gradient is none at all, rather than zeros.
    if x.dim() == 0 or type(p) not in (int, float) or (p == 0 and compute is not _plain):
        return UNSUPPORTED
    if dim and len({axis % x.dim() for axis in dim}) < len(dim):
        return UNSUPPORTED
    return compute(x, p, dim or (), keepdim)


ROUTES = [
    Route(
        "linalg_vector_norm",
        partial(vector_norm, _plain),
        1 << 13,
        gains.vector_norm,
        Level.BOTH,
        partial(vector_norm, _functions.lp_norm),
    )
]
