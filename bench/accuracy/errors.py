"""The kinds of input, and the errors on them as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from bench.accuracy.subjects import Subject
from bench.arrays import Array, dtype_named
from bench.expected import Near, NearInNorm
from bench.peers import Torch
from bench.report import table


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int, int]  # An even number of rows, and their length: a multiple of 64.
    offset: float = 0
    scale: float = 1
    uniform: bool = False  # On [0, 1), so that sums keep growing; else standard normal.


@cache
def _rows(kind: Input, dtype: str) -> Array | None:
    """None if the type cannot hold them."""
    generator = np.random.default_rng(0)
    values = generator.random(kind.shape) if kind.uniform else generator.standard_normal(kind.shape)
    with np.errstate(over="ignore"):
        rows: Array = (values * kind.scale + kind.offset).astype(dtype_named(dtype))
    return rows if np.isfinite(rows).all() else None


INPUTS = [
    Input("Ordinary", (64, 4096)),
    Input("Long", (2, 1 << 22), uniform=True),
    Input("Offset", (64, 4096), offset=1000),
    Input("Huge", (64, 4096), scale=1e20),
]


@dataclass(frozen=True)
class Error:
    worst: float  # Over the largest right output; for an FFT, in the L2 norm. The worst of several outputs.
    within_promise: bool

    @staticmethod
    def of(results: Sequence[Array], right: Sequence[Near | NearInNorm]) -> "Error":
        pairs = list(zip(results, right, strict=True))
        errors = [near.error(got) for got, near in pairs]
        return Error(float(np.max(errors)), not any(near.wrong_elements(got, strict=True) for got, near in pairs))

    def __str__(self) -> str:
        text = (
            f"{self.worst:.1e}".replace("e-0", "e-").replace("e+0", "e").replace("nan", "NaN")
            if self.worst
            else "0"
        )
        return text if self.within_promise else f"**{text}**"


@dataclass(frozen=True)
class Row:
    subject: Subject
    errors: dict[str, tuple[Error, Error] | None]  # Ours and PyTorch's, by the input's name.

    @property
    def broken_promises(self) -> list[str]:
        return [name for name, pair in self.errors.items() if pair and not pair[0].within_promise]


def measure(subject: Subject, inputs: Sequence[Input], torch: Torch) -> Row:
    def errors_on(rows: Array | None) -> tuple[Error, Error] | None:
        if rows is None:
            return None
        right, ours, theirs = subject.answer(torch, rows)
        return Error.of(ours, right), Error.of([torch.array(tensor) for tensor in theirs], right)

    return Row(subject, {kind.name: errors_on(_rows(kind, subject.dtype)) for kind in inputs})


def error_table(rows: Sequence[Row]) -> str:
    """As Markdown."""
    cells = [
        [
            f"`{row.subject.operator}`",
            f"{row.subject.dtype}, {row.subject.variant}",
            *(f"{pair[0]} / {pair[1]}" if pair else "-" for pair in row.errors.values()),
        ]
        for row in rows
    ]
    names = list(rows[0].errors)
    return table(["Operator", "Variant", *names], cells, "<<" + "<" * len(names), markdown=True)
