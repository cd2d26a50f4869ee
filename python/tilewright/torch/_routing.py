"""Puts the routes into PyTorch's dispatcher, and takes them out again."""

import contextlib
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch.autograd import forward_ad

from tilewright.torch._report import Report
from tilewright.torch._routes import ROUTES, gains
from tilewright.torch._routes.route import UNSUPPORTED, Level, Route
from tilewright.torch._tensors import needs_grad

_TAKEN = ""
_SMALL = "too small to gain"
_NO_GAIN = "no gain at this shape and layout"
_TRANSFORMED = "under a transform, a mode, a tracer or forward differentiation"
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_REFUSALS = (TypeError, ValueError, IndexError, RuntimeError, MemoryError)

# TorchScript is on its way out of PyTorch.
_is_tracing = getattr(torch._C, "_is_tracing", lambda: False)

_lock = threading.RLock()
_library: Any = None
_only_if_faster = True
_counts: dict[str, defaultdict[str, int]] = {}


def _is_transformed(x: Tensor) -> bool:
    """Above autograd, a tensor may still be a stand-in."""
    return (
        torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or torch._is_functional_tensor(x)
        or forward_ad._current_level >= 0
    )


def _as_tensor(number: complex) -> Tensor:
    """A Python kernel gets a number where C++ had wrapped one in a tensor."""
    dtypes = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
    return torch.tensor(number, dtype=dtypes[type(number)], device="cpu")


def _kernel(route: Route, key: str, only_if_faster: bool) -> Callable[..., Any]:
    own = torch.library.get_kernel(f"aten::{route.name}", key).call_boxed
    run = route.run
    least, is_faster = (route.least_elements, route.is_faster) if only_if_faster else (1, gains.always)
    above_autograd = key == "AutogradCPU"
    # What this one declines comes to the kernel below it, which counts it.
    only_gradients = above_autograd and route.level is Level.BOTH
    counts = defaultdict(int) if only_gradients else _counts[route.name]
    taken = _counts[route.name]

    def kernel(keys: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(x, Tensor):
            x = _as_tensor(x)
        # The size comes early, for it declines most calls. Comparing a symbolic one would constrain it.
        if above_autograd and type(x) not in _PLAIN_TYPES:
            outcome = _TRANSFORMED
        elif type(elements := x.numel()) is int and elements < least:
            outcome = _SMALL
        elif _is_tracing() or (above_autograd and _is_transformed(x)):
            # A tracer would record our allocations, and not what fills them.
            outcome = _TRANSFORMED
        else:
            try:
                chosen = route.differentiable if above_autograd and needs_grad(x) else run
                outcome = chosen(x, *args, **kwargs) if is_faster(x, *args, **kwargs) else _NO_GAIN
            except _REFUSALS:
                # PyTorch's kernel will do it, or raise PyTorch's error.
                outcome = UNSUPPORTED
            if type(outcome) is not str:
                taken[_TAKEN] += 1
                return outcome
        counts[outcome] += 1
        return own(keys, x, *args, **kwargs)

    # torch.compile would try to trace it, whenever it runs a call eagerly.
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(kernel.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return kernel


def _install(only_if_faster: bool) -> None:
    global _library, _only_if_faster
    kernels = []
    # All are looked up first: a kernel for the CPU hides a composite one from autograd.
    for route in ROUTES:
        _counts.setdefault(route.name, defaultdict(int))
        for key in ("CPU",) if route.level is Level.KERNEL else ("AutogradCPU", "CPU"):
            kernels.append((route.name, _kernel(route, key, only_if_faster), key))
    _library, _only_if_faster = torch.library.Library("aten", "IMPL"), only_if_faster
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, kernel, key in kernels:
            _library.impl(name, kernel, key, with_keyset=True)
    _forget_dispatch()


def _forget_dispatch() -> None:
    """The compiler's dispatcher remembers which kernels an operator has. With a stale answer it loses gradients."""
    for route in ROUTES:
        getattr(torch.ops.aten, route.name).default._dispatch_cache.clear()


def enable(*, only_if_faster: bool = True) -> None:
    """Run PyTorch's CPU calls of our operators on our kernels, in every thread, and start a new `report`.

    Shapes, strides, dtypes, errors and autograd stay PyTorch's. Like any change to PyTorch's dispatcher, this and
    `disable` must not be called while another thread is running an operator.

    Args:
        only_if_faster: False also takes the calls where PyTorch is as fast, for their accuracy or for a test.
    """
    with _lock:
        disable()
        _counts.clear()
        _install(only_if_faster)


def disable() -> None:
    """Give PyTorch its own kernels back."""
    global _library
    with _lock:
        if _library is not None:
            _library._destroy()
            _library = None
            _forget_dispatch()


def is_enabled() -> bool:
    """Return whether PyTorch's calls come to us."""
    return _library is not None


@contextlib.contextmanager
def enabled(*, only_if_faster: bool = True) -> Iterator[None]:
    """Call `enable` for the length of a `with` block. It covers the backward passes that run within it."""
    was_enabled, was_only_if_faster = is_enabled(), _only_if_faster
    enable(only_if_faster=only_if_faster)
    try:
        yield
    finally:
        with _lock:
            disable()
            if was_enabled:
                _install(was_only_if_faster)


def report() -> Report:
    """Tell which calls were taken since the last `enable`, and why the others were not."""
    counts = {name: dict(outcomes) for name, outcomes in _counts.items()}
    taken = {name: outcomes.pop(_TAKEN) for name, outcomes in counts.items() if _TAKEN in outcomes}
    return Report(taken, {name: outcomes for name, outcomes in counts.items() if outcomes})
