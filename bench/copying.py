"""Peers' forms for copying a strided view into a dense array, which is all that transposition and broadcast are."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bench.arrays import Array, as_integers, is_narrow_float
from bench.peers import OneDnn, Torch
from bench.task import Form


def typed_views(*arrays: Array) -> Iterator[tuple[str, list[Array]]]:
    """The arrays as they are and as integers, for which a peer may have a faster loop, or its only one."""
    yield "", list(arrays)
    if as_integers(arrays[0]).dtype != arrays[0].dtype:
        yield " as integers", [as_integers(array) for array in arrays]


def torch_copies(torch: Torch, view: Array, out: Array) -> Iterator[Form]:
    for suffix, arrays in typed_views(view, out):
        source, destination = map(torch.tensor, arrays)
        yield Form(f"copy_{suffix}", partial(destination.copy_, source))
        if view.ndim == 2:
            # A third axis avoids the special path for matrices, which has only one thread.
            yield Form(f"copy_ in 3-D{suffix}", partial(destination[None].copy_, source[None]))
    tensor, result = torch.tensor(view), torch.tensor(out)
    yield Form("clone", partial(tensor.clone, memory_format=torch.lib.contiguous_format), torch.array)
    if is_narrow_float(view.dtype) and 0 not in view.strides:
        yield Form("via float32", lambda: result.copy_(tensor.float().contiguous()))


def numpy_copies(view: Array, out: Array) -> Iterator[Form]:
    for suffix, (source, destination) in typed_views(view, out):
        yield Form(f"copyto{suffix}", partial(np.copyto, destination, source))


def onednn_copies(onednn: OneDnn, view: Array, out: Array) -> Iterator[Form]:
    yield from onednn.forms("reorder", onednn.reorder(view, out))
    if view.dtype.name not in ("float32", "uint8"):
        # Only some types have generated code on every CPU; an extra axis makes any element out of those.
        word = np.dtype(np.int32 if view.itemsize % 4 == 0 else np.uint8)
        source, destination = (array[..., None].view(word) for array in (view, out))
        yield from onednn.forms(f"reorder as {word}", onednn.reorder(source, destination))
