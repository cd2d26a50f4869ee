"""The activations in high precision, and as PyTorch has them."""

from typing import Any

import numpy as np
import torch

from support import Array

ACTIVATIONS: list[Any] = [None, "relu", "silu", ("silu", 1.702), ("silu", -0.5)]


def slope_of(activation: Any) -> float:
    return 1.0 if activation == "silu" else float(activation[1])


def sigmoid(z: Array) -> Array:
    return np.asarray(np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z))))


def activated(y: Array, activation: Any) -> Array:
    if activation is None:
        return y
    return np.asarray(np.maximum(y, 0) if activation == "relu" else y * sigmoid(slope_of(activation) * y))


def derivative(y: Array, activation: Any) -> tuple[Array, Array]:
    """The derivative, and the same on absolute values."""
    if activation in (None, "relu"):
        step = np.ones_like(y) if activation is None else (y > 0).astype(y.dtype)
        return step, step
    z = slope_of(activation) * y
    return sigmoid(z) * (1 + z * sigmoid(-z)), sigmoid(z) * (1 + np.abs(z) * sigmoid(-z))


def activated_by_torch(y: torch.Tensor, activation: Any) -> torch.Tensor:
    if activation is None:
        return y
    return torch.relu(y) if activation == "relu" else y * torch.sigmoid(slope_of(activation) * y)
