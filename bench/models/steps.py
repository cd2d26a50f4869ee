"""One model's step: how long it takes each way, and what its operators' own times predict."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import tilewright.torch
from bench.models.networks import Network
from bench.timing import Schedule, Turn, calling, interleave, rounds_of

KINDS = ("forward", "training")
# Of the largest result. A ReLU or a pooling that tips the other way moves a gradient by far more than rounding.
_TOLERANCES = {"forward": 1e-4, "training": 2e-2}


# After a switch, glibc gives the first few aligned results fresh pages, which would shrink the prediction.
_CALLS_TO_SETTLE = 8
_ROUNDS_FOR_A_CALL = 7


class Step:
    """A forward pass, or a training step with SGD. Calling it returns the output, or the gradients."""

    def __init__(self, network: Network, kind: str) -> None:
        torch.manual_seed(0)
        self.kind = kind
        self.model: Callable[[Tensor], Tensor]
        self.model = model = network.build().train(kind == "training")
        self.parameters = list(model.parameters())
        self.x = torch.randn(network.input_shape)
        with torch.no_grad():
            self.target = torch.randn_like(model(self.x))
        # It does all its work, but every step sees the same weights.
        self.optimizer = torch.optim.SGD(self.parameters, lr=0)

    def mode(self) -> torch.inference_mode:
        return torch.inference_mode(self.kind == "forward")

    def __call__(self) -> list[Any]:
        with self.mode():
            if self.kind == "forward":
                return [self.model(self.x)]
            self.optimizer.zero_grad()
            torch.nn.functional.mse_loss(self.model(self.x), self.target).backward()
            self.optimizer.step()
            return [parameter.grad for parameter in self.parameters]


@dataclass(frozen=True)
class StepResult:
    """In seconds. `saved` is the median of the rounds' differences, and `noise` about twice its standard error."""

    theirs: float
    ours: float
    compiled: float
    saved: float
    noise: float
    predicted: float
    is_right: bool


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


def calls_taken(step: Step) -> Iterator[tuple[Callable[[], object], int]]:
    with _Recorder() as recorder:
        step()
    for key, call in recorder.calls.items():
        if key.startswith("(<OpOverload(op='profiler."):
            continue
        with tilewright.torch.enabled(), step.mode(), torch.no_grad():
            call()
        if tilewright.torch.report().taken:
            yield call, recorder.counts[key]


def _settled(call: Callable[[], object]) -> Turn:
    def turn(seconds: float) -> float:
        for _ in range(_CALLS_TO_SETTLE):
            call()
        return calling(call)(seconds)

    return turn


def predicted_saving(step: Step, schedule: Schedule) -> float:
    """The sum, over the calls that we take, of PyTorch's time less ours, each timed alone on the step's tensors."""
    saving = 0.0
    for call, count in list(calls_taken(step)):
        with step.mode(), torch.no_grad():
            theirs, ours = interleave({"theirs": _settled(call), "ours": routed(_settled(call))}, schedule).values()
        saving += count * (theirs - ours)
    return saving


def _agree(results: list[Tensor], expected: list[Tensor], tolerance: float) -> bool:
    allowed = tolerance * max(float(x.abs().max()) for x in expected)
    return all(bool((a - b).abs().max() <= allowed) for a, b in zip(results, expected, strict=True))


def measure(network: Network, kind: str, schedule: Schedule) -> StepResult:
    step, compiled = Step(network, kind), Step(network, kind)
    torch.compiler.reset()
    compiled.model = torch.compile(compiled.model, backend="tilewright")
    expected = step()
    with tilewright.torch.enabled():
        is_right = all(_agree(way(), expected, _TOLERANCES[kind]) for way in (step, compiled))
    turns = {"theirs": calling(step), "ours": routed(calling(step)), "compiled": routed(calling(compiled))}
    theirs, ours, when_compiled = rounds_of(turns, schedule).values()
    savings = [a - b for a, b in zip(theirs, ours, strict=True)]
    saved = statistics.median(savings)
    # For normal noise, the standard error of a median is 1.86 median deviations over the root of the count.
    noise = 2 * 1.86 * statistics.median(abs(saving - saved) for saving in savings) / len(savings) ** 0.5
    medians = [statistics.median(seconds) for seconds in (theirs, ours, when_compiled)]
    return StepResult(
        medians[0],
        medians[1],
        medians[2],
        saved,
        noise,
        predicted_saving(step, Schedule(min(schedule.rounds, _ROUNDS_FOR_A_CALL), schedule.turn_seconds / 2)),
        is_right,
    )
