from typing import Any

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilewright as tw
from accuracy import assert_accurate, normal
from support import FLOATS, Array, draw_view, every_way

INF, NAN = float("inf"), float("nan")
Q, K = normal((2, 4, 3, 8), "float32", 1), normal((2, 2, 5, 8), "float32", 1)
PLAN_CALLS = [(tw.attention, (Q, K, K), {"is_causal": True, "scale": 0.5})]


def pytorch(q: Array, k: Array, v: Array, mask: Array | None = None, **options: Any) -> Array:
    """PyTorch's plain formula, in float64."""
    tensors = [
        torch.tensor(a.astype(bool if a.dtype == bool else np.float64)) for a in (q, k, v, mask) if a is not None
    ]
    grouped = min(q.ndim, k.ndim, v.ndim) > 2 and q.shape[-3] > 1
    with sdpa_kernel(SDPBackend.MATH):
        return torch.nn.functional.scaled_dot_product_attention(*tensors, **options, enable_gqa=grouped).numpy()


def check(q: Array, k: Array, v: Array, mask: Array | None = None, **options: Any) -> None:
    expected = pytorch(q, k, v, mask, **options)
    finite = np.isfinite(expected)
    wide = v.astype(np.float64)
    for label, y in every_way(tw.attention, q, k, v, mask, **options):
        assert y.dtype == q.dtype
        np.testing.assert_array_equal(y[~finite].astype(np.float64), expected[~finite], label)
        size = np.abs(wide).max(initial=0, where=np.isfinite(wide))
        assert_accurate(y[finite], expected[finite], label, np.full(finite.sum(), size))


@pytest.mark.parametrize("dtype", FLOATS)
@given(
    heads=st.sampled_from([(1, 1, 1), (3, 3, 3), (4, 2, 2), (4, 1, 1), (6, 2, 3), (4, 1, 2), (1, 2, 2)]),
    lengths=st.tuples(st.sampled_from([1, 2, 9, 20]), st.sampled_from([1, 7, 20, 140])),
    widths=st.tuples(st.sampled_from([1, 8, 20]), st.sampled_from([1, 8, 17])),
    data=st.data(),
)
def test_any_views_as_pytorch(
    dtype: str, heads: tuple[int, ...], lengths: tuple[int, int], widths: tuple[int, int], data: st.DataObject
) -> None:
    queries, keys = lengths
    matrices = (queries, widths[0]), (keys, widths[0]), (keys, widths[1])
    batches = data.draw(st.tuples(*[st.sampled_from([(), (1,), (2,)])] * 3), label="batches")
    q, k, v = (draw_view(data, normal((*batches[i], heads[i], *matrices[i]), dtype, 1, seed=i)) for i in range(3))
    scale = data.draw(st.sampled_from([None, 0.1, 0]), label="scale")
    kind = data.draw(st.sampled_from([None, "causal", "bool", "float32", dtype]), label="mask")
    if kind in (None, "causal"):
        check(q, k, v, is_causal=kind == "causal", scale=scale)
        return
    shape = data.draw(
        st.sampled_from([(keys,), (queries, 1), (queries, keys), (max(heads), 1, keys)]), label="shape"
    )
    bias = normal(shape, "float64", 1)
    mask = bias > -0.5 if kind == "bool" else np.where(bias > -0.5, bias, -INF).astype(kind)
    check(q, k, v, draw_view(data, mask), scale=scale)


@pytest.mark.parametrize("width", [8, 40, 64, 128, 512])
def test_heads_in_one_buffer_merge_without_a_copy(width: int) -> None:
    q, k, v = normal((2, 70, 3, 2, width), "float32", 1).transpose(2, 0, 3, 1, 4)
    check(q, k, v)
    assert tw.attention(q, k, v).transpose(0, 2, 1, 3).flags.c_contiguous
    assert tw.attention(q[0], k[0], v[0]).transpose(1, 0, 2).flags.c_contiguous
    assert tw.attention(q[0].copy(), k[0], v[0]).flags.c_contiguous


def test_one_query_against_thousands_of_keys() -> None:
    k = normal((1, 2, 9000, 16), "float32", 1)
    check(normal((1, 4, 1, 16), "float32", 1), k, k[:, :, ::-1], np.arange(9000) < 7000)


def test_a_mask_and_causality_together() -> None:
    mask = np.arange(5) != 1
    for label, y in every_way(tw.attention, Q, K, K, mask, is_causal=True):
        assert_accurate(y, pytorch(Q, K, K, mask & np.tri(3, 5, dtype=bool)), label)


def test_queries_that_see_nothing_give_zeros() -> None:
    check(Q, K, K, np.array([[True], [False], [True]]))
    check(Q, K, K, np.full((3, 5), -INF, np.float32))
    for label, y in every_way(tw.attention, Q, K[:, :, :0], K[:, :, :0]):
        assert y.shape == Q.shape
        assert not y.any(), label


def test_the_lowest_number_hides_a_key_unless_all_have_it() -> None:
    mask = np.where(np.tri(3, 5, -1), 0, np.finfo(np.float32).min).astype(np.float32)
    check(Q, K, K, mask)


def test_empty_axes() -> None:
    assert tw.attention(Q[:0], K[:0], K[:0]).shape == (0, 4, 3, 8)
    assert tw.attention(Q[:, :, :0], K, K).shape == (2, 4, 0, 8)
    assert tw.attention(Q, K, K[..., :0]).shape == (2, 4, 3, 0)
    check(Q[..., :0], K[..., :0], K, scale=1)


@pytest.mark.parametrize("special", [NAN, INF, -INF])
@pytest.mark.parametrize("operand", range(4))
def test_nan_and_infinities_as_pytorch(operand: int, special: float) -> None:
    operands = [Q.copy(), K.copy(), K.copy(), np.zeros((2, 4, 3, 5), np.float32)]
    operands[operand][1, 1, 2, 3] = special
    check(*operands)


def test_hidden_keys_may_hold_anything() -> None:
    spoilt = K.copy()
    spoilt[:, :, 1], spoilt[:, :, 4] = NAN, INF
    mask = np.array([True, False, True, True, False])
    for label, y in every_way(tw.attention, Q, spoilt, spoilt, mask):
        assert_accurate(y, pytorch(Q, K, K, mask), label)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"q": Q.astype(np.int32)}, "q has dtype int32, but must be float16"),
        ({"v": K.astype(np.float16)}, "v has dtype float16, but must be float32"),
        ({"k": K[0, 0, 0]}, r"k has shape \(8,?\), but must be \(..., length, width\)"),
        ({"k": K[..., :7]}, r"k has shape \(2, 2, 5, 7\), but its last axis must be that of q"),
        ({"v": K[:, :, :4]}, r"v has shape \(2, 2, 4, 8\), but must have a row for each row of k"),
        ({"q": Q[:, :3]}, ".* k's length 2 must divide q's number of heads, 3"),
        ({"v": K[[0, 1, 1]]}, ".* v's length 3 must be 1, or 2"),
        ({"mask": np.ones(5, np.uint8)}, "mask has dtype uint8, but must be bool or float32"),
        (
            {"mask": np.ones((2, 3, 5), bool)},
            r"mask has shape \(2, 3, 5\), but must broadcast to .* \(2, 4, 3, 5\)",
        ),
        ({"scale": NAN}, "scale is nan, but must be a finite float32"),
        ({"scale": 1e39}, "scale is .*, but must be a finite float32"),
    ],
)
def test_bad_arguments(arguments: dict[str, Any], message: str) -> None:
    with pytest.raises(TypeError if "dtype" in message else ValueError, match=f"attention: {message}"):
        tw.attention(**{"q": Q, "k": K, "v": K, **arguments})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_mean_of_the_largest_values_is_finite(dtype: str) -> None:
    q, k = normal((2, 40, 8), dtype), normal((2, 70, 8), dtype)
    v = np.full((2, 70, 9), np.finfo(dtype).max, dtype)
    for label, y in every_way(tw.attention, q, k, v):
        np.testing.assert_allclose(y, v.flat[0], rtol=64 * np.finfo(dtype).eps, err_msg=label)
