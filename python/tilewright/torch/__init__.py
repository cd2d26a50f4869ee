"""Tilewright inside PyTorch.

    tilewright.torch.enable()

makes PyTorch's own CPU calls of our operators run on our kernels, forward and backward. `pad`, `lp_norm` and
`group_norm` are differentiable functions for what PyTorch lacks.
"""

import torch as _torch

# Only the major and minor numbers count: a build from source calls itself 2.10.0a0, which sorts below 2.10.
if tuple(map(int, _torch.__version__.split(".")[:2])) < (2, 10):
    raise ImportError(f"tilewright.torch: PyTorch is {_torch.__version__}; it must be 2.10 or later")

from tilewright.torch._functions import group_norm, lp_norm, pad
from tilewright.torch._report import CompiledGraph, Report
from tilewright.torch._routing import disable, enable, enabled, is_enabled, report

__all__ = [
    "CompiledGraph",
    "Report",
    "disable",
    "enable",
    "enabled",
    "group_norm",
    "is_enabled",
    "lp_norm",
    "pad",
    "report",
]
