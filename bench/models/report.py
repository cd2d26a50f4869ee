"""The results of whole models as text, for a terminal or as Markdown."""

import statistics
from collections.abc import Callable, Iterator, Sequence

from bench.models.entrants import COUNTERPARTS
from bench.models.results import ColdStart, ModelResult, Run, Timing
from bench.report import percent, table, times


def _figure(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _kind_of_fault(entries: Sequence[Timing | ColdStart], entrant: str) -> str:
    """A fault begins with "wrong:" or "failed:"."""
    return next(
        (entry.fault.partition(":")[0] for entry in entries if entry.entrant == entrant and entry.fault), "-"
    )


def _time_table(run: Run, markdown: bool) -> str:
    names = [name for name in run.roles if any(x.entrant == name for result in run.results for x in result.timings)]
    rows = [[result.name] for result in run.results]
    for row, result in zip(rows, run.results, strict=True):
        for name in names:
            best = result.best(name)
            row.append(_figure(best.seconds * 1e3) if best else _kind_of_fault(result.timings, name))
    return table(["Model", *names], rows, "<" + ">" * len(names), markdown=markdown)


def _ratio_table(run: Run, markdown: bool) -> str:
    peers, ours = run.with_role("peer"), run.with_role("ours")
    columns = {name: [result.ratio(name, *peers) for result in run.results] for name in ours}
    for name in ours:
        if (peer := COUNTERPARTS.get(name)) in peers:
            columns[f"{name}, against {peer}"] = [result.ratio(name, str(peer)) for result in run.results]
    rows = []
    for result, *ratios in zip(run.results, *columns.values(), strict=True):
        fastest = result.best(*peers)
        rows.append([result.name, f"{fastest.entrant}: {fastest.form}" if fastest else "-", *map(times, ratios)])
    if len(rows) > 1:
        means = [statistics.geometric_mean(filter(None, x)) if any(x) else None for x in columns.values()]
        rows.append(["Geometric mean", "", *map(times, means)])
    return table(["Model", "Fastest peer", *columns], rows, "<<" + ">" * len(columns), markdown=markdown)


def _cold_table(run: Run, figure: Callable[[ColdStart], float], markdown: bool) -> str:
    def cell(result: ModelResult, name: str) -> str:
        right = [start for start in result.cold_starts if start.entrant == name and not start.fault]
        return _figure(figure(right[0])) if right else _kind_of_fault(result.cold_starts, name)

    rows = [[result.name, *(cell(result, name) for name in run.roles)] for result in run.results]
    return table(["Model", *run.roles], rows, "<" + ">" * len(run.roles), markdown=markdown)


def _saving_rows(run: Run) -> Iterator[list[str]]:
    for result in run.results:
        eager, enabled, predicted = result.best("eager"), result.best("enabled"), result.predicted_saving
        if eager and enabled and predicted is not None:
            savings = [theirs - ours for theirs, ours in zip(eager.rounds, enabled.rounds, strict=False)]
            saved = statistics.median(savings)
            # For normal noise, the standard error of a median is 1.86 median deviations over the root of the count.
            noise = 2 * 1.86 * statistics.median(abs(saving - saved) for saving in savings) / len(savings) ** 0.5
            kept = percent(saved / predicted if predicted > 0 else None)
            yield [result.name, f"{saved * 1e3:.1f} ± {noise * 1e3:.1f}", f"{predicted * 1e3:.1f}", kept]


def _notes(run: Run) -> Iterator[str]:
    for result in run.results:
        if result.warning:
            yield f"- {result.name}: {result.warning}"
        for name in run.with_role("other"):
            if best := result.best(name):
                yield f"- {result.name}, {name}: not a peer; its relative error is {best.error:.1e}"
        for entry in result.entries:
            if entry.fault:
                which = entry.form if isinstance(entry, Timing) else "cold"
                yield f"- {result.name}, {entry.entrant} ({which}): {entry.fault}"


def render(run: Run, *, markdown: bool = False) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    parts = [f"{run.conditions}\n{versions}."]
    if any(result.timings for result in run.results):
        parts += ["Milliseconds for a call:", _time_table(run, markdown)]
        if run.with_role("ours") and run.with_role("peer"):
            parts += ["The time of the fastest peer, or of the named one, over ours:", _ratio_table(run, markdown)]
    if rows := list(_saving_rows(run)):
        header = ["Model", "Saved", "Predicted", "Kept"]
        parts += ["Milliseconds that enable() saves:", table(header, rows, "<>>>", markdown=markdown)]
    if any(result.cold_starts for result in run.results):
        parts += ["Seconds to the first result:", _cold_table(run, lambda start: start.seconds or 0, markdown)]
        parts += ["Peak memory in MiB:", _cold_table(run, lambda start: (start.peak_bytes or 0) / 2**20, markdown)]
    if notes := list(_notes(run)):
        parts += ["Notes:", "\n".join(notes)]
    return "\n\n".join(parts)
