"""The peers' forms of the convolutions. Packing the weight is timed, unless the case has a `constant_weight`."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from bench.arrays import Array, DType, aligned, aligned_like
from bench.convolving import Layer
from bench.detours import torch_forms
from bench.peers import OneDnn, OnnxRuntime, Torch
from bench.peers import onednn as dnnl
from bench.process import has_matrix_units
from bench.task import Form, Step, Task

# The part of a layer that is worked out from the other two.
Part = Literal["image", "features", "weight"]
Kernel = Callable[[Any, Any], Any]


def _torch_kernels(lib: Any, layer: Layer, wanted: Part, like: Any) -> dict[str, Kernel]:
    """`like` has the type and the memory order of the data."""
    steps = (layer.stride, layer.padding, layer.dilation)
    plain = (*steps, False, [0] * layer.rank, layer.groups)
    backward = lib.ops.aten.convolution_backward.default
    if wanted == "features":
        return {"convolution": lambda x, weight: lib.convolution(x, weight, None, *plain)}
    if wanted == "weight":
        unread = like.new_empty(layer.weight)
        if not like.is_contiguous():
            unread = _channels_last(unread)
        return {"backward": lambda x, grad: backward(grad, x, unread, None, *plain, [False, True, False])[1]}
    unread = like.new_empty(layer.image) if like.is_contiguous() else _channels_last(like.new_empty(layer.image))
    transposed = (*steps, True, layer.output_padding, layer.groups)
    kernels: dict[str, Kernel] = {"conv_transpose": lambda x, weight: lib.convolution(x, weight, None, *transposed)}
    if all(np.less(layer.output_padding, layer.stride)):
        kernels["backward"] = lambda x, weight: backward(x, unread, weight, None, *plain, [True, False, False])[0]
    return kernels


def _channels_last(tensor: Any) -> Any:
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def _as_product(layer: Layer, x: Any, weight: Any, out: Any) -> Any:
    """To the image, where the windows tile it: a matrix product, whose elements are then dealt out."""
    batch, channels, counts, kernel = x.shape[0], weight.shape[1], layer.features[2:], layer.weight[2:]
    spatial = range(2, 2 + 2 * layer.rank, 2)
    tiles = out.view(batch, channels, *itertools.chain(*zip(counts, kernel, strict=True)))
    taps = [axis + 1 for axis in spatial]
    if x.is_contiguous() and x[0, 0].numel() > 1:
        tiles, product = tiles.permute(0, 1, *taps, *spatial), weight.flatten(1).T @ x.flatten(2)
    else:
        tiles, product = tiles.permute(0, *spatial, 1, *taps), x.movedim(1, -1) @ weight.flatten(1)
    tiles.copy_(product.view(tiles.shape))
    return out


def _windows_tile(layer: Layer) -> bool:
    dense = layer.groups == 1 and max(layer.dilation) == 1 and not any(layer.padding + layer.output_padding)
    axes = zip(layer.weight[2:], layer.stride, layer.features[2:], strict=True)
    return dense and all(kernel == stride or count == 1 for kernel, stride, count in axes)


def _with_two_axes(layer: Layer) -> Layer:
    image, features, weight = ((*shape[:2], 1, shape[2]) for shape in (layer.image, layer.features, layer.weight))
    return Layer(
        image, features, weight, (1, *layer.stride), (0, *layer.padding), (1, *layer.dilation), layer.groups
    )


def torch_ways(
    lib: Any, layer: Layer, wanted: Part, inputs: Sequence[Any], out: Any
) -> dict[str, Callable[[], Any]]:
    """Each returns the result in the memory order of `out`; a weight's gradient, in whichever PyTorch gives."""
    if layer.rank == 1:  # As PyTorch does itself, but only after making the data planar.
        lifted = torch_ways(lib, _with_two_axes(layer), wanted, [x.unsqueeze(2) for x in inputs], out.unsqueeze(2))
        return {name: partial(lambda way: way().squeeze(2), way) for name, way in lifted.items()}
    x, second = inputs

    def run(kernel: Kernel, convert: Callable[[Any], Any]) -> Any:
        result = kernel(convert(x), convert(second) if wanted == "weight" else second)
        return result if wanted == "weight" or result.stride() == out.stride() else out.copy_(result)

    def without_onednn(way: Callable[[], Any]) -> Any:
        lib.backends.mkldnn.enabled = False
        try:
            return way()
        finally:
            lib.backends.mkldnn.enabled = True

    other = {" via channels-last": _channels_last} if x.is_contiguous() else {" via planar": lib.Tensor.contiguous}
    ways: dict[str, Callable[[], Any]] = {
        name + detour: partial(run, kernel, convert)
        for detour, convert in {"": lambda tensor: tensor, **other}.items()
        for name, kernel in _torch_kernels(lib, layer, wanted, convert(x)).items()
    }
    if x.dtype == lib.float32:  # Its own kernel unfolds the image and calls BLAS, which has no 16-bit types.
        name = next(iter(ways))
        ways[f"{name} without oneDNN"] = partial(without_onednn, ways[name])
    if wanted == "image" and _windows_tile(layer):
        ways["matrix product"] = partial(_as_product, layer, x, second, out)
    return ways


def _packed_torch_ways(lib: Any, layer: Layer, inputs: Sequence[Any], out: Any) -> dict[str, Callable[[], Any]]:
    """The call that Inductor makes of a frozen convolution. It works in channels-last."""
    if layer.rank == 1:
        lifted = _packed_torch_ways(lib, _with_two_axes(layer), [x.unsqueeze(2) for x in inputs], out.unsqueeze(2))
        return {name: partial(lambda way: way().squeeze(2), way) for name, way in lifted.items()}
    x, weight = inputs
    steps = (layer.padding, layer.stride, layer.dilation, layer.groups)
    packed = lib.ops.mkldnn._reorder_convolution_weight(weight, *steps, layer.image)

    def run() -> Any:
        result = lib.ops.mkldnn._convolution_pointwise.default(x, packed, None, *steps, "none", [], "")
        return result if result.stride() == out.stride() else out.copy_(result)

    return {"packed weight": run}


def _torch(wanted: Part, torch: Torch, task: Task) -> Iterator[Form]:
    layer = Layer.of(task.case)
    if task.case.constant_weight and wanted == "features" and task.case.dtype == "float32":
        yield from torch_forms(torch, task, partial(_packed_torch_ways, torch.lib, layer))
    for form in torch_forms(torch, task, partial(torch_ways, torch.lib, layer, wanted)):
        if wanted == "weight" and form.read:
            form = replace(form, read=lambda result: torch.array(result.contiguous()))
        yield replace(form, matrix_units="via float32" not in form.name and has_matrix_units(task.case.dtype))


def _onednn_primitive(
    onednn: OneDnn, layer: Layer, kind: str, parts: Mapping[Part, dnnl.Tensor], post_op: dnnl.PostOp | None
) -> Step | None:
    image, weight, features = parts["image"], parts["weight"], parts["features"]
    reached = [pad - unreached for pad, unreached in zip(layer.padding, layer.output_padding, strict=True)]
    # A convolution rounds its number of windows down, so can have the equal pads that some kernels ask for.
    equal = kind != "deconvolution_forward" and all(np.less(layer.output_padding, layer.stride))
    gaps = tuple(dilation - 1 for dilation in layer.dilation)
    window = (layer.stride, gaps, layer.padding, layer.padding if equal else tuple(reached))
    arguments: tuple[dnnl.Argument, ...]
    if kind == "convolution_forward":
        arguments = (dnnl.FORWARD_INFERENCE, dnnl.DIRECT_CONVOLUTION, image, weight, None, features, *window)
        roles = {dnnl.SRC: image, dnnl.WEIGHTS: weight, dnnl.DST: features}
    elif kind == "deconvolution_forward":
        arguments = (dnnl.FORWARD_INFERENCE, dnnl.DIRECT_DECONVOLUTION, features, weight, None, image, *window)
        roles = {dnnl.SRC: features, dnnl.WEIGHTS: weight, dnnl.DST: image}
    elif kind == "convolution_backward_data":
        arguments = (dnnl.DIRECT_CONVOLUTION, image, weight, features, *window, None)
        roles = {dnnl.DIFF_SRC: image, dnnl.WEIGHTS: weight, dnnl.DIFF_DST: features}
    else:
        arguments = (dnnl.DIRECT_CONVOLUTION, image, weight, None, features, *window, None)
        roles = {dnnl.SRC: image, dnnl.DIFF_WEIGHTS: weight, dnnl.DIFF_DST: features}
    return onednn.primitive(kind, (*arguments, post_op), roles)


_ONEDNN_KINDS: dict[Part, dict[str, str]] = {
    "features": {"convolution": "convolution_forward"},
    "image": {"deconvolution": "deconvolution_forward", "backward data": "convolution_backward_data"},
    "weight": {"backward weights": "convolution_backward_weights"},
}
Room = Callable[[Array, DType], dnnl.Tensor]


def _onednn_layouts(onednn: OneDnn, channels_last: bool) -> dict[str, tuple[Room, Room]]:
    """How to make room for the data, and for the weight."""

    def as_it_lies(array: Array, dtype: DType) -> Array:
        return array if array.dtype == dtype else aligned_like(array, dtype)

    def interleaved(array: Array, dtype: DType) -> Array:
        return np.moveaxis(aligned(np.moveaxis(array, 1, -1).shape, dtype), -1, 1)

    layouts: dict[str, tuple[Room, Room]] = {
        ", plain weight": (as_it_lies, as_it_lies),
        "": (as_it_lies, dnnl.Chosen),
        " via its own choice": (dnnl.Chosen, dnnl.Chosen),
        " via blocked": (lambda array, dtype: onednn.blocked(array.shape, dtype), dnnl.Chosen),
    }
    return layouts if channels_last else layouts | {" via channels-last": (interleaved, dnnl.Chosen)}


def _is_in_place(room: dnnl.Tensor, array: Array) -> bool:
    return (room if isinstance(room, np.ndarray) else room.memory) is array


def onednn_convolutions(wanted: Part, onednn: OneDnn, task: Task, scale: float | None = None) -> Iterator[Form]:
    """Each primitive on each layout, and for narrow types in float32 too. One reorder changes layout and type."""
    layer, post_op = Layer.of(task.case), None if scale is None else dnnl.PostOp(dnnl.LINEAR, scale)
    order: list[Part] = ["image", "features", "weight"]
    given = dict(zip([part for part in order if part != wanted], task.inputs, strict=True))
    detours = {"": None, " via float32": np.dtype(np.float32)} if task.inputs[0].itemsize < 4 else {"": None}
    for (name, kind), (layout, (for_data, for_weight)), (detour, wide) in itertools.product(
        _ONEDNN_KINDS[wanted].items(), _onednn_layouts(onednn, task.case.channels_last).items(), detours.items()
    ):
        arrays = given | {wanted: task.outputs[0]}
        if layer.groups > 1:
            arrays["weight"] = arrays["weight"].reshape(layer.groups, -1, *layer.weight[1:])
        if kind == "deconvolution_forward":  # Its weight's first axis is the result's channel.
            arrays["weight"] = arrays["weight"].swapaxes(-layer.rank - 2, -layer.rank - 1)
        rooms = {
            part: (for_weight if part == "weight" else for_data)(array, array.dtype if wide is None else wide)
            for part, array in arrays.items()
        }
        step = _onednn_primitive(onednn, layer, kind, rooms, post_op)
        # Its reference loops take seconds, and there is always a layout with a real kernel.
        if step is None or re.search(r"\bref", kernel := onednn.implementation(step)):
            continue
        moved = [part for part in arrays if not _is_in_place(rooms[part], arrays[part])]
        if task.case.constant_weight and "weight" in moved:
            if (pack := onednn.reorder(arrays["weight"], rooms["weight"])) is None:
                continue
            pack()
            moved.remove("weight")
        before = [onednn.reorder(arrays[part], rooms[part]) for part in moved if part != wanted]
        after = [onednn.reorder(rooms[part], arrays[part]) for part in moved if part == wanted]
        for form in onednn.forms(name + layout + detour, *before, step, *after):
            yield replace(form, matrix_units="amx" in kernel)


def onnx_convolution(task: Task, wanted: Part) -> tuple[str, str, list[Array], Array]:
    """The operator's name, nodes from a0 and a1 to b, and the inputs and the output in their memory's order."""
    layer, (x, weight), y = Layer.of(task.case), task.inputs, task.outputs[0]
    name = "Conv" if wanted == "features" else "ConvTranspose"
    attributes = f"strides={list(layer.stride)}, pads={list(layer.padding * 2)}, dilations={list(layer.dilation)}"
    if wanted == "image":
        attributes += f", output_padding={list(layer.output_padding)}"
    node = f"{name}<{attributes}, group={layer.groups}>"
    if not task.case.channels_last:
        return name, f"b = {node}(a0, a1)", [x, weight], y
    there, back = [0, x.ndim - 1, *range(1, x.ndim - 1)], [0, *range(2, x.ndim), 1]
    nodes = f"planar = Transpose<perm={there}>(a0) sums = {node}(planar, a1) b = Transpose<perm={back}>(sums)"
    return f"{name} via planar", nodes, [x.transpose(back), weight], y.transpose(back)


def _onnxruntime(wanted: Part, runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    return runtime.arithmetic_forms(*onnx_convolution(task, wanted), [1] if task.case.constant_weight else [])


def forms_for(wanted: Part) -> dict[str, Callable[[Any, Task], Iterator[Form]]]:
    """By the peer's name. ONNX Runtime has nothing for a weight's gradient."""
    forms: dict[str, Callable[[Any, Task], Iterator[Form]]] = {
        "torch": partial(_torch, wanted),
        "onednn": partial(onednn_convolutions, wanted),
    }
    return forms if wanted == "weight" else forms | {"onnxruntime": partial(_onnxruntime, wanted)}
