"""How the pooling functions read their arguments and return their results, and what they refuse."""

from typing import Any

import numpy as np
import pytest
import torch

import tilewright as tw
from support import assert_same_bits, misaligned

X = np.random.default_rng(0).standard_normal((2, 3, 7, 8), np.float32)
Y, INDICES = tw.max_pool(X, 2, return_indices=True)
INPUTS: list[tuple[Any, tuple[Any, ...]]] = [
    (tw.max_pool, (X,)),
    (tw.max_pool_grad, (X, Y)),
    (tw.max_pool_grad_with_argmax, (Y, INDICES, X.shape)),
]


@pytest.mark.parametrize(
    ("padding", "sides"),
    [
        ("valid", [(0, 0), (0, 0)]),
        ("same", [(1, 1), (0, 1)]),
        (1, [(1, 1), (1, 1)]),
        (np.int32(1), [(1, 1), (1, 1)]),
        ([1], [(1, 1), (1, 1)]),
        ((1, 2), [(1, 1), (2, 2)]),
        (torch.tensor([1, 2]), [(1, 1), (2, 2)]),
        (((1, 2),), [(1, 2), (1, 2)]),
        ((1, (0, 2)), [(1, 1), (0, 2)]),
        (np.array([[0, 1], [2, 0]]), [(0, 1), (2, 0)]),
    ],
    ids=repr,
)
def test_forms_of_padding(padding: Any, sides: list[tuple[int, int]]) -> None:
    padded = np.pad(X, [(0, 0), (0, 0), *sides], constant_values=-np.inf)
    assert_same_bits(
        tw.max_pool(X, 3, 2, padding), torch.nn.functional.max_pool2d(torch.tensor(padded), 3, 2).numpy()
    )


@pytest.mark.parametrize("flag", [True, np.True_, 1, False, np.False_, 0], ids=repr)
def test_forms_of_a_flag(flag: Any) -> None:
    assert tw.max_pool(X, 2, ceil_mode=flag).shape[2] == (4 if flag else 3)


@pytest.mark.parametrize(("op", "inputs"), INPUTS, ids=[op.__name__ for op, _ in INPUTS])
@pytest.mark.parametrize(
    ("keyword", "value", "error", "allowed"),
    [
        ("kernel", None, TypeError, "an integer"),
        ("kernel", 2.0, TypeError, "an integer"),
        ("kernel", 0, ValueError, "1 to"),
        ("kernel", (), ValueError, "spatial ax"),
        ("kernel", (2, 2, 2), ValueError, "spatial axes"),
        ("kernel", 8, ValueError, "must fit"),
        ("stride", 0, ValueError, "1 to"),
        ("stride", (), ValueError, "spatial ax"),
        ("dilation", (1, -1), ValueError, "1 to"),
        ("padding", None, TypeError, "'same'"),
        ("padding", (1, 0.5), TypeError, "'same'"),
        ("padding", "SAME", ValueError, "'same'"),
        ("padding", ((1,), (1,)), ValueError, "pair"),
        ("padding", (), ValueError, "spatial axes"),
        ("padding", (1, 1, 1, 1), ValueError, "spatial axes"),
        ("padding", -1, ValueError, "0 to"),
        ("ceil_mode", "no", TypeError, "True or False"),
        ("ceil_mode", None, TypeError, "True or False"),
        ("ceil_mode", 2, ValueError, "True or False"),
        ("layout", "NHWC", ValueError, "channels_last"),
    ],
    ids=repr,
)
def test_wrong_window(
    op: Any, inputs: tuple[Any, ...], keyword: str, value: Any, error: type[Exception], allowed: str
) -> None:
    with pytest.raises(error, match=rf"^{op.__name__}: {keyword} is .*{allowed}"):
        op(*inputs, **{"kernel": 2, keyword: value})


@pytest.mark.parametrize(
    "window",
    [
        {"kernel": 2**63 - 1, "stride": 2**63 - 1, "ceil_mode": True},
        {"kernel": 2**32 + 1, "dilation": 2**32, "stride": 1},
    ],
    ids=["stride", "dilation"],
)
def test_absurd_window(window: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match=rf"^max_pool: kernel is .*{window['kernel']}"):
        tw.max_pool(np.ones((1, 1, 4), np.float32), **window)


def test_wrong_shapes() -> None:
    with pytest.raises(ValueError, match=r"^max_pool: x has shape \(7, 8\).*\(N, C, spatial"):
        tw.max_pool(X[0, 0], 2)
    with pytest.raises(ValueError, match=r"^max_pool: .*spatial lengths"):
        tw.max_pool(X[:, :, :0], 1, padding=1)
    with pytest.raises(ValueError, match=r"^max_pool_grad: grad has shape .*\(2, 3, 3, 4\)"):
        tw.max_pool_grad(X, X, 2)
    with pytest.raises(ValueError, match=r"^max_pool_grad_with_argmax: indices has shape"):
        tw.max_pool_grad_with_argmax(Y, INDICES[:1], X.shape, 2)
    with pytest.raises(ValueError, match=r"^max_pool_grad_with_argmax: input_shape is"):
        tw.max_pool_grad_with_argmax(Y, INDICES, (2, 3, 7, -8), 2)


@pytest.mark.parametrize(
    ("op", "inputs", "complaint"),
    [
        (tw.max_pool, (X > 0,), "x has dtype bool"),
        (tw.max_pool, (X.astype(np.complex64),), "x has dtype complex64"),
        (tw.max_pool, (X.astype(">f4"),), "x has dtype >f4"),
        (tw.max_pool_grad, (X.astype(np.int32), Y.astype(np.int32)), "x has dtype int32"),
        (tw.max_pool_grad, (X, Y.astype(np.float64)), "grad has dtype float64"),
        (tw.max_pool_grad_with_argmax, (INDICES, INDICES, X.shape), "grad has dtype int64"),
        (tw.max_pool_grad_with_argmax, (Y, Y, X.shape), "indices has dtype float32"),
        (tw.max_pool_grad_with_argmax, (Y, INDICES.astype(np.uint8), X.shape), "indices has dtype uint8"),
        (tw.max_pool_grad_with_argmax, (Y, misaligned(INDICES), X.shape), "indices is misaligned"),
    ],
)
def test_wrong_dtypes(op: Any, inputs: tuple[Any, ...], complaint: str) -> None:
    with pytest.raises(TypeError, match=rf"^{op.__name__}: {complaint}"):
        op(*inputs, 2)


def test_wrong_index_options() -> None:
    with pytest.raises(ValueError, match=r"^max_pool: index_dtype is int16.*int32"):
        tw.max_pool(X, 2, return_indices=True, index_dtype="int16")
    with pytest.raises(ValueError, match=r"^max_pool: index_base is 'row'.*batch"):
        tw.max_pool(X, 2, return_indices=True, index_base="row")  # type: ignore[arg-type]
    huge = np.broadcast_to(np.float32(0), (1, 1, 2**16, 2**16))
    with pytest.raises(ValueError, match=r"^max_pool: index_dtype is int32.*int64"):
        tw.plan(tw.max_pool, huge, 2, return_indices=True, index_dtype="int32")


def test_indices_come_in_the_inputs_library() -> None:
    y, indices = tw.max_pool(torch.tensor(X).bfloat16(), 2, return_indices=True, index_dtype=torch.int32)
    assert (y.dtype, indices.dtype) == (torch.bfloat16, torch.int32)
    y, indices = tw.max_pool(X.data, 2, return_indices=True)
    assert (type(y), type(indices)) == (tw.Array, tw.Array)
    assert_same_bits(np.asarray(indices), INDICES)


def test_writing_either_out_tensor_counts_as_a_change() -> None:
    out = (torch.empty(Y.shape), torch.empty(Y.shape, dtype=torch.int64))
    tw.max_pool(X, 2, return_indices=True, out=out)
    assert [tensor._version for tensor in out] == [1, 1]


@pytest.mark.parametrize(
    ("return_indices", "dtypes", "complaint"),
    [
        (True, "f4", r"out is one array; it must be a tuple \(out, indices\)"),
        (True, (), "out is a tuple of 0"),
        (True, ("f4",), "out is a tuple of 1"),
        (True, ("f4", "i8", "i8"), "out is a tuple of 3"),
        (False, (), "out is a tuple of 0; it must be one array"),
        (False, ("f4",), "out is a tuple of 1; it must be one array"),
        (False, ("f4", "i8"), "out is a tuple of 2; it must be one array"),
        (True, ("f4", "i4"), "indices has dtype int32; it must be int64"),
        (True, ("i8", "f4"), "out has dtype int64; it must be float32"),
    ],
)
def test_wrong_out_is_refused_and_untouched(return_indices: bool, dtypes: Any, complaint: str) -> None:
    out: Any = np.ones(Y.shape, dtypes) if isinstance(dtypes, str) else tuple(np.ones(Y.shape, d) for d in dtypes)
    with pytest.raises(TypeError, match=rf"^max_pool: {complaint}"):
        tw.max_pool(X, 2, return_indices=return_indices, out=out)
    assert all((array == 1).all() for array in out)


def test_results_must_not_overlap() -> None:
    y = np.empty_like(Y)
    with pytest.raises(ValueError, match=r"^max_pool: indices overlaps out"):
        tw.max_pool(X, 2, return_indices=True, index_dtype="int32", out=(y, y.view(np.int32)))
