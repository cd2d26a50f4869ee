"""Activations: their right answers, and their names in each peer. None stands for no activation."""

from typing import Any

import numpy as np

from bench.arrays import Array
from bench.peers.onednn import RELU, SWISH, PostOp

ONEDNN_ACTIVATIONS = {"relu": PostOp(RELU, 0.0), "silu": PostOp(SWISH, 1.0)}


def _sigmoid(z: Array) -> Array:
    with np.errstate(over="ignore"):
        result: Array = 1 / (1 + np.exp(-z))
    return result


def activated(z: Array, activation: str | None) -> Array:
    """Overwrites z."""
    if activation == "relu":
        np.maximum(z, 0, out=z)
    elif activation == "silu":
        z *= _sigmoid(z)
    elif activation is not None:
        raise ValueError(f"the benchmark knows relu and silu, not {activation!r}")
    return z


def slope_at(z: Array, activation: str) -> Array:
    if activation == "relu":
        return (z > 0).astype(z.dtype)
    sigmoid = _sigmoid(z)
    slope: Array = sigmoid * (1 + z * (1 - sigmoid))
    return slope


def torch_activated(lib: Any, z: Any, activation: str | None) -> Any:
    """Overwrites z."""
    return getattr(lib.nn.functional, activation)(z, inplace=True) if activation else z


def onnx_activation(activation: str | None, source: str, result: str) -> str:
    """The runtime fuses silu's two nodes, and drops Identity."""
    if activation == "silu":
        return f"gate = Sigmoid({source}) {result} = Mul({source}, gate)"
    return f"{result} = {'Relu' if activation else 'Identity'}({source})"
