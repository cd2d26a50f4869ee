"""The values that symbolic sizes had while tracing. Reading them so adds no guard, whereas `int` would."""

from collections.abc import Iterable
from typing import Any

import torch

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def hint(number: Any) -> Any:
    """None for a number that depends on a tensor's data."""
    return number.node.hint if isinstance(number, SYMBOLIC) else number


def hints(numbers: Iterable[Any]) -> list[Any]:
    return [hint(number) for number in numbers]


def is_static(traced: object) -> bool:
    """Whether a traced value has the same shape, or is the same number, in every call."""
    if isinstance(traced, torch.Tensor):
        return not any(isinstance(number, SYMBOLIC) for number in (*traced.shape, *traced.stride()))
    if isinstance(traced, list | tuple):
        return all(map(is_static, traced))
    return not isinstance(traced, SYMBOLIC)
