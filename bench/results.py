"""What a run found, what follows from it, and its form as JSON."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.families import family_of
from bench.task import Goal
from bench.workloads import UsageError

OURS = "tilewright"
CEILING = "ceiling"  # The memory loops.
PEAK = "peak"  # A convolution's multiply-adds at the peak rate: its ceiling, if that takes longer.
BASELINE = "baseline"  # Ours with one output, where a case has two.
SECOND_OUTPUT_LIMIT = 0.15  # What the second may add to that.
# A case this close to the ceiling counts as on target, whatever the peers do.
AT_CEILING = 0.85


@dataclass(frozen=True)
class Entry:
    """One form of one entrant."""

    entrant: str
    form: str
    seconds: float | None = None  # None if it has a fault.
    fault: str | None = None
    finalist: bool = False  # Among its entrant's best; else its time is from the trial that ruled it out.
    matrix_units: bool = False


@dataclass(frozen=True)
class CaseResult:
    id: str
    op: str
    strategy: str
    entries: list[Entry]

    def best(self, entrant: str) -> Entry | None:
        finalists = [entry for entry in self.entries if entry.entrant == entrant and entry.finalist]
        return min(finalists, key=lambda entry: entry.seconds or 0, default=None)

    def seconds(self, entrant: str) -> float | None:
        best = self.best(entrant)
        return best.seconds if best else None

    def over_ours(self, entrant: str | None) -> float | None:
        theirs, ours = self.seconds(entrant) if entrant else None, self.seconds(OURS)
        return theirs / ours if theirs and ours else None

    @property
    def _peer_finalists(self) -> list[Entry]:
        return [
            entry
            for entry in self.entries
            if entry.finalist and entry.entrant not in (OURS, CEILING, PEAK, BASELINE)
        ]

    @property
    def fastest_peer(self) -> str | None:
        peers = self._peer_finalists
        return min(peers, key=lambda entry: entry.seconds or 0).entrant if peers else None

    def judged_ratio(self, goal: Goal | None) -> float | None:
        """Without the forms on matrix units, and at least the goal if we are at the ceiling."""
        against, ours = goal.against if goal else None, self.seconds(OURS)
        theirs = [
            entry.seconds
            for entry in self._peer_finalists
            if entry.seconds and not entry.matrix_units and against in (None, entry.entrant)
        ]
        if not theirs or not ours:
            return None
        return max(min(theirs) / ours, goal.mean if goal and self.at_ceiling else 0)

    @property
    def added_to_baseline(self) -> float | None:
        share = self.over_ours(BASELINE)
        return 1 / share - 1 if share else None

    @property
    def ratio(self) -> float | None:
        return self.over_ours(self.fastest_peer)

    @property
    def ceiling_share(self) -> float | None:
        return max(filter(None, map(self.over_ours, (CEILING, PEAK))), default=None)

    @property
    def at_ceiling(self) -> bool:
        return (self.ceiling_share or 0) >= AT_CEILING

    @property
    def failed(self) -> bool:
        return any(entry.fault for entry in self.entries if entry.entrant == OURS)


@dataclass(frozen=True)
class FamilySummary:
    name: str
    goal: Goal | None
    cases: int
    mean: float  # The geometric mean of the ratios.
    judged_mean: float | None  # The same of the judged ratios, if there are any.
    lowest: float
    under_floor: list[str]
    failed: list[str]

    @property
    def on_target(self) -> bool:
        # Rounded, so that cases which all count as exactly the goal do not miss it in the last bit.
        reached = self.goal is None or self.judged_mean is None or round(self.judged_mean, 9) >= self.goal.mean
        return reached and not self.under_floor and not self.failed


def _summary(name: str, goal: Goal | None, members: list[CaseResult]) -> FamilySummary | None:
    against = goal.against if goal else None
    ratios = [ratio for case in members if (ratio := case.over_ours(against or case.fastest_peer))]
    if not ratios:
        return None
    judged = [(case.id, ratio) for case in members if (ratio := case.judged_ratio(goal))]
    return FamilySummary(
        f"{name}, against {against}" if against else name,
        goal,
        cases=len(ratios),
        mean=statistics.geometric_mean(ratios),
        judged_mean=statistics.geometric_mean(ratio for _, ratio in judged) if judged else None,
        lowest=min(ratios),
        under_floor=[case for case, ratio in judged if goal and goal.floor and ratio < goal.floor],
        failed=[case.id for case in members if case.failed],
    )


def summarise(results: list[CaseResult]) -> list[FamilySummary]:
    """A summary for each family in which some case has a ratio; two if its goal is against one peer."""
    families = [family_of(result.id, result.op) for result in results]
    summaries = []
    for name, goal in {family.name: family.goal for family in families}.items():
        members = [result for result, family in zip(results, families, strict=True) if family.name == name]
        summaries.append(_summary(name, goal, members))
        if goal and goal.against:
            summaries.append(_summary(name, None, members))
    return [summary for summary in summaries if summary]


@dataclass(frozen=True)
class Run:
    cpu: str
    threads: int
    versions: dict[str, str]  # Ours and the peers'.
    results: list[CaseResult]

    @property
    def peers(self) -> list[str]:
        return [name for name in self.versions if name != OURS]

    def save(self, path: Path) -> None:
        document = asdict(self)
        for record, result in zip(document["results"], self.results, strict=True):
            record.update(fastest_peer=result.fastest_peer, ratio=result.ratio, ceiling_share=result.ceiling_share)
        document["families"] = [
            {**asdict(family), "on_target": family.on_target} for family in summarise(self.results)
        ]
        path.write_text(json.dumps(document, indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Run":
        try:
            document = json.loads(path.read_text())
            results = [
                CaseResult(case["id"], case["op"], case["strategy"], [Entry(**entry) for entry in case["entries"]])
                for case in document["results"]
            ]
            return Run(document["cpu"], document["threads"], document["versions"], results)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"cannot read results from {path}: {error!r}") from error
