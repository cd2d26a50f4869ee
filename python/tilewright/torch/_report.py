from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    """What became of PyTorch's calls. Operators have ATen's names; those and the reasons may change.

    Attributes:
        taken: For each operator, how many calls ran on our kernels.
        declined: For each operator, how many went to PyTorch's own, by reason.
    """

    taken: dict[str, int]
    declined: dict[str, dict[str, int]]

    def __str__(self) -> str:
        lines = []
        for name in sorted({*self.taken, *self.declined}):
            others = "".join(f"; {count} left: {why}" for why, count in self.declined.get(name, {}).items())
            lines.append(f"{name}: {self.taken.get(name, 0)} taken{others}")
        return "\n".join(lines) or "No call of ours was seen."
