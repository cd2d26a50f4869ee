"""The table of the ATen operators that a Graph can hold. views.py, formulas.py and operators.py fill it."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypeVar

import torch
from torch import Tensor, fx

import tilewright as tw
from tilewright import Value
from tilewright.torch._precision import Precision

aten = torch.ops.aten
_Function = TypeVar("_Function", bound=Callable[..., Any])

# A view shares its input's memory in PyTorch. Light work is no faster than PyTorch's until it is fused or large.
Kind = Literal["view", "light", "heavy"]


@dataclass(frozen=True)
class Entry:
    """`translate` takes a Call and then the operator's arguments, with a Value for each tensor.

    It returns what the operator does, with None for a result that it lacks. It declines by `decline`, or by letting
    one of our operators refuse its arguments.
    """

    translate: Callable[..., Any]
    kind: Kind


TABLE: dict[Any, Entry] = {}


def translates(kind: Kind, *operators: Any) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        TABLE.update(dict.fromkeys(operators, Entry(function, kind)))
        return function

    return register


def decline(reason: str) -> NoReturn:
    """The reason is for `report`."""
    raise NotImplementedError(reason)


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_float(dtype: str) -> bool:
    return "float" in dtype


def checked_fill(value: float, dtype: str) -> float:
    """Our operators would round a value that overflows, whereas PyTorch raises an error."""
    if is_float(dtype):
        fits = not torch.finfo(getattr(torch, dtype)).max < abs(value) < math.inf
    else:
        fits = (
            dtype == "bool"
            or torch.iinfo(getattr(torch, dtype)).min <= value <= torch.iinfo(getattr(torch, dtype)).max
        )
    if not fits:
        decline(f"its value overflows {dtype}")
    return value


@functools.lru_cache(maxsize=256)
def _number(_text: str, value: float, dtype: str) -> tw.Constant:
    """The text tells 0.0 from -0.0. Plans share what they fold from a number only if it is the same Constant."""
    return tw.Constant(torch.full((), checked_fill(value, dtype), dtype=getattr(torch, dtype), device="cpu"))


class Call:
    """What a translation may need beside the operator's arguments."""

    __slots__ = ("dtype", "graph", "node", "precision")

    def __init__(self, graph: tw.Graph, precision: Precision) -> None:
        self.graph = graph
        self.precision = precision
        self.node: fx.Node
        self.dtype: str  # That of the first result, as traced.

    def constant(self, data: Tensor) -> Value:
        return self.graph.constant(data)

    def number(self, value: float) -> Value:
        """A constant of the result's dtype, without axes."""
        return self.graph.constant(_number(repr(value), value, self.dtype))
