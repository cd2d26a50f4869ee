"""The operators that a compiled model runs on our kernels outside its Graphs, whether or not `enable` was called.

PyTorch's gradients of the norms start from statistics that were rounded to the input's type, and its convolutions
know no `precision`.
"""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx

from tilewright.torch._precision import Precision
from tilewright.torch._routes import ROUTES
from tilewright.torch._routes.route import REFUSALS, Route
from tilewright.torch._tensors import has_tangents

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
