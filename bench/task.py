"""The terms in which a family describes itself to the harness."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bench.arrays import Array, aligned_like
from bench.draw import Draw
from bench.expected import Expected
from bench.workloads import Case

Step = Callable[[], object]


@dataclass(frozen=True)
class Task:
    """A case, with the data that every entrant works on."""

    case: Case
    inputs: Sequence[Array]
    expected: Sequence[Expected]  # One per output.
    unread_bytes: int = 0  # Of the inputs: what a crop leaves out, and the ceiling therefore need not read.
    keywords: Sequence[str] = ()  # The names of the last inputs, if our function takes options before them.
    variadic: bool = False  # Whether our function takes its inputs as one list.
    leading_option: str | None = None  # One that our function takes before its inputs.
    options: Mapping[str, object] = field(default_factory=dict)  # For our function, over the case's `args`.
    multiply_adds: int = 0  # Those of a convolution's plain formula, which its ceiling counts.
    baseline: Mapping[str, object] | None = None  # Options for a lesser call of ours, timed in the same rounds.

    @cached_property
    def outputs(self) -> tuple[Array, ...]:
        """For the forms that write into memory which they are given."""
        return tuple(aligned_like(expected.values, expected.dtype) for expected in self.expected)


@dataclass(frozen=True)
class Form:
    """One way for an entrant to do a task. Only `run` is timed."""

    name: str
    run: Callable[[], Any]
    # Turns what `run` returns into an array, or a tuple of them. None if `run` writes into the task's outputs.
    read: Callable[[Any], Array | tuple[Array, ...]] | None = None
    matrix_units: bool = False  # Whether it runs on them, which the report then says.


def in_turn(name: str, *steps: Step | None) -> Iterator[Form]:
    """The steps as a form that writes into the task's outputs; nothing if a peer declined to build one of them."""
    built = [step for step in steps if step is not None]
    if len(built) == len(steps):
        yield Form(name, built[0] if len(built) == 1 else lambda: [step() for step in built])


@dataclass(frozen=True)
class Operator:
    prepare: Callable[[Case], Task]
    # By the name of the peer, whose object from bench.peers is the first argument.
    forms: Mapping[str, Callable[[Any, Task], Iterable[Form]]]


@dataclass(frozen=True)
class Family:
    name: str
    operators: Mapping[str, Operator]
    also_against: str | None = None  # A peer whose ratio is reported beside that of each case's fastest.
    # The fields of a random Case but for its id. Its `op` is by default the family's name.
    draw: Callable[[Draw], dict[str, Any]] | None = None
