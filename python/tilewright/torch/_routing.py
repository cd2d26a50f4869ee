"""Puts the routes into PyTorch's dispatcher, and takes them out again."""

import contextlib
import copy
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._C._dynamo import eval_frame

from tilewright.torch._precision import Precision, checked_precision
from tilewright.torch._report import COMPILED, Report
from tilewright.torch._routes import ROUTES, originals
from tilewright.torch._routes.originals import Kernel
from tilewright.torch._routes.route import REFUSALS, UNSUPPORTED, Level, Route
from tilewright.torch._tensors import has_tangents, needs_grad

_TAKEN = ""
_SMALL = "too small to gain"
_NO_GAIN = "no gain at this shape and layout"
_TRANSFORMED = "under a transform, a mode, a tracer or forward differentiation"
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
# From the CPU key, each route has its own.
_WAYS_BACK: dict[str, Callable[..., Kernel]] = {
    "AutogradCPU": originals.with_autograd,
    "BackendSelect": originals.on_its_backend,
}

# TorchScript is on its way out of PyTorch.
_is_tracing = getattr(torch._C, "_is_tracing", lambda: False)


class _Settings(NamedTuple):
    only_if_faster: bool = True
    precision: Precision = "full"


_lock = threading.RLock()
_library: Any = None
_settings = _Settings()
_counts: dict[str, defaultdict[str, int]] = {}


def _is_transformed(x: Tensor) -> bool:
    """Above autograd, a tensor may still be a stand-in."""
    return (
        torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or torch._is_functional_tensor(x)
        or has_tangents()
    )


def _as_tensor(number: complex) -> Tensor:
    """A Python kernel gets a number where C++ had wrapped one in a tensor."""
    dtypes = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
    return torch.tensor(number, dtype=dtypes[type(number)], device="cpu")


def _kernel(route: Route, key: str, settings: _Settings) -> Kernel:
    above_autograd, for_all_devices = key == "AutogradCPU", key == "BackendSelect"
    original = _WAYS_BACK.get(key, route.original)(route.op)
    run, differentiable, pytorch_loses = route.run, route.differentiable, route.pytorch_loses
    least, is_faster = (route.least_elements, route.is_faster) if settings.only_if_faster else (1, None)
    if route.has_precision and settings.precision != "full":
        # Were some calls left to PyTorch, the bits of a result would depend on the tensor's size.
        run, least, is_faster = partial(run, precision=settings.precision), 1, None
    # What this one declines comes to a kernel below it, which counts it.
    only_gradients = above_autograd and route.level in (Level.BOTH, Level.GRADIENT)
    counts = defaultdict(int) if only_gradients else _counts[route.name]
    taken = _counts[route.name]

    def attempt(x: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The results, or why there are none."""
        if above_autograd and type(x) not in _PLAIN_TYPES:
            return _TRANSFORMED
        # The size comes early, for it declines most calls. Comparing a symbolic one would constrain it.
        if type(elements := x.numel()) is not int:
            return _TRANSFORMED
        if elements < least and not (elements and pytorch_loses and pytorch_loses(x, *args, **kwargs)):
            return _SMALL
        # A tracer would record our allocations, and not what fills them.
        if _is_tracing() or (above_autograd and _is_transformed(x)):
            return _TRANSFORMED
        if (
            is_faster
            and elements >= least
            and not is_faster(x, *args, **kwargs)
            and not (pytorch_loses and pytorch_loses(x, *args, **kwargs))
        ):
            return _NO_GAIN
        return (differentiable if above_autograd and needs_grad(x) else run)(x, *args, **kwargs)

    def kernel(keys: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(x, Tensor):
            x = _as_tensor(x)
        if not for_all_devices or (keys & originals.BACKENDS).highestPriorityTypeId() == DispatchKey.CPU:
            try:
                outcome = attempt(x, args, kwargs)
            except REFUSALS:
                outcome = UNSUPPORTED
            if type(outcome) is not str:
                taken[_TAKEN] += 1
                return outcome
            counts[outcome] += 1
        return original(keys, x, *args, **kwargs)

    # torch.compile would try to trace it, whenever it runs a call eagerly.
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(kernel.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return kernel


def _install(settings: _Settings) -> None:
    global _library, _settings
    kernels = []
    for route in ROUTES:
        _counts.setdefault(route.name, defaultdict(int))
        kernels += [(route.name, _kernel(route, key, settings), key) for key in route.level.value]
    _library, _settings = torch.library.Library("aten", "IMPL"), settings
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, kernel, key in kernels:
            _library.impl(name, kernel, key, with_keyset=True)
    _forget_dispatch()


def _forget_dispatch() -> None:
    """The compiler's dispatcher remembers which kernels an operator has. With a stale answer it loses gradients."""
    for route in ROUTES:
        route.op._dispatch_cache.clear()


def enable(*, only_if_faster: bool = True, precision: Precision = "full") -> None:
    """Run PyTorch's CPU calls of our operators on our kernels, in every thread, and start a new `report`.

    Shapes, strides, dtypes, errors and autograd stay PyTorch's. Like any change to PyTorch's dispatcher, this and
    `disable` must not be called while another thread is running an operator.

    Args:
        only_if_faster: False also takes the calls where PyTorch is as fast and as accurate.
        precision: As for `tilewright.conv`. With any but "full", all convolutions and their gradients are ours.
    """
    settings = _Settings(only_if_faster, checked_precision("enable", precision))
    with _lock:
        disable()
        _counts.clear()
        _install(settings)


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
def enabled(*, only_if_faster: bool = True, precision: Precision = "full") -> Iterator[None]:
    """Call `enable` for the length of a `with` block. It covers the backward passes that run within it."""
    was_enabled, settings_before = is_enabled(), _settings
    enable(only_if_faster=only_if_faster, precision=precision)
    try:
        yield
    finally:
        with _lock:
            disable()
            if was_enabled:
                _install(settings_before)


def report() -> Report:
    """Tell which calls were taken since the last `enable`, and by each compiled graph, and why others were not."""
    counts = {name: dict(outcomes) for name, outcomes in _counts.items()}
    taken = {name: outcomes.pop(_TAKEN) for name, outcomes in counts.items() if _TAKEN in outcomes}
    return Report(taken, {name: outcomes for name, outcomes in counts.items() if outcomes}, copy.deepcopy(COMPILED))
