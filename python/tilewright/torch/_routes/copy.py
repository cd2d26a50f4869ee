import torch
from torch import Tensor

import tilewright as tw
from tilewright.torch._routes import gains
from tilewright.torch._routes.route import Route
from tilewright.torch._tensors import THREADS


def clone(x: Tensor, *, memory_format: torch.memory_format | None = None) -> Tensor | str:
    """What `contiguous` and `reshape` copy by."""
    if memory_format in (None, torch.preserve_format) or x.is_contiguous(memory_format=memory_format):
        return "a plain copy"
    if x.is_conj() or x.is_neg() or x._is_zerotensor():
        return "a lazy tensor"
    out = torch.empty_like(x, memory_format=memory_format)
    tw.broadcast_to(x, x.shape, out=out, backend=THREADS)
    return out


ROUTES = [Route("clone", clone, 1 << 18, gains.clone)]
