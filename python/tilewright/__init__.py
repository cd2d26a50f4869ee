"""Fast, exact tensor operators on NumPy arrays, PyTorch tensors and anything with DLPack or the buffer protocol.

Inputs may have any strides, and are never changed. A result belongs to the library of the first input: NumPy in,
NumPy out; PyTorch in, PyTorch out; otherwise it is an `Array`.

Every operator takes three keywords:

    out       An array of the result's dtype and shape, with any strides, to write into and return. For
              several results, a tuple of them.
    strategy  Forces one of `plan(...).strategies`.
    backend   One of `backends()`; by default, where the data lives.
"""

import importlib as _importlib
import typing as _typing

from tilewright import _native, fft
from tilewright._activation import activate
from tilewright._attention import attention
from tilewright._broadcast import broadcast_to, expand
from tilewright._cast import cast, view_as
from tilewright._concat import concat
from tilewright._conv import conv, conv_input_grad, conv_transpose, conv_weight_grad, quantized_conv_transpose
from tilewright._elementwise import elementwise, where
from tilewright._matmul import matmul
from tilewright._native import Array, Constant, Expr, Graph, Output, Plan, Value
from tilewright._norm import batch_norm, group_norm, group_norm_grad, layer_norm, rms_norm
from tilewright._packed import from_packed, to_packed
from tilewright._pad import pad, pad_grad
from tilewright._plan import plan
from tilewright._pool import adaptive_avg_pool, avg_pool, max_pool, max_pool_grad, max_pool_grad_with_argmax
from tilewright._quantize import quantize
from tilewright._reduce import amax, amin, lp_norm, lp_norm_grad, mean, sum
from tilewright._resize import resize
from tilewright._runtime import backends, get_num_threads, set_num_threads, use_bank
from tilewright._softmax import log_softmax, log_softmax_grad, softmax, softmax_grad
from tilewright._take import take
from tilewright._transpose import transpose

__version__: str = _native.version

__all__ = [
    "Array",
    "Constant",
    "Expr",
    "Graph",
    "Output",
    "Plan",
    "Value",
    "__version__",
    "activate",
    "adaptive_avg_pool",
    "amax",
    "amin",
    "attention",
    "avg_pool",
    "backends",
    "batch_norm",
    "broadcast_to",
    "cast",
    "concat",
    "conv",
    "conv_input_grad",
    "conv_transpose",
    "conv_weight_grad",
    "elementwise",
    "expand",
    "fft",
    "from_packed",
    "get_num_threads",
    "group_norm",
    "group_norm_grad",
    "layer_norm",
    "log_softmax",
    "log_softmax_grad",
    "lp_norm",
    "lp_norm_grad",
    "matmul",
    "max_pool",
    "max_pool_grad",
    "max_pool_grad_with_argmax",
    "mean",
    "pad",
    "pad_grad",
    "plan",
    "quantize",
    "quantized_conv_transpose",
    "resize",
    "rms_norm",
    "set_num_threads",
    "softmax",
    "softmax_grad",
    "sum",
    "take",
    "to_packed",
    "transpose",
    "use_bank",
    "view_as",
    "where",
]

if _typing.TYPE_CHECKING:
    from tilewright import torch as torch
else:

    def __getattr__(name: str) -> object:
        # PyTorch is optional, and slow to import.
        if name == "torch":
            return _importlib.import_module("tilewright.torch")
        raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
