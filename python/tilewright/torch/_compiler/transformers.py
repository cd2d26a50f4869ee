"""The two operators that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` become in inference."""

import math
from typing import Any

import tilewright as tw
from tilewright import Value
from tilewright.torch._compiler.operators import check_products
from tilewright.torch._compiler.table import Call, aten, translates

_KEY_PADDING = 1  # The mask_type of a mask with the axes (batch, keys).


def _linear(x: Value, weight: Value, bias: Value) -> Any:
    check_products(x)
    return tw.matmul(x, tw.transpose(weight), bias)


@translates("heavy", aten._native_multi_head_attention.default)
def _multi_head_attention(
    _: Call,
    query: Value,
    key: Value,
    value: Value,
    width: int,
    heads: int,
    qkv_weight: Value,
    qkv_bias: Value,
    out_weight: Value,
    out_bias: Value,
    mask: Value | None = None,
    need_weights: bool = True,
    averages_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    def split_heads(index: int, x: Value) -> Any:
        weight, bias = (part.slice(0, index * width, (index + 1) * width) for part in (qkv_weight, qkv_bias))
        return tw.transpose(_linear(x, weight, bias).reshape((*x.shape[:2], heads, width // heads)), (0, 2, 1, 3))

    # It is spelt out for the sake of the weights. The graph makes one node of it if nothing reads those.
    q, k, v = (split_heads(index, x) for index, x in enumerate((query, key, value)))
    scores = q @ tw.transpose(k, (0, 1, 3, 2)) / math.sqrt(width // heads)
    if mask is not None:
        hidden = mask.reshape((mask.shape[0], 1, 1, -1)) if mask_type == _KEY_PADDING else mask
        scores = tw.where(hidden, -math.inf, scores)
    weights = tw.softmax(scores)
    result = _linear(tw.transpose(weights @ v, (0, 2, 1, 3)).reshape(query.shape), out_weight, out_bias)
    return result, None if not need_weights else tw.mean(weights, 1) if averages_weights else weights


@translates("heavy", aten._transformer_encoder_layer_fwd.default)
def _encoder_layer(call: Call, x: Any, width: int, heads: int, *arguments: Any) -> Any:
    projections, (uses_gelu, norm_first, eps) = arguments[:4], arguments[4:7]
    first_norm, second_norm, widening, narrowing = (arguments[i : i + 2] for i in range(7, 15, 2))
    mask, mask_type = (*arguments[15:], None, None)[:2]

    def attend(x: Value) -> Any:
        others: tuple[Any, ...] = (*projections, mask, False, False, mask_type)
        return _multi_head_attention(call, x, x, x, width, heads, *others)[0]

    def feed_forward(x: Value) -> Any:
        return _linear(tw.activate(_linear(x, *widening), "gelu" if uses_gelu else "relu"), *narrowing)

    for branch, (weight, bias) in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + branch(tw.layer_norm(x, width, weight, bias, eps))
        else:
            x = tw.layer_norm(x + branch(x), width, weight, bias, eps)
    return x
