from dataclasses import dataclass, field


def _lines(taken: dict[str, int], left: dict[str, dict[str, int]]) -> list[str]:
    return [
        f"{name}: {taken.get(name, 0)} taken"
        + "".join(f"; {n} left: {why}" for why, n in left.get(name, {}).items())
        for name in sorted({*taken, *left})
    ]


@dataclass(frozen=True)
class CompiledGraph:
    """What became of one graph of `torch.compile`. Views are not counted.

    Attributes:
        name: The function at which it starts, and whether it is for inference, forward or backward.
        regions: How many stretches of it run as one plan each.
        taken: For each operator, how many of its nodes are in those.
        declined: For each operator, how many were left to PyTorch, by reason.
        refusals: How often a region ran on PyTorch after all, by what we said of that call's arguments.
    """

    name: str
    regions: int
    taken: dict[str, int]
    declined: dict[str, dict[str, int]]
    refusals: dict[str, int]

    def count_refusal(self, reason: str) -> None:
        # Reasons quote shapes and indices, so there is no end to them.
        most_reasons = 16
        key = reason if reason in self.refusals or len(self.refusals) < most_reasons else "other reasons"
        self.refusals[key] = self.refusals.get(key, 0) + 1

    def __str__(self) -> str:
        taken, left = sum(self.taken.values()), sum(sum(counts.values()) for counts in self.declined.values())
        plans = "1 region" if self.regions == 1 else f"{self.regions} regions"
        lines = [
            f"{self.name}: {taken} taken in {plans}, {left} left to PyTorch",
            *_lines(self.taken, self.declined),
        ]
        lines += [
            f"calls of a region that ran on PyTorch: {count}, as {why}" for why, count in self.refusals.items()
        ]
        return "\n  ".join(lines)


# The graphs that were compiled since `torch.compiler.reset`.
COMPILED: list[CompiledGraph] = []


@dataclass(frozen=True)
class Report:
    """What became of PyTorch's calls. Operators have ATen's names; those and the reasons may change.

    Attributes:
        taken: For each operator, how many calls `enable` ran on our kernels.
        declined: For each operator, how many went to PyTorch's own, by reason.
        graphs: Those that the back end has compiled since `torch.compiler.reset`.
    """

    taken: dict[str, int]
    declined: dict[str, dict[str, int]]
    graphs: list[CompiledGraph] = field(default_factory=list, compare=False)

    def __str__(self) -> str:
        return (
            "\n".join([*_lines(self.taken, self.declined), *map(str, self.graphs)]) or "No call of ours was seen."
        )
