"""The differentiable functions of tilewright.torch."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.nn import functional

import tilewright.torch as twt
from torch_agreement import assert_close, with_gradients


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_()


def check_derivatives(function, *inputs):
    assert gradcheck(function, inputs, check_batched_grad=True)
    assert gradgradcheck(function, inputs)
    found = with_gradients([function(*inputs)], inputs, 2)
    for spelt_out, ours in zip(found["differentiable gradient 1"], found["gradient 1"], strict=True):
        assert_close(spelt_out, ours)


@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric", "replicate", "circular"])
def test_pad_longer_than_its_axis(mode):
    x = normal(2, 3)
    numpy_mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    assert np.array_equal(twt.pad(x, (7, 1, 0, 3), mode).detach(), np.pad(x.detach(), ((0, 3), (7, 1)), numpy_mode))
    check_derivatives(lambda x: twt.pad(x, (7, -1, 0, 3), mode, 2.5).square(), x)


@pytest.mark.parametrize("p", [1, 2, 3, 1.5, -2, float("inf")])
@pytest.mark.parametrize(("dim", "keepdim"), [(None, False), (1, True), ((0, -1), False)])
def test_lp_norm(p, dim, keepdim):
    x = normal(2, 3, 4)
    assert_close(twt.lp_norm(x, p, dim, keepdim), torch.linalg.vector_norm(x, p, dim, keepdim))
    check_derivatives(lambda x: twt.lp_norm(x, p, dim, keepdim), x)


@pytest.mark.parametrize("scale", [1e25, 1e-25])
@pytest.mark.parametrize("create_graph", [False, True])
def test_lp_norm_whose_squares_are_out_of_range(scale, create_graph):
    x = (torch.tensor([3.0, 4.0]) * scale).requires_grad_()
    norm = twt.lp_norm(x)
    assert norm.item() / scale == pytest.approx(5)
    assert torch.autograd.grad(norm, x, create_graph=create_graph)[0].tolist() == pytest.approx([0.6, 0.8])


@pytest.mark.parametrize(
    ("activation", "spelt_out"),
    [
        (None, lambda y: y),
        ("relu", torch.relu),
        ("silu", functional.silu),
        (("silu", 1.7), lambda y: y * (1.7 * y).sigmoid()),
    ],
)
@pytest.mark.parametrize("parameters", [0, 1, 2])
def test_group_norm(activation, spelt_out, parameters):
    inputs = (normal(2, 4, 3), normal(4), normal(1, 4)[0])[: 1 + parameters]
    assert_close(
        twt.group_norm(inputs[0], 2, *inputs[1:], activation=activation),
        spelt_out(functional.group_norm(inputs[0], 2, *inputs[1:])),
    )
    check_derivatives(lambda x, *others: twt.group_norm(x, 2, *others, activation=activation), *inputs)


def test_group_norm_keeps_channels_last_and_takes_float32_parameters():
    x = normal(2, 5, 5, 4, dtype=torch.bfloat16).permute(0, 3, 1, 2)
    bias = normal(4, dtype=torch.float32)
    y = twt.group_norm(x, 2, bias=bias, activation="silu")
    assert y.stride() == x.stride()
    expected = functional.silu(functional.group_norm(x.float(), 2) + bias.view(4, 1, 1)).bfloat16()
    for ours, theirs in zip(*(with_gradients([z], (x, bias), 1)["gradient 1"] for z in (y, expected)), strict=True):
        assert_close(ours, theirs, dtype=torch.bfloat16)


def test_group_norms_that_share_their_parameters():
    check_derivatives(lambda x, w: twt.group_norm(twt.group_norm(x, 2, w, w), 2, w), normal(2, 4, 3), normal(4))


def chained(x):
    return twt.lp_norm(twt.group_norm(twt.pad(x, (5, 1), "symmetric"), 2, activation="silu"), 3)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_under_vmap():
    x = normal(3, 2, 4, 3)
    expected = torch.stack([torch.autograd.grad(chained(row), row)[0] for row in x])
    assert_close(torch.vmap(torch.func.grad(chained))(x), expected)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_under_jacrev():
    x = normal(2, 4, 3)
    assert_close(torch.func.jacrev(chained)(x), torch.autograd.grad(chained(x), x)[0])


def test_under_the_compiler():
    x = normal(2, 4, 3)
    compiled = torch.compile(chained, backend="aot_eager", fullgraph=True)
    assert_close(torch.autograd.grad(compiled(x), x)[0], torch.autograd.grad(chained(x), x)[0])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: twt.pad(x, (1, 1, 1)), "pad is"),
        (lambda x: twt.pad(x, (1, 1), "mirror"), "mirror"),
        (lambda x: twt.pad(x, (-9, 1)), "pad"),
        (lambda x: twt.lp_norm(x, dim=5), "5"),
        (lambda x: twt.group_norm(x, 3), "groups is 3"),
        (lambda x: twt.group_norm(x, 2, activation="gelu"), "gelu"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises(ValueError, match=words):
        call(normal(2, 4, 3))
