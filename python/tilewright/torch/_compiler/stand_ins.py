"""The operators that a compiled model runs on our kernels outside its Graphs, whether or not `enable` was called.

PyTorch's gradients of the norms start from statistics that were rounded to the input's type, and its convolutions
know no `precision`.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx
from torch._C import DispatchKey
from torch._subclasses.functional_tensor import FunctionalTensor

from tilewright.torch import _functions
from tilewright.torch._precision import Precision
from tilewright.torch._routes import ROUTES, group_norm, lp_norm
from tilewright.torch._routes.route import REFUSALS, UNSUPPORTED, Route
from tilewright.torch._tensors import has_tangents, needs_grad

aten = torch.ops.aten
_ROUTES: dict[Any, Route] = {route.op: route for route in ROUTES}
_NORMS = ("linalg_vector_norm", "native_group_norm_backward", "native_batch_norm_backward")


def _stand_in(route: Route, precision: Precision) -> Callable[..., Any]:
    op, run = route.op, partial(route.run, precision=precision) if route.has_precision else route.run

    def stand_in(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        if x.numel() > 0 and not has_tangents():
            with contextlib.suppress(*REFUSALS):
                if not isinstance(outcome := run(x, *args, **kwargs), str):
                    return outcome
        return op(x, *args, **kwargs)

    return stand_in


def stand_in_for(node: fx.Node, precision: Precision) -> Any:
    """What to call in the place of the node's target."""
    route = _ROUTES.get(node.target)
    if route is None or not (route.name in _NORMS or (route.has_precision and precision != "full")):
        return node.target
    x = node.all_input_nodes[0].meta.get("val")
    reads_cpu_floats = type(x) is torch._subclasses.FakeTensor and x.is_cpu and x.is_floating_point()
    return _stand_in(route, precision) if reads_cpu_floats else node.target


def _differentiable_norm(x: Tensor, *args: Any, **kwargs: Any) -> Tensor | str:
    return lp_norm.vector_norm(_functions.lp_norm, x, *args, **kwargs) if needs_grad(x) else UNSUPPORTED


@contextlib.contextmanager
def _traced_as(op: Any, function: Callable[..., Tensor | str], otherwise: DispatchKey) -> Iterator[None]:
    """Only the dispatcher that the compiler traces with sees a `py_impl`, so eager calls are not affected."""

    def kernel(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        is_plain = type(x) is FunctionalTensor and x.is_cpu and not torch._C._are_functorch_transforms_active()
        if is_plain and not has_tangents() and not isinstance(outcome := function(x, *args, **kwargs), str):
            return outcome
        return op._op_dk(otherwise, x, *args, **kwargs)

    op.py_impl(DispatchKey.AutogradCPU)(kernel)
    try:
        yield
    finally:
        del op.py_kernels[DispatchKey.AutogradCPU]
        op._dispatch_cache.clear()


@contextlib.contextmanager
def tracing_our_way() -> Iterator[None]:
    """Meanwhile the compiler differentiates a vector norm, and a 16-bit group norm, as `tilewright.torch` does.

    A finished graph is too late for those: it has the first gradient spelt out in elementwise operators, and the
    second without its `eps`.
    """
    with (
        _traced_as(aten.linalg_vector_norm.default, _differentiable_norm, DispatchKey.Autograd),
        _traced_as(aten.group_norm.default, group_norm.with_wide_statistics, DispatchKey.CompositeImplicitAutograd),
    ):
        yield
