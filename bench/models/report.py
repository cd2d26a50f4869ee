from collections.abc import Mapping

from bench.models.steps import StepResult
from bench.report import percent, table, times

_LEAST_KEPT = 0.7


def verdict(result: StepResult) -> str:
    if not result.is_right:
        return "WRONG"
    if result.saved < -result.noise:
        return "slower"
    shortfall = _LEAST_KEPT * result.predicted - result.saved
    return "on target" if shortfall <= 0 else "within noise" if shortfall <= result.noise else "under the target"


def render(results: Mapping[str, StepResult], *, markdown: bool) -> str:
    header = ["Model", "PyTorch", "Enabled", "Ratio", "Saved", "Predicted", "Kept", "Verdict", "Compiled", "Ratio"]
    rows = [
        [
            name,
            f"{result.theirs * 1e3:.1f}",
            f"{result.ours * 1e3:.1f}",
            times(result.theirs / result.ours),
            f"{result.saved * 1e3:.1f} ± {result.noise * 1e3:.1f}",
            f"{result.predicted * 1e3:.1f}",
            percent(result.saved / result.predicted if result.predicted > 0 else None),
            verdict(result),
            f"{result.compiled * 1e3:.1f}",
            times(result.theirs / result.compiled),
        ]
        for name, result in results.items()
    ]
    return table(header, rows, "<>>>>>><>>", markdown=markdown)
