"""Scaled dot-product attention.

A case's shape is that of q, (batch, heads, queries, width). Its `operands` may have:

keys, key_heads  By default, as many as q has.
layout           "heads_first"; "tokens_first", as projections leave it; or "packed", all three in one such buffer.
mask             "padding" hides the last eighth of the keys, "window" all but a band; "bias" is a number per score.
additive         Whether padding or a window comes as 0 and the lowest number, and not as booleans.

A peer gets its inputs in the layout that it likes best, and may leave its result in any, at no cost.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from bench.arrays import Array, aligned, dtype_named, is_narrow_float, laid_out_like, random_array
from bench.draw import Draw
from bench.expected import Near
from bench.peers import OneDnn, OnnxRuntime, Torch
from bench.peers.onednn import DST, FORWARD_INFERENCE, LINEAR, SOFTMAX, SRC, WEIGHTS, PostOp
from bench.task import Family, Form, Operator, Step, Task
from bench.workloads import Case

_BIAS = 41  # DNNL_ARG_BIAS.


def _dense(array: Array) -> Array:
    result = aligned(array.shape, array.dtype)
    result[...] = array
    return result


def _qkv(case: Case) -> list[Array]:
    batch, heads, queries, width = case.shape
    keys, key_heads = case.operands.get("keys", queries), case.operands.get("key_heads", heads)
    layout, dtype = case.operands.get("layout", "heads_first"), dtype_named(case.dtype)
    if layout == "packed":
        buffer = random_array([batch, queries, heads + 2 * key_heads, width], dtype).swapaxes(1, 2)
        return np.split(buffer, [heads, heads + key_heads], 1)
    sizes = enumerate([(heads, queries), (key_heads, keys), (key_heads, keys)])
    if layout == "tokens_first":
        return [random_array([batch, n, h, width], dtype, seed=i).swapaxes(1, 2) for i, (h, n) in sizes]
    return [random_array([batch, h, n, width], dtype, seed=i) for i, (h, n) in sizes]


def _mask(case: Case, keys: int) -> list[Array]:
    batch, heads, queries, _ = case.shape
    kind, dtype = case.operands.get("mask"), dtype_named(case.dtype)
    if kind is None:
        return []
    if kind == "bias":
        return [random_array([1, heads, queries, keys], dtype, seed=3)]
    if kind == "padding":
        seen = np.broadcast_to(np.arange(keys) < keys - keys // 8, (batch, 1, 1, keys))
    else:
        seen = (np.abs(np.arange(keys) - np.linspace(0, keys - 1, queries)[:, None]) <= keys / 8 + 1)[None, None]
    finfo: Any = ml_dtypes.finfo  # It has no annotations.
    return [
        _dense(np.where(seen, 0, float(finfo(dtype).min)).astype(dtype) if case.operands.get("additive") else seen)
    ]


def _bias(case: Case, inputs: list[Array], dtype: Any) -> Array | None:
    """The mask and causality as one addend for the scores."""
    bias = inputs[3] if len(inputs) > 3 else None
    if bias is not None and bias.dtype == bool:
        bias = np.where(bias, 0, -np.inf)
    if case.args.get("is_causal"):
        causal = np.where(np.tri(case.shape[2], inputs[1].shape[2]), 0, -np.inf)[None, None]
        bias = causal if bias is None else bias + causal
    return None if bias is None else _dense(bias.astype(dtype))


def _scale(case: Case) -> float:
    return 1 / math.sqrt(case.shape[3])


def _prepare(case: Case) -> Task:
    q, k, v = _qkv(case)
    batch, heads, queries, width = case.shape
    keys, group = k.shape[2], heads // k.shape[1]
    inputs = [q, k, v, *_mask(case, keys)]
    bias = _bias(case, inputs, np.float64)
    exact = np.empty((batch, queries, heads, width)).swapaxes(1, 2)
    uncancelled = np.empty_like(exact)
    for image, head in np.ndindex(batch, heads):
        own_k, own_v = (array[image, head // group].astype(np.float64) for array in (k, v))
        scores = q[image, head].astype(np.float64) @ own_k.T * _scale(case)
        if bias is not None:
            scores += bias[image % bias.shape[0], head % bias.shape[1]]
        weights = np.exp(scores - scores.max(1, keepdims=True))
        weights /= weights.sum(1, keepdims=True)
        exact[image, head], uncancelled[image, head] = weights @ own_v, weights @ np.abs(own_v)
    seen = queries * keys if bias is None else np.broadcast_to(bias[0, 0] > -1e4, (queries, keys)).sum()
    expected = Near(exact, q.dtype, float(uncancelled.max()), uncancelled)
    keywords = ["mask"][: len(inputs) - 3]
    return Task(case, inputs, [expected], keywords=keywords, multiply_adds=2 * batch * heads * width * int(seen))


def _reader(task: Task, result: Callable[[Any], Array]) -> Callable[[Any], Array]:
    """Puts a result whose elements are in the order (batch, heads, queries, width) into our layout."""
    return lambda returned: laid_out_like(task.outputs[0], result(returned).astype(task.outputs[0].dtype))


def _spelt_out_operands(task: Task, dtype: Any) -> tuple[Array, Array, Array, Array | None]:
    """Dense q, k, v and bias, with the queries of each group of heads as the rows of one matrix."""
    q, k, v = (_dense(array.astype(dtype)) for array in task.inputs[:3])
    bias = _bias(task.case, list(task.inputs), dtype)
    rows = q.reshape(*k.shape[:2], -1, q.shape[3])
    if bias is not None and rows.shape != q.shape and bias.shape[1:3] != (1, 1):
        heads = q.shape[1] // (k.shape[1] if bias.shape[1] == 1 else 1)
        bias = _dense(np.broadcast_to(bias, (len(bias), heads, q.shape[2], k.shape[2])))
        bias = bias.reshape(len(bias), -1, rows.shape[2], k.shape[2])
    return rows, k, v, bias


def _torch(torch: Torch, task: Task) -> Iterator[Form]:
    read, causal = _reader(task, torch.array), bool(task.case.args.get("is_causal"))
    sdpa = torch.lib.nn.functional.scaled_dot_product_attention
    grouped = task.inputs[1].shape[1] != task.case.shape[1]
    tensors = [torch.tensor(array) for array in task.inputs]
    yield Form("sdpa", partial(sdpa, *tensors, is_causal=causal, enable_gqa=grouped), read)
    *matrices, addend = _spelt_out_operands(task, task.inputs[0].dtype)
    q, k, v = map(torch.tensor, matrices)
    bias = None if addend is None else torch.tensor(addend)
    yield Form("sdpa, dense and additive", partial(sdpa, q, k, v, bias), read)
    if is_narrow_float(task.inputs[0].dtype):
        wide_mask = [mask if mask.dtype == torch.lib.bool else mask.float() for mask in tensors[3:]]

        def detour() -> Any:
            wide = [tensor.float() for tensor in tensors[:3]]
            return sdpa(*wide, *wide_mask, is_causal=causal, enable_gqa=grouped).to(tensors[0].dtype)

        yield Form("sdpa via float32", detour, read)

    scores, out = q.new_empty(*q.shape[:3], k.shape[2]), torch.lib.empty_like(q)
    stacks = [tensor.flatten(0, 1) for tensor in (q, k.mT, v, scores, out)]

    def spelt_out() -> Any:
        stacks[3].baddbmm_(stacks[0], stacks[1], beta=0, alpha=_scale(task.case))
        torch.lib.softmax(scores if bias is None else scores.add_(bias), -1, out=scores)
        return torch.lib.bmm(stacks[3], stacks[2], out=stacks[4])

    yield Form("bmm", spelt_out, read)


def _onnxruntime(runtime: OnnxRuntime, task: Task) -> Iterator[Form]:
    dtype, causal = task.inputs[0].dtype, int(bool(task.case.args.get("is_causal")))
    batch, heads, queries, width = task.case.shape

    def forms(name: str, nodes: str, inputs: list[Array], out: Array, view: Array | None = None) -> Iterator[Form]:
        for form in runtime.arithmetic_forms(name, nodes, inputs, out, opset=23):
            yield Form(form.name, form.run, _reader(task, lambda _: out if view is None else view))

    *matrices, bias = _spelt_out_operands(task, dtype)
    factor = f"c = Constant<value = double {{{_scale(task.case)!r}}}>() f = CastLike(c, a0)"
    scores = "t = Transpose<perm=[0, 1, 3, 2]>(a1) p = MatMul(a0, t) s = Mul(p, f)"
    softmax = "w = Softmax<axis=-1>(s)" if bias is None else "m = Add(s, a3) w = Softmax<axis=-1>(m)"
    inputs = matrices if bias is None else [*matrices, bias]
    yield from forms("spelt out", f"{factor} {scores} {softmax} b = MatMul(w, a2)", inputs, _dense(matrices[0]))

    q, k, v = map(_dense, task.inputs[:3])
    mask = _bias(Case("", "", task.case.shape, task.case.dtype), list(task.inputs), dtype)
    masks = [] if mask is None else [_dense(np.broadcast_to(mask, (*mask.shape[:2], queries, k.shape[2])))]
    nodes = f"b = Attention<is_causal={causal}>(a0, a1, a2{', a3' if masks else ''})"
    yield from forms("Attention", nodes, [q, k, v, *masks], _dense(q))

    if k.shape[1] != heads or dtype == np.float64 or (causal and queries != k.shape[2]):
        return
    merged = [_dense(array.swapaxes(1, 2)).reshape(batch, -1, heads * width) for array in (q, k, v)]
    out = _dense(merged[0])
    view = out.reshape(batch, queries, heads, width).swapaxes(1, 2)
    arguments = "a0, a1, a2" + (', "", "", a3' if masks else "")
    nodes = f"b = com.microsoft.MultiHeadAttention<num_heads={heads}, unidirectional={causal}>({arguments})"
    yield from forms("MultiHeadAttention", nodes, [*merged, *masks], out, view)
    yield from forms("MultiHeadAttention, cached keys", nodes, [merged[0], k, v, *masks], out, view)


def _onednn(onednn: OneDnn, task: Task) -> Iterator[Form]:
    q, k, v, bias = _spelt_out_operands(task, task.inputs[0].dtype)
    scores, out = aligned([*q.shape[:3], k.shape[2]], q.dtype), _dense(q)
    # The scale follows the bias, so the bias is divided by it beforehand. The lowest number then becomes -inf.
    if bias is not None:
        with np.errstate(over="ignore"):
            bias = _dense((bias / _scale(task.case)).astype(bias.dtype))

    def matmul(a: Array, b: Array, addend: Array | None, c: Array, post_op: PostOp | None) -> Step | None:
        roles = {SRC: a, WEIGHTS: b, DST: c} | ({} if addend is None else {_BIAS: addend})
        return onednn.primitive("matmul", (a, b, addend, c, post_op), roles)

    arguments = (FORWARD_INFERENCE, SOFTMAX, scores, scores, 3, None)
    softmax = onednn.primitive("softmax_forward", arguments, {SRC: scores, DST: scores})
    for name, keys in (("chain", k.swapaxes(2, 3)), ("chain, k transposed", _dense(k.swapaxes(2, 3)))):
        first = matmul(q, keys, bias, scores, PostOp(LINEAR, _scale(task.case)))
        for form in onednn.forms(name, first, softmax, matmul(scores, v, None, out, None)):
            yield Form(name, form.run, _reader(task, lambda _: out))


def _draw(draw: Draw) -> dict[str, Any]:
    width = draw.choice([8, 16, 32, 32, 40, 64, 64, 64, 80, 96, 128, 128, 256, 512])
    kind = draw.choice(["encoder", "encoder", "causal", "cross", "decoding"])
    queries = draw.choice([1, 1, 1, 2, 4]) if kind == "decoding" else draw.length(draw.between(8, 2048))
    keys = (
        queries if kind in ("encoder", "causal") else draw.length(draw.between(32, 8192 if queries < 8 else 2048))
    )
    room = max(draw.between(1e7, 2e9) / (max(queries, 32) * keys * max(width, 32)), 1)
    key_heads = draw.length(min(draw.between(1, 16), room))
    heads = key_heads * (draw.choice([1, 1, 2, 4, 8]) if kind in ("causal", "decoding") and queries < 1000 else 1)
    layouts = ["heads_first", "tokens_first", *["packed"][: keys == queries]]
    operands = {"keys": keys, "key_heads": key_heads, "layout": draw.choice(layouts)}
    if kind != "causal" and draw.random() < 0.4:
        operands |= {"mask": draw.choice(["padding", "padding", "window", "bias"]), "additive": draw.random() < 0.5}
    shape = [draw.length(min(draw.between(1, 16), max(room / heads, 1))), heads, queries, width]
    return {"shape": shape, "dtype": draw.floats(), "args": {"is_causal": kind == "causal"}, "operands": operands}


_ATTENTION = Operator(_prepare, {"torch": _torch, "onnxruntime": _onnxruntime, "onednn": _onednn})
FAMILY = Family("attention", {"attention": _ATTENTION}, draw=_draw)
