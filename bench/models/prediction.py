"""What `tilewright.torch.enable()` should save in a training step, going by its operators' own times."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import tilewright.torch
from bench.models.networks import Network
from bench.models.pytorch import TrainingStep
from bench.timing import Schedule, Turn, calling, interleave

# After a switch, glibc gives the first few aligned results fresh pages, which would shrink the prediction.
_CALLS_TO_SETTLE = 8


def routed(turn: Turn) -> Turn:
    def with_us(seconds: float) -> float:
        with tilewright.torch.enabled():
            return turn(seconds)

    return with_us


class _Recorder(TorchDispatchMode):
    """Counts the calls of a step, and keeps one of each kind."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: dict[str, Callable[[], object]] = {}
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments = (args, kwargs or {})
        if not op._schema.is_mutable:
            key = repr((op, pytree.tree_map_only(Tensor, lambda x: (x.dtype, x.shape, x.stride()), arguments)))
            self.calls.setdefault(key, partial(op, *args, **arguments[1]))
            self.counts[key] += 1
        return op(*args, **arguments[1])


def calls_taken(step: TrainingStep) -> Iterator[tuple[Callable[[], object], int]]:
    step()  # Only the first step draws its target.
    with _Recorder() as recorder:
        step()
    for key, call in recorder.calls.items():
        with tilewright.torch.enabled(), torch.no_grad():
            call()
        if tilewright.torch.report().taken:
            yield call, recorder.counts[key]


def _settled(call: Callable[[], object]) -> Turn:
    def turn(seconds: float) -> float:
        for _ in range(_CALLS_TO_SETTLE):
            call()
        return calling(call)(seconds)

    return turn


def predicted_saving(build: Callable[[], Network], schedule: Schedule) -> float:
    """The sum, over the calls that we take, of PyTorch's time less ours, each timed alone on the step's tensors."""
    step, saving = TrainingStep(*build()), 0.0
    for call, count in list(calls_taken(step)):
        with torch.no_grad():
            theirs, ours = interleave({"theirs": _settled(call), "ours": routed(_settled(call))}, schedule).values()
        saving += count * (theirs - ours)
    return saving
