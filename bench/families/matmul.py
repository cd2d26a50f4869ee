"""Matrix products. A case's `shape` is that of a, and its `weight` that of b.

Its `operands` may have `"bias": true`, and `"transposed": "b"` (or "a", or "ab") for operands whose last two axes
lie in memory the other way round, as a linear layer's weight does.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array, aligned_like, dtype_named, is_narrow_float, random_array
from bench.detours import torch_forms
from bench.draw import Draw
from bench.expected import Near
from bench.peers import OneDnn, OnnxRuntime, Torch
from bench.peers import onednn as dnnl
from bench.process import has_matrix_units
from bench.task import Family, Form, Operator, Step, Task
from bench.workloads import Case

_BIAS = 41  # From dnnl_types.h, as is GELU's number.
_POST_OPS = {None: None, "relu": dnnl.PostOp(dnnl.RELU, 0.0), "gelu": dnnl.PostOp(0x31, 0.0)}
_ONNX_ACTIVATIONS = {None: "Identity", "relu": "Relu", "gelu": "com.microsoft.Gelu"}


def _is_transposed(case: Case, name: str) -> bool:
    return name in case.operands.get("transposed", "")


def _operand(case: Case, name: str, shape: Sequence[int], seed: int) -> Array:
    dtype = dtype_named(case.dtype)
    if not _is_transposed(case, name):
        return random_array(shape, dtype, seed=seed)
    return random_array([*shape[:-2], shape[-1], shape[-2]], dtype, seed=seed).swapaxes(-1, -2)


def _activated(x: Array, activation: str | None) -> Array:
    if activation == "gelu":
        return np.asarray(x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2)
    return np.maximum(x, 0) if activation == "relu" else x


def _prepare(case: Case) -> Task:
    if case.weight is None:
        raise ValueError("a matrix product needs the shape of b as its `weight`")
    a, b = _operand(case, "a", case.shape, 0), _operand(case, "b", case.weight, 2)
    # As in a trained layer, the results are about as large as the inputs. That matters to an activation's time.
    b *= b.dtype.type(1 / math.sqrt(a.shape[-1]))
    bias = [random_array(b.shape[-1:], a.dtype, seed=3)] if case.operands.get("bias") else []
    wide = [array.astype(np.float64) for array in (a, b, *bias)]
    sums = np.ascontiguousarray(wide[0] @ wide[1] + sum(wide[2:]))
    uncancelled = np.abs(wide[0]) @ np.abs(wide[1]) + sum(map(np.abs, wide[2:]))
    expected = Near(_activated(sums, case.args.get("activation")), a.dtype, float(uncancelled.max()), uncancelled)
    return Task(case, [a, b, *bias], [expected], multiply_adds=sums.size * a.shape[-1])


def _torch_ways(lib: Any, case: Case, inputs: Sequence[Any], out: Any) -> dict[str, Callable[[], Any]]:
    a, b, bias = inputs[0], inputs[1], inputs[2] if inputs[2:] else None
    activation = case.args.get("activation")
    ways: dict[str, Callable[[], Any]] = {"matmul": partial(lib.matmul, a, b, out=out)}
    if bias is not None:
        ways["matmul"] = lambda: lib.matmul(a, b, out=out).add_(bias)
    if b.ndim == 2:
        ways["linear"] = partial(lib.nn.functional.linear, a, b.T, bias)
    # The packed forms are the calls that Inductor makes of a frozen linear layer.
    is_frozen, rows = case.constant_weight and b.ndim == 2, a.numel() // a.shape[-1]
    if is_frozen and a.dtype == lib.float32 and lib.backends.mkl.is_available():
        weight = b.T.contiguous()
        packed = lib.ops.mkl._mkl_reorder_linear_weight(weight, rows)
        ways["packed for MKL"] = partial(lib.ops.mkl._mkl_linear.default, a, packed, weight, bias, rows)
    if activation:
        apply = getattr(lib.ops.aten, f"{activation}_").default
        ways = {name: partial(lambda way: apply(way()), way) for name, way in ways.items()}
    has_kernel = {lib.float32: True, lib.bfloat16: lib.ops.mkldnn._is_mkldnn_bf16_supported()}.get(a.dtype, False)
    if is_frozen and has_kernel:
        packed = lib.ops.mkldnn._reorder_linear_weight(b.T.contiguous(), rows)
        post_op: tuple[Any, ...] = (activation or "none", [], "none" if activation == "gelu" else "")
        ways["packed for oneDNN"] = partial(lib.ops.mkldnn._linear_pointwise.default, a, packed, bias, *post_op)
    return ways


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    for form in torch_forms(torch, task, partial(_torch_ways, torch.lib, task.case)):
        yield replace(form, matrix_units="via float32" not in form.name and has_matrix_units(task.case.dtype))


def _as_matrices(task: Task) -> list[Array]:
    """The result and the inputs, in one rank of two or more. If b is one matrix, a stack of a becomes one too."""
    (a, b, *bias), out = task.inputs, task.outputs[0]
    if b.ndim == 1:
        b, out = b[:, None], out[..., None]
    if a.ndim == 1:
        a, out = a[None], out[..., None, :]
    if b.ndim == 2 and a.flags.c_contiguous:
        a, out = a.reshape(-1, a.shape[-1]), out.reshape(-1, out.shape[-1])
    return [array.reshape((1,) * (out.ndim - array.ndim) + array.shape) for array in (out, a, b, *bias)]


def _onednn_forms(onednn: OneDnn, task: Task, detour: str) -> Iterator[Form]:
    def room_for(array: Array) -> Array:
        return aligned_like(array, np.float32) if detour else array

    def moving(source: Array, target: dnnl.Tensor) -> list[Step | None]:
        is_there = source is (target if isinstance(target, np.ndarray) else target.memory)
        return [] if is_there else [onednn.reorder(source, target)]

    out, a, b, *bias = _as_matrices(task)
    dst, src, addend = room_for(out), room_for(a), [room_for(array) for array in bias]
    post_op = _POST_OPS[task.case.args.get("activation")]
    for kind in ["matmul", "inner product"] if out.ndim == 2 else ["matmul"]:
        given = b if kind == "matmul" else b.T
        entries = [array if kind == "matmul" else array.reshape(-1) for array in addend]
        weights: dict[str, dnnl.Tensor] = {
            "": room_for(given),
            ", own weight layout": dnnl.Chosen(given, src.dtype),
        }
        for layout, weight in weights.items():
            roles = {dnnl.SRC: src, dnnl.WEIGHTS: weight, dnnl.DST: dst} | dict(zip([_BIAS], entries, strict=False))
            arguments = (src, weight, entries[0] if entries else None, dst, post_op)
            if kind == "matmul":
                product = onednn.primitive("matmul", arguments, roles)
            else:
                product = onednn.primitive("inner_product_forward", (dnnl.FORWARD_INFERENCE, *arguments), roles)
            # Its reference kernels take minutes.
            if product is None or onednn.implementation(product).startswith("ref"):
                continue
            packing = [
                *moving(given, weight),
                *(step for pair in zip(bias, addend, strict=True) for step in moving(*pair)),
            ]
            if task.case.constant_weight and all(packing):
                for step in filter(None, packing):
                    step()
                packing = []
            steps = [*packing, *moving(a, src), product, *moving(dst, out)]
            for form in onednn.forms(kind + layout + detour, *steps):
                yield replace(form, matrix_units="amx" in onednn.implementation(product))


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    yield from _onednn_forms(onednn, task, "")
    if is_narrow_float(task.inputs[0].dtype):
        yield from _onednn_forms(onednn, task, " via float32")


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    """The optimiser folds the transpositions, and fuses what it can of the bias and the activation."""
    stored, nodes = list(task.inputs), []
    for index, name in enumerate("ab"):
        node = f"Identity(a{index})"
        if _is_transposed(task.case, name):
            stored[index], rank = stored[index].swapaxes(-1, -2), stored[index].ndim
            node = f"Transpose<perm={[*range(rank - 2), rank - 1, rank - 2]}>(a{index})"
        nodes.append(f"m{index} = {node}")
    nodes += ["product = MatMul(m0, m1)", "sums = Add(product, a2)" if stored[2:] else "sums = Identity(product)"]
    nodes.append(f"b = {_ONNX_ACTIVATIONS[task.case.args.get('activation')]}(sums)")
    constants = range(1, len(stored)) if task.case.constant_weight else ()
    return runtime.arithmetic_forms("MatMul", " ".join(nodes), stored, task.outputs[0], constants)


def _draw(draw: Draw) -> dict[str, Any]:
    """Layers with a constant weight, single products and batches, of 10 thousand to 2 billion multiply-adds."""
    kind = draw.choices(["layer", "single", "batch"], [2, 1, 1])[0]
    longest = 256 if kind == "batch" else 4096
    while True:
        m, k, n = (draw.length(draw.between(least, longest)) for least in (1, 4, 8 if kind == "layer" else 1))
        batch = [draw.length(draw.between(2, 2000))] if kind == "batch" else []
        if 1e4 <= math.prod([*batch, m, k, n]) <= 2e9 and math.prod(batch) * (m * k + k * n + m * n) <= 3e7:
            break
    is_layer = kind == "layer"
    transposed = draw.choice(["", "b", "b"] if is_layer else ["", "", "b", "a", "ab"])
    return {
        "shape": [*batch, m, k],
        "weight": [*batch, k, n],
        "dtype": draw.floats(),
        "constant_weight": is_layer,
        "operands": {"transposed": transposed, "bias": is_layer and draw.random() < 0.7},
        "args": {"activation": draw.choice(["relu", "gelu"])} if is_layer and draw.random() < 0.3 else {},
    }


_MATMUL = Operator(_prepare, {"torch": _torch, "onednn": _onednn, "onnxruntime": _onnxruntime})
FAMILY = Family("matmul", {"matmul": _MATMUL}, draw=_draw)
