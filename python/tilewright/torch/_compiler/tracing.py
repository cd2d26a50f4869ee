"""Changes to how PyTorch traces a model, for what a finished graph would show too late."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._decomp import decomposition_table
from torch._decomp.decompositions import upsample_compute_output_size
from torch._subclasses.functional_tensor import FunctionalTensor

from tilewright.torch import _functions
from tilewright.torch._compiler.hints import is_static
from tilewright.torch._routes import group_norm, lp_norm
from tilewright.torch._routes.route import UNSUPPORTED
from tilewright.torch._tensors import has_tangents, needs_grad

aten = torch.ops.aten
_RESIZES = [
    *(getattr(aten, f"{name}{n}d") for name in ("upsample_nearest", "_upsample_nearest_exact") for n in (1, 2, 3)),
    aten.upsample_linear1d,
    aten.upsample_bilinear2d,
    aten.upsample_trilinear3d,
    aten.upsample_bicubic2d,
]
_DECOMPOSING_KEYS = (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd)


@contextlib.contextmanager
def _with_kernels(op: Any, kernels: Mapping[DispatchKey, Callable[..., Any] | None]) -> Iterator[None]:
    """None removes a kernel. Only the dispatcher that the compiler traces with sees these, not an eager call."""
    before = dict(op.py_kernels)

    def install(table: Mapping[DispatchKey, Any]) -> None:
        op.py_kernels.clear()
        op.py_kernels.update({key: kernel for key, kernel in table.items() if kernel is not None})
        op._dispatch_cache.clear()

    install({**before, **kernels})
    try:
        yield
    finally:
        install(before)


def _resize(op: Any, x: Tensor, size: Sequence[int] | None, *others: Any) -> Any:
    """From the overload that takes a size or factors, to the one that has a kernel."""
    *align_corners, factors = others
    size = upsample_compute_output_size(x.shape, size, factors)
    return op(x, size, *align_corners, *(factors or [None] * len(size)))


def _resize_whole(op: Any, x: Tensor, size: Sequence[int], *others: Any, **keywords: Any) -> Any:
    """PyTorch cannot trace the gradient's kernel for symbolic sizes, so only then is the operator spelt out."""
    if needs_grad(x) and not is_static([x, size]):
        return decomposition_table[op](x, size, *others, **keywords)
    return op._op_dk(DispatchKey.Autograd, x, size, *others, **keywords)


def _differentiable_norm(x: Tensor, *args: Any, **kwargs: Any) -> Tensor | str:
    return lp_norm.vector_norm(_functions.lp_norm, x, *args, **kwargs) if needs_grad(x) else UNSUPPORTED


def _traced_as(
    op: Any, function: Callable[..., Tensor | str], otherwise: DispatchKey
) -> contextlib.AbstractContextManager[None]:
    def kernel(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        is_plain = type(x) is FunctionalTensor and x.is_cpu and not torch._C._are_functorch_transforms_active()
        if is_plain and not has_tangents() and not isinstance(outcome := function(x, *args, **kwargs), str):
            return outcome
        return op._op_dk(otherwise, x, *args, **kwargs)

    return _with_kernels(op, {DispatchKey.AutogradCPU: kernel})


@contextlib.contextmanager
def tracing_our_way() -> Iterator[None]:
    """Meanwhile the compiler differentiates a vector norm, and a 16-bit group norm, as `tilewright.torch` does.

    A finished graph has the first gradient spelt out in elementwise operators, and the second without its `eps`. It
    would also have each resizing spelt out as gathers, which are several times slower than its own kernel.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(_traced_as(aten.linalg_vector_norm.default, _differentiable_norm, DispatchKey.Autograd))
        stack.enter_context(
            _traced_as(
                aten.group_norm.default, group_norm.with_wide_statistics, DispatchKey.CompositeImplicitAutograd
            )
        )
        for op in _RESIZES:
            stack.enter_context(
                _with_kernels(op.vec, dict.fromkeys(_DECOMPOSING_KEYS, partial(_resize, op.default)))
            )
            whole = {**dict.fromkeys(_DECOMPOSING_KEYS), DispatchKey.Autograd: partial(_resize_whole, op.default)}
            stack.enter_context(_with_kernels(op.default, whole))
        yield
