"""ATen's views, and the operators that only create, move or gather elements."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import torch

import tilewright as tw
from tilewright import Value
from tilewright.torch._compiler.formulas import converted
from tilewright.torch._compiler.hints import hint, hints
from tilewright.torch._compiler.table import Call, aten, checked_fill, decline, translates
from tilewright.torch._tensors import margins_of


def _axis(x: Value, dim: int) -> int:
    return dim % max(len(x.shape), 1)


def _with_lengths(x: Value, axis: int, lengths: Sequence[int]) -> Value:
    """Puts any number of axes in the place of one."""
    shape = x.shape
    return x.reshape((*shape[:axis], *lengths, *shape[axis + 1 :]))


def _permuted(x: Value, dims: Sequence[int]) -> Any:
    return tw.transpose(x, dims) if len(dims) > 1 else x


translates("view", aten.view.default, aten._unsafe_view.default)(lambda _, x, size: x.reshape(size))
translates("view", aten.alias.default, aten.detach.default)(lambda _, x: x)
translates("view", aten.permute.default)(lambda _, x, dims: _permuted(x, dims))
translates("view", aten.t.default)(lambda _, x: _permuted(x, range(len(x.shape))[::-1]))
translates("view", aten.expand.default)(lambda _, x, size, implicit=False: tw.broadcast_to(x, size))
translates("view", aten.slice.Tensor)(
    lambda _, x, dim=0, start=None, end=None, step=1: x.slice(dim, start, end, step)
)


@translates("view", aten.transpose.int)
def _transpose(_: Call, x: Value, first: int, second: int) -> Any:
    dims = list(range(max(len(x.shape), 1)))
    dims[first], dims[second] = dims[second], dims[first]
    return _permuted(x, dims)


@translates("view", aten.unsqueeze.default)
def _unsqueeze(_: Call, x: Value, dim: int) -> Value:
    shape = list(x.shape)
    shape.insert(dim % (len(shape) + 1), 1)
    return x.reshape(shape)


@translates("view", aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims)
def _squeeze(_: Call, x: Value, dims: int | Sequence[int] | None = None) -> Value:
    given = range(len(x.shape)) if dims is None else [dims] if isinstance(dims, int) else dims
    axes = {_axis(x, dim) for dim in given}
    return x.reshape([length for axis, length in enumerate(x.shape) if length != 1 or axis not in axes])


@translates("view", aten.select.int)
def _select(_: Call, x: Value, dim: int, index: int) -> Value:
    return _with_lengths(x.slice(dim, index, index + 1 or None), _axis(x, dim), ())


@translates("view", aten.unbind.int)
def _unbind(call: Call, x: Value, dim: int = 0) -> list[Value]:
    return [_select(call, x, dim, index) for index in range(x.shape[dim])]


@translates("view", aten.split_with_sizes.default)
def _split_with_sizes(_: Call, x: Value, sizes: Sequence[int], dim: int = 0) -> list[Value]:
    return [x.slice(dim, start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


@translates("view", aten.split.Tensor)
def _split(_: Call, x: Value, size: int, dim: int = 0) -> list[Value]:
    return [x.slice(dim, start, start + size) for start in range(0, max(x.shape[dim], 1), max(size, 1))]


@translates("view", aten.as_strided.default)
def _as_strided(call: Call, x: Value, size: Sequence[int], _strides: object, offset: int | None = None) -> Value:
    """Global pooling ends in one, which changes only the strides of axes of length 1."""
    source, result = call.node.all_input_nodes[0].meta["val"], call.node.meta["val"]
    steps = zip(size, hints(source.stride()), hints(result.stride()), strict=False)
    if tuple(size) != x.shape or any(length > 1 and a != b for length, a, b in steps):
        decline("it reads memory by its own strides")
    if offset is not None and hint(source.storage_offset()) != hint(result.storage_offset()):
        decline("it reads memory from its own offset")
    return x


# A value has no layout of its own, so a copy is the value itself.
translates("light", aten.clone.default, aten.lift_fresh_copy.default)(lambda _, x, memory_format=None: x)


@translates("light", aten.copy.default)
def _copy(_: Call, x: Value, source: Value, non_blocking: bool = False) -> Any:
    return tw.broadcast_to(converted(source, x.dtype), x.shape)


def _full(call: Call, shape: Sequence[int], value: float) -> Any:
    return tw.broadcast_to(call.number(value), shape) if shape else call.number(value)


translates("light", aten.scalar_tensor.default)(lambda call, value, **_: call.number(value))
translates("light", aten.full.default)(lambda call, size, value, **_: _full(call, size, value))
translates("light", aten.new_full.default)(lambda call, _x, size, value, **_: _full(call, size, value))
translates("light", aten.full_like.default, aten.fill.Scalar)(
    lambda call, x, value, **_: _full(call, x.shape, value)
)
for _name, _value in (("zeros", 0), ("ones", 1), ("empty", 0)):
    _of_shape = aten.empty.memory_format if _name == "empty" else getattr(aten, _name).default
    _new, _like = getattr(aten, f"new_{_name}").default, getattr(aten, f"{_name}_like").default
    translates("light", _of_shape)(lambda call, size, fill=_value, **_: _full(call, size, fill))
    translates("light", _new)(lambda call, _x, size, fill=_value, **_: _full(call, size, fill))
    translates("light", _like)(lambda call, x, fill=_value, **_: _full(call, x.shape, fill))


@translates("light", aten.arange.default, aten.arange.start, aten.arange.start_step)
def _arange(call: Call, *bounds: Any, **_: object) -> Value:
    return call.constant(torch.arange(*bounds, dtype=getattr(torch, call.dtype), device="cpu"))


@translates("light", aten.cat.default)
def _cat(call: Call, xs: Sequence[Value], dim: int = 0) -> Any:
    # PyTorch passes over an empty tensor of one axis, whatever the others' shapes.
    parts = [converted(x, call.dtype) for x in xs if x.shape != (0,)]
    return tw.concat(parts, dim) if parts else converted(xs[0], call.dtype)


@translates("light", aten.stack.default)
def _stack(call: Call, xs: Sequence[Value], dim: int = 0) -> Any:
    return _cat(call, [_unsqueeze(call, x, dim) for x in xs], dim)


@translates("light", aten.slice_scatter.default)
def _slice_scatter(
    call: Call, x: Value, part: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Any:
    if step != 1:
        decline("its slice has a step")
    first = slice(start, end).indices(x.shape[dim])[0]
    pieces = [x.slice(dim, None, first), part, x.slice(dim, first + part.shape[dim])]
    return _cat(call, [piece for piece in pieces if piece.shape[dim] > 0] or [x], dim)


@translates("light", aten.select_scatter.default)
def _select_scatter(call: Call, x: Value, part: Value, dim: int, index: int) -> Any:
    return _slice_scatter(call, x, _unsqueeze(call, part, dim), dim, index)


@translates("light", aten.repeat.default)
def _repeat(_: Call, x: Value, repeats: Sequence[int]) -> Any:
    shape = (1,) * (len(repeats) - len(x.shape)) + x.shape
    apart = x.reshape([n for length in shape for n in (1, length)])
    repeated = tw.broadcast_to(apart, [n for pair in zip(repeats, shape, strict=True) for n in pair])
    return repeated.reshape([count * length for count, length in zip(repeats, shape, strict=True)])


@translates("light", aten.flip.default)
def _flip(_: Call, x: Value, dims: Sequence[int]) -> Value:
    for dim in dims:
        x = x.slice(dim, step=-1)
    return x


@translates("light", aten.roll.default)
def _roll(call: Call, x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Any:
    if not dims:
        return _roll(call, x.reshape(-1), shifts, [0]).reshape(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        cut = -shift % max(x.shape[dim], 1)
        x = tw.concat([x.slice(dim, cut), x.slice(dim, None, cut)], dim)
    return x


@translates("light", aten.pixel_shuffle.default)
def _pixel_shuffle(_: Call, x: Value, r: int) -> Any:
    *batch, channels, height, width = x.shape
    apart = x.reshape((math.prod(batch), channels // r**2, r, r, height, width))
    return tw.transpose(apart, (0, 1, 4, 2, 5, 3)).reshape((*batch, channels // r**2, height * r, width * r))


@translates("light", aten.pixel_unshuffle.default)
def _pixel_unshuffle(_: Call, x: Value, r: int) -> Any:
    *batch, channels, height, width = x.shape
    apart = x.reshape((math.prod(batch), channels, height // r, r, width // r, r))
    return tw.transpose(apart, (0, 1, 3, 5, 2, 4)).reshape((*batch, channels * r**2, height // r, width // r))


def _pad(mode: Any, _: Call, x: Value, pads: Sequence[int], value: float = 0) -> Any:
    return tw.pad(x, margins_of(pads, len(x.shape)), mode, checked_fill(value, x.dtype))


translates("heavy", aten.constant_pad_nd.default)(partial(_pad, "constant"))
translates("heavy", *(getattr(aten, f"reflection_pad{n}d").default for n in (1, 2, 3)))(partial(_pad, "reflect"))
translates("heavy", *(getattr(aten, f"replication_pad{n}d").default for n in (1, 2, 3)))(partial(_pad, "edge"))


def _take(x: Value, indices: Value, axis: int) -> Any:
    """As `take`, but a negative index is out of range too. The run then fails, and PyTorch raises its own error."""
    length = x.shape[axis] if x.shape else decline("its input has no axes")
    return tw.take(x, tw.elementwise(lambda i: tw.where(i < 0, length, i), indices), axis)


translates("light", aten.embedding.default)(lambda _, weight, indices, *_others: _take(weight, indices, 0))
translates("light", aten.index_select.default)(lambda _, x, dim, index: _take(x, index.reshape(-1), dim))


def _take_cells(x: Value, axis: int, indices: Sequence[Value], *, wraps: bool) -> Any:
    """Indexes adjacent axes together, as one. An index that is out of range for its own axis stays so."""
    lengths = x.shape[axis : axis + len(indices)]
    cells = math.prod(lengths)

    def cell(*terms: tw.Expr) -> Any:
        place: Any = 0
        is_valid: Any = 1
        for i, length in zip(terms, lengths, strict=True):
            place = place * length + (tw.where(i < 0, i + length, i) if wraps else i)
            is_valid = (i >= (-length if wraps else 0)) & (i < length) & is_valid
        return tw.where(is_valid, place, cells)

    merged = x.reshape((*x.shape[:axis], cells, *x.shape[axis + len(indices) :]))
    return tw.take(merged, tw.elementwise(cell, *indices, dtype="int64"), axis)


@translates("light", aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(_: Call, x: Value, indices: Sequence[Value | None]) -> Any:
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    given = [index for index in indices if index is not None]
    if any(index.dtype in ("bool", "uint8") for index in given):
        decline("it indexes by a mask")
    if axes[-1] - axes[0] >= len(axes):
        # The axes of indices that are apart come first in the result.
        x = tw.transpose(x, [*axes, *(axis for axis in range(len(x.shape)) if axis not in axes)])
        axes[0] = 0
    return tw.take(x, given[0], axes[0]) if len(given) == 1 else _take_cells(x, axes[0], given, wraps=True)


@translates("light", aten.gather.default)
def _gather(call: Call, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Any:
    # Our way takes an index of 64 bits for each element, which PyTorch's kernel does not need.
    most_elements = 1 << 14
    if math.prod(index.shape) > most_elements or len(x.shape) != len(index.shape) or not x.shape:
        decline("PyTorch is as fast at this size")
    rank = len(x.shape)
    places = [
        index
        if axis == dim % rank
        else call.constant(torch.arange(length, device="cpu").view(-1, *[1] * (rank - 1 - axis)))
        for axis, length in enumerate(index.shape)
    ]
    return _take_cells(x, 0, places, wraps=False)


def _triangle(keeps_lower: bool, call: Call, x: Value, diagonal: int = 0) -> Any:
    rows, columns = (
        call.constant(torch.arange(length, device="cpu", dtype=torch.int32)) for length in x.shape[-2:]
    )
    keeps = tw.elementwise(
        lambda row, column: column - row <= diagonal if keeps_lower else column - row >= diagonal,
        rows.reshape((x.shape[-2], 1)),
        columns,
    )
    return tw.elementwise("where(a, b, 0)", keeps, x, dtype=x.dtype)


translates("light", aten.tril.default)(partial(_triangle, True))
translates("light", aten.triu.default)(partial(_triangle, False))
