"""Activations: their right answers, and their names in each peer. None stands for no activation."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array
from bench.peers.onednn import RELU, SWISH, PostOp

LEAK = 0.01  # The default slope of leaky_relu, in every library.

# The algorithms' numbers are those of dnnl_types.h.
ONEDNN_ACTIVATIONS = {
    "relu": PostOp(RELU, 0.0),
    "relu6": PostOp(0x2E, 0.0, 6.0),
    "leaky_relu": PostOp(RELU, LEAK),
    "elu": PostOp(0x22, 1.0),
    "silu": PostOp(SWISH, 1.0),
    "gelu": PostOp(0x31, 0.0),
    "gelu_tanh": PostOp(0x2B, 0.0),
    "sigmoid": PostOp(0x29, 0.0),
    "tanh": PostOp(0x21, 0.0),
    "hardswish": PostOp(0x34, 1 / 6, 0.5),
    "hardsigmoid": PostOp(0x28, 1 / 6, 0.5),
    "mish": PostOp(0x33, 0.0),
    "softplus": PostOp(0x27, 1.0),
}

_ONNX_NODES = {
    None: "Identity",
    "relu": "Relu",
    "leaky_relu": "LeakyRelu",
    "elu": "Elu",
    "gelu": "com.microsoft.Gelu",
    "gelu_tanh": "com.microsoft.FastGelu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "hardswish": "HardSwish",
    "hardsigmoid": f"HardSigmoid<alpha={1 / 6}>",
    "mish": "Mish",
    "softplus": "Softplus",
}


def _sigmoid(z: Array) -> Array:
    with np.errstate(over="ignore"):
        result: Array = 1 / (1 + np.exp(-z))
    return result


def _normal_distribution(z: Array) -> Array:
    tails = map(math.erfc, (z / -math.sqrt(2)).astype(np.float64).flat)
    return np.fromiter(tails, np.float64, z.size).reshape(z.shape) / 2


_FORMULAS: dict[str, Callable[[Array], Any]] = {
    "relu": lambda z: np.maximum(z, 0),
    "relu6": lambda z: np.clip(z, 0, 6),
    "leaky_relu": lambda z: np.maximum(z, z * LEAK),
    "elu": lambda z: np.maximum(z, 0) + np.expm1(np.minimum(z, 0)),
    "silu": lambda z: z * _sigmoid(z),
    "gelu": lambda z: z * _normal_distribution(z),
    "gelu_tanh": lambda z: z * _sigmoid(math.sqrt(8 / math.pi) * (z + 0.044715 * z * z * z)),
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "hardswish": lambda z: z * np.clip(z + 3, 0, 6) / 6,
    "hardsigmoid": lambda z: np.clip(z + 3, 0, 6) / 6,
    "mish": lambda z: z * np.tanh(np.logaddexp(z, 0)),
    "softplus": lambda z: np.logaddexp(z, 0),
}


def activated(z: Array, activation: str | None) -> Array:
    """Overwrites z."""
    if activation is not None:
        if activation not in _FORMULAS:
            raise ValueError(f"the benchmark knows {', '.join(_FORMULAS)}, not {activation!r}")
        z[...] = _FORMULAS[activation](z)
    return z


def slope_at(z: Array, activation: str) -> Array:
    """Of relu or silu."""
    if activation == "relu":
        return (z > 0).astype(z.dtype)
    sigmoid = _sigmoid(z)
    slope: Array = sigmoid * (1 + z * (1 - sigmoid))
    return slope


def torch_activation(lib: Any, activation: str) -> Callable[..., Any]:
    """The function that allocates its result."""
    functional = lib.nn.functional
    if activation == "gelu_tanh":
        return partial(functional.gelu, approximate="tanh")
    function: Callable[..., Any] = getattr(lib if activation in ("sigmoid", "tanh") else functional, activation)
    return function


def torch_activated(lib: Any, z: Any, activation: str | None) -> Any:
    """May overwrite z."""
    if activation is None:
        return z
    if activation in ("sigmoid", "tanh"):
        return getattr(z, f"{activation}_")()
    if activation in ("gelu", "gelu_tanh"):
        return lib._C._nn.gelu_(z, approximate="none" if activation == "gelu" else "tanh")
    function = torch_activation(lib, activation)
    return function(z) if activation == "softplus" else function(z, inplace=True)


def onnx_activation(activation: str | None, source: str, result: str) -> str:
    """The runtime fuses silu's two nodes, and drops Identity."""
    if activation == "silu":
        return f"gate = Sigmoid({source}) {result} = Mul({source}, gate)"
    if activation == "relu6":
        bounds = f"{onnx_number('low', 0, source)} {onnx_number('high', 6, source)}"
        return f"{bounds} {result} = Clip({source}, low, high)"
    return f"{result} = {_ONNX_NODES[activation]}({source})"


def onnx_number(name: str, value: float, like: str) -> str:
    """Nodes that define a constant with the type of another value. The runtime folds them."""
    return f"{name}_f32 = Constant<value_float={float(value)}>() {name} = CastLike({name}_f32, {like})"
