"""The types in the package's signatures. They match PyTorch's by structure, so that it need not be installed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

from tilewright._native import Constant, Expr, Value


class SupportsDLPack(Protocol):
    @property
    def __dlpack__(self) -> Any: ...


class SupportsBuffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


ArrayLike: TypeAlias = SupportsDLPack | SupportsBuffer | np.generic | Value | Constant
DTypeLike: TypeAlias = str | type | np.dtype[Any] | TorchDType
Integers: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Margins: TypeAlias = Integers | Sequence[Sequence[SupportsIndex]] | Mapping[int, Integers]
Padding: TypeAlias = Literal["same", "valid"] | SupportsIndex | Sequence[Integers]
Layout: TypeAlias = Literal["channels_first", "channels_last"]
Real: TypeAlias = SupportsFloat
Formula: TypeAlias = Callable[..., Expr | Real] | str | Expr
# A formula of the result, or a tuple of a formula and its further operands.
Epilogue: TypeAlias = Formula | tuple[Any, ...] | None
_Sloped: TypeAlias = Literal["silu", "leaky_relu", "elu"]
Activation: TypeAlias = (
    Literal["relu", "relu6", "gelu", "gelu_tanh", "sigmoid", "tanh", "hardswish", "hardsigmoid", "mish", "softplus"]
    | _Sloped
    | tuple[_Sloped, Real]
    | None
)

# A NumPy array, a PyTorch tensor or an Array, a graph's Value, or a tuple of them.
# Which depends on the input's library and on the
# types it has.
Result: TypeAlias = Any
