"""The cases to measure, read from a JSON file."""

import fnmatch
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.arrays import Array, dtype_named, random_array

STANDARD_WORKLOADS = Path(__file__).with_name("workloads.json")
EXTRA_WORKLOADS = Path(__file__).with_name("extra-workloads.json")
MODEL_WORKLOADS = Path(__file__).with_name("model-workloads")


class UsageError(Exception):
    """A mistake of the user's, to be shown without a traceback."""


@dataclass(frozen=True)
class Case:
    id: str
    op: str  # Its name in the Python package.
    shape: list[int]  # Of the forward input.
    dtype: str
    args: dict[str, Any] = field(default_factory=dict)
    channels_last: bool = False  # The input's memory order.
    weight: list[int] | None = None  # The shape of a convolution's weights.
    constant_weight: bool = False  # Whether every entrant may pack the weight before it is timed.
    offset: float = 0  # The input's mean.
    row_gap: int = 0  # Unused elements after each run of the input's last axis, which make it a strided view.
    operands: dict[str, Any] = field(default_factory=dict)  # Describes further inputs, in its family's own terms.

    def random_input(self, seed: int = 0) -> Array:
        shape = [*self.shape[:-1], self.shape[-1] + self.row_gap] if self.row_gap else self.shape
        x = random_array(shape, dtype_named(self.dtype), seed=seed, channels_last=self.channels_last)
        if self.offset:
            x += x.dtype.type(self.offset)
        return x[..., : self.shape[-1]] if self.row_gap else x

    def random_gradient(self, shape: Sequence[int]) -> Array:
        """For a forward result of this shape."""
        return random_array(shape, dtype_named(self.dtype), seed=1, channels_last=self.channels_last)

    def random_weight(self) -> Array:
        """Dense and row-major, whatever the input's memory order. With an integer input it is int8."""
        if self.weight is None:
            raise ValueError("a convolution needs the shape of its `weight`")
        return random_array(self.weight, dtype_named("int8" if "int" in self.dtype else self.dtype), seed=2)


def load(path: Path) -> list[Case]:
    """From a file, or from all those of a folder."""
    if path.is_dir():
        return [case for file in sorted(path.glob("*.json")) for case in load(file)]
    try:
        cases = [Case(**entry) for entry in json.loads(path.read_text())]
        for case in cases:
            dtype_named(case.dtype)
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"cannot read workloads from {path}: {error}") from error
    return cases


def select_ids(ids: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Those that any pattern matches, in their own order; all of them if there is no pattern.

    A pattern is a shell wildcard for a whole id, or for the part before or after its slash.
    """

    def matches(whole: str, pattern: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for name in (whole, *whole.split("/")))

    for pattern in patterns:
        if not any(matches(whole, pattern) for whole in ids):
            raise UsageError(f"no case matches '{pattern}'; --list shows them all")
    return [whole for whole in ids if not patterns or any(matches(whole, pattern) for pattern in patterns)]


def select(cases: Sequence[Case], patterns: Sequence[str]) -> list[Case]:
    chosen = select_ids([case.id for case in cases], patterns)
    return [case for case in cases if case.id in chosen]
