"""Whether ten times the job takes only ten times the time and the memory."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import torch

import tilewright
from bench.pairs import Maker, scaled, traffic
from bench.report import times
from bench.timing import Schedule, Turn, calling, interleave
from bench.workloads import Case

FACTOR = 10
# Noise and the caches make up to this much of a difference. A quadratic cost would make ten.
_SLACK = 2
# A small job's workspace may be for fewer threads, or for tiles that it does not fill.
_HARMLESS_BYTES = 1 << 20
# Whether a job stays in a shared last cache depends on its pages and on the neighbours. A fault shows every time.
_ATTEMPTS = 3


@dataclass(frozen=True)
class Growth:
    """Each is the large job's figure over the usual one's."""

    time: float
    copy: float  # The time of a plain copy of its bytes, which grows faster where they leave a cache.
    workspaces: tuple[int, int]  # In bytes. A run allocates nothing else.

    @property
    def is_fine(self) -> bool:
        usual, large = self.workspaces
        return self.time <= _SLACK * max(FACTOR, self.copy) and large <= FACTOR * usual + _HARMLESS_BYTES


def lengthened(case: Case, factor: int) -> Case:
    """With a last axis that many times as long. That is the line which most operators work along."""
    args = dict(case.args)
    if case.op == "broadcast_to":
        args["shape"] = [*args["shape"][:-1], args["shape"][-1] * factor]
        if case.shape[-1] == 1:
            return replace(case, args=args)
    return replace(case, shape=[*case.shape[:-1], case.shape[-1] * factor], args=args)


_WAYS = {"batch": scaled, "last axis": lengthened}


def growth_of(usual: Case, large: Case, schedule: Schedule) -> Growth:
    turns: dict[tuple[str, int], Turn] = {}
    workspaces = []
    for factor, case in ((1, usual), (FACTOR, large)):
        pair = Maker(case, "cpu").make()
        source = torch.zeros(traffic(pair) // 2, dtype=torch.uint8)
        turns["ours", factor] = calling(partial(pair.ours, out=pair.ours()))
        turns["copy", factor] = calling(partial(torch.empty_like(source).copy_, source))
        workspaces.append(tilewright.plan(pair.ours.func, *pair.ours.args, **pair.ours.keywords).workspace_bytes)
    seconds = interleave(turns, schedule)
    time, copy = (seconds[name, FACTOR] / seconds[name, 1] for name in ("ours", "copy"))
    return Growth(time, copy, (workspaces[0], workspaces[1]))


def report(cases: list[Case], schedule: Schedule) -> bool:
    """Whether all are fine."""
    faults = 0
    for case, (way, grown) in product(cases, _WAYS.items()):
        for attempt in range(1, _ATTEMPTS + 1):
            growth = growth_of(grown(case, 1), grown(case, FACTOR), schedule)
            memory = "workspace from {} to {} bytes".format(*growth.workspaces)
            verdict = "" if growth.is_fine else ": measuring again" if attempt < _ATTEMPTS else ": TOO MUCH"
            time = f"time {times(growth.time)}, a copy's {times(growth.copy)}"
            print(f"{case.id}, {way}: {time}, {memory}{verdict}", flush=True)
            if growth.is_fine:
                break
        faults += not growth.is_fine
    print(f"{faults} of {len(cases) * len(_WAYS)} cases grow faster than their job.")
    return faults == 0
