"""What padding and its gradient share: where each cell comes from, and the terms in which PyTorch takes a case."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.arrays import Array
from bench.workloads import Case

FILL = -1  # The source of a cell that holds the constant.
NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "symmetric": "symmetric",
    "edge": "edge",
    "circular": "wrap",
}
TORCH_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "circular": "circular"}
TORCH_KERNELS = {"reflect": "reflection_pad", "edge": "replication_pad"}


def mode_of(case: Case) -> str:
    return str(case.args.get("mode", "constant"))


def pads_of(case: Case) -> list[tuple[int, int]]:
    return [(before, after) for before, after in np.broadcast_to(case.args["pads"], (len(case.shape), 2)).tolist()]


def _sources(length: int, before: int, after: int, mode: str) -> Array:
    position = np.arange(-before, length + after)
    if mode == "constant":
        return np.where((position >= 0) & (position < length), position, FILL)
    if mode == "edge":
        return np.clip(position, 0, length - 1)
    if mode == "circular":
        return position % length
    if mode == "reflect":
        period = max(1, 2 * length - 2)
        return np.where(position % period < length, position % period, -position % period)
    if mode == "symmetric":
        period = 2 * length
        return np.where(position % period < length, position % period, (-1 - position) % period)
    raise ValueError(f"unknown mode '{mode}'")


def sources_of(case: Case) -> list[Array]:
    """For each axis, the input position of every padded position, or FILL."""
    return [_sources(length, *pads, mode_of(case)) for length, pads in zip(case.shape, pads_of(case), strict=True)]


@dataclass(frozen=True)
class Box:
    """A part of the padded tensor that is one slice of the input, perhaps mirrored or repeated."""

    padded: tuple[slice, ...]
    source: tuple[slice, ...] | None  # None if it holds the constant.
    mirrored: tuple[int, ...]  # Axes.
    repeated: tuple[int, ...]


def _runs(sources: Array, before: int, length: int) -> list[tuple[slice, slice, int]]:
    """Stretches with one step between their sources, as (padded, source, step). The unpadded one comes first."""
    first, last = (int(end) for end in np.clip([before, before + length], 0, len(sources)))
    runs = []
    for start, end in ((first, last), (0, first), (last, len(sources))):
        while start < end:
            steps = np.diff(sources[start:end])
            step = int(steps[0]) if len(steps) and abs(steps[0]) <= 1 else 1
            stop = start + 1 + int(np.argmax(np.append(steps != step, True)))
            cells = sources[start:stop]
            runs.append((slice(start, stop), slice(int(cells.min()), int(cells.max()) + 1), step))
            start = stop
    return runs


def boxes_of(case: Case) -> Iterator[Box]:
    """They cover the padded tensor once, the interior first."""
    axes = zip(sources_of(case), pads_of(case), case.shape, strict=True)
    for runs in itertools.product(*(_runs(sources, before, length) for sources, (before, _), length in axes)):
        padded, source, steps = zip(*runs, strict=True)
        mirrored, repeated = (tuple(axis for axis, step in enumerate(steps) if step == kind) for kind in (-1, 0))
        yield Box(padded, None if any(cells.start == FILL for cells in source) else source, mirrored, repeated)


def memory_order(case: Case) -> list[int]:
    """The axes, outermost first."""
    axes = list(range(len(case.shape)))
    return [0, *axes[2:], 1] if case.channels_last else axes


@dataclass(frozen=True)
class TorchView:
    """A way to show PyTorch a case, which but for a constant pads only the last one to three axes of a batch."""

    suffix: str
    order: Sequence[int]
    pads: list[int]  # As PyTorch lists them: from the last axis, and only for `rank` of them.
    merge: bool  # Whether the other axes become one.

    @property
    def rank(self) -> int:
        return len(self.pads) // 2

    def of(self, tensor: Any) -> Any:
        permuted = tensor.permute(self.order)
        return permuted.view(1, -1, *permuted.shape[-self.rank :]) if self.merge else permuted

    def undo(self, result: Array, model: Array) -> Array:
        """A result in this view, with the axes of `model`."""
        return result.reshape([model.shape[axis] for axis in self.order]).transpose(np.argsort(self.order))


def torch_views(case: Case) -> Iterator[TorchView]:
    mode, pads, order = mode_of(case), pads_of(case), memory_order(case)
    if mode not in TORCH_MODES:
        return

    def listed(axes: Sequence[int]) -> list[int]:
        return [pad for axis in reversed(axes) for pad in pads[axis]]

    padded = list(itertools.dropwhile(lambda axis: not any(pads[axis]), order)) or order[-1:]
    if len(padded) <= 3 or mode == "constant":
        yield TorchView(" in memory order" if case.channels_last else "", order, listed(padded), merge=True)
    # Circular padding has no kernel, and loses the memory order.
    if case.channels_last and len(order) in (4, 5) and not any(listed([0, 1])) and mode != "circular":
        yield TorchView("", sorted(order), listed(range(2, len(order))), merge=False)
