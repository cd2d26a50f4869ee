"""Seeded random lengths, layouts and types, from which families make their random cases."""

import math
from random import Random
from typing import Any

_FEWEST_ELEMENTS, _MOST_ELEMENTS = 1e3, 3e7


class Draw(Random):
    """The source of one case's fields. `elements` is about how large its input should be."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.elements = self.between(_FEWEST_ELEMENTS, _MOST_ELEMENTS)

    def between(self, least: float, most: float) -> float:
        return math.exp(self.uniform(math.log(least), math.log(most)))

    def length(self, about: float) -> int:
        """Real shapes are as often round as not."""
        return max(round(about) if self.random() < 0.5 else 2 ** round(math.log2(about)), 1)

    def lengths(self, rank: int, elements: float) -> list[int]:
        shares = [self.uniform(0.1, 1) for _ in range(rank)]
        return [self.length(max(elements, 1) ** (share / sum(shares))) for share in shares]

    def floats(self) -> str:
        return self.choices(["float32", "bfloat16", "float16", "float64"], [6, 2, 1, 1])[0]

    def images(self, least_side: int, channels: int = 0) -> dict[str, Any]:
        axes = self.choices([1, 2, 3], [1, 4, 1])[0]
        channels = channels or self.length(self.between(1, min(512, max(self.elements / least_side**axes, 1))))
        rest = max(self.elements / channels, 1)
        images = self.length(min(self.between(1, 32), max(rest / least_side**axes, 1)))
        sides = [
            max(self.length((rest / images) ** (1 / axes) * self.between(0.7, 1.4)), least_side)
            for _ in range(axes)
        ]
        return {
            "shape": [images, channels, *sides],
            "dtype": self.floats(),
            "channels_last": axes > 1 and self.random() < 0.4,
        }
