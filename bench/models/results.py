"""What a run of whole models found, what follows from it, and its form as JSON."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.workloads import UsageError


@dataclass
class Timing:
    """The steady state of one form of an entrant."""

    entrant: str
    form: str
    rounds: list[float] = field(default_factory=list)  # The seconds of a call in each round.
    error: float | None = None  # The largest relative L2 error of the results that were checked.
    fault: str | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)


@dataclass
class ColdStart:
    entrant: str
    seconds: float | None = None  # To the first result, including the conversion.
    conversion_seconds: float = 0
    peak_bytes: int | None = None
    fault: str | None = None


@dataclass
class ModelResult:
    name: str
    timings: list[Timing] = field(default_factory=list)
    cold_starts: list[ColdStart] = field(default_factory=list)
    predicted_saving: float | None = None  # The seconds that enable() should save in a training step.
    warning: str | None = None

    def best(self, *entrants: str) -> Timing | None:
        """The fastest right form of any of these."""
        right = [timing for timing in self.timings if timing.entrant in entrants and not timing.fault]
        return min(right, key=lambda timing: timing.seconds, default=None)

    def ratio(self, ours: str, *peers: str) -> float | None:
        our_best, their_best = self.best(ours), self.best(*peers)
        return their_best.seconds / our_best.seconds if our_best and their_best else None

    @property
    def entries(self) -> list[Timing | ColdStart]:
        return [*self.timings, *self.cold_starts]


@dataclass
class Run:
    conditions: str  # The processor, the threads and the settings, as a sentence.
    versions: dict[str, str]
    roles: dict[str, str]  # Of each entrant.
    results: list[ModelResult] = field(default_factory=list)

    def with_role(self, role: str) -> list[str]:
        return [name for name in self.roles if self.roles[name] == role]

    @property
    def failed(self) -> bool:
        entries = [entry for result in self.results for entry in result.entries]
        return any(entry.fault for entry in entries if self.roles[entry.entrant] == "ours")

    def save(self, path: Path) -> None:
        document, peers = asdict(self), self.with_role("peer")
        for record, result in zip(document["results"], self.results, strict=True):
            fastest = result.best(*peers)
            record["seconds"] = {name: best.seconds for name in self.roles if (best := result.best(name))}
            record["fastest_peer"] = fastest.entrant if fastest else None
            record["ratios"] = {name: result.ratio(name, *peers) for name in self.with_role("ours")}
        path.write_text(json.dumps(document, indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Run":
        try:
            document = json.loads(path.read_text())
            results = [
                ModelResult(
                    record["name"],
                    [Timing(**timing) for timing in record["timings"]],
                    [ColdStart(**start) for start in record["cold_starts"]],
                    record["predicted_saving"],
                    record["warning"],
                )
                for record in document["results"]
            ]
            return Run(document["conditions"], document["versions"], document["roles"], results)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"cannot read results of models from {path}: {error!r}") from error
