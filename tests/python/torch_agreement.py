"""Compares what PyTorch does with our kernels and with its own."""

import warnings
from collections import Counter
from functools import cache

import torch
from hypothesis import strategies as st
from torch.utils import _pytree as pytree

import tilewright.torch as twt

FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
# Of the largest element. PyTorch's own rounding takes most of it: it rounds 16-bit values between its steps.
_TOLERANCES = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 5e-3, torch.bfloat16: 4e-2}


@cache
def op_infos(name):
    # It takes seconds to import, and changes global flags unless told not to.
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db

    found = [info for info in op_db if info.name == name]
    assert found
    return found


def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def assert_close(actual, expected, label="", dtype=None):
    """`dtype` is the narrowest on the way to them."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    share = max(_TOLERANCES.get(kind.to_real(), 0) for kind in (expected.dtype, dtype or expected.dtype))
    if expected.numel() == 0 or expected.dtype.to_real() not in _TOLERANCES:
        assert torch.equal(actual, expected), label
        return
    scale = max(expected.detach().abs().nan_to_num(0, 0, 0).max().item(), 1)
    torch.testing.assert_close(
        actual, expected, rtol=0, atol=share * scale, equal_nan=True, msg=lambda text: f"{label}: {text}"
    )


def with_gradients(results, inputs, order):
    """The results, their gradients, the gradients of those, and so on."""
    found = {"result": results}
    generator = torch.Generator().manual_seed(0)
    inputs = [x for x in inputs if x.requires_grad]
    for level in range(1, order + 1):
        results = [y for y in results if y is not None and y.requires_grad]
        if not results:
            break
        seeds = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in results]
        # A gradient that need not be differentiable may take another way.
        found[f"gradient {level}"] = torch.autograd.grad(
            results, inputs, seeds, allow_unused=True, retain_graph=True
        )
        if level < order:
            results = torch.autograd.grad(results, inputs, seeds, allow_unused=True, create_graph=True)
            found[f"differentiable gradient {level}"] = results
    return found


def _outcome(call, inputs, order):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return with_gradients(tensors_in(call()), inputs, order)
    except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
        return type(error), str(error)


def _used_strides(x):
    return [step for step, length in zip(x.stride(), x.shape, strict=True) if length > 1 and x.numel()]


def assert_same_outcome(actual, expected, label="", dtype=None):
    if isinstance(actual, tuple) or isinstance(expected, tuple):
        assert actual == expected, f"{label}: {actual} is not {expected}"
        return
    assert list(actual) == list(expected), label
    for kind in expected:
        for ours, theirs in zip(actual[kind], expected[kind], strict=True):
            assert (ours is None) == (theirs is None), f"{label}: {kind}"
            if theirs is None:
                continue
            assert_close(ours, theirs, f"{label}: {kind}", dtype)
            assert ours.requires_grad == theirs.requires_grad, f"{label}: {kind}"
            assert _used_strides(ours) == _used_strides(theirs), f"{label}: strides of the {kind}"


def check_all_agree(cases, order=1, **settings):
    """Each case is a label, a call and its inputs. Returns how often each operator was taken."""
    expected = [_outcome(call, inputs, order) for _, call, inputs in cases]
    with twt.enabled(**{"only_if_faster": False, **settings}):
        actual = [_outcome(call, inputs, order) for _, call, inputs in cases]
    for (label, _, inputs), ours, theirs in zip(cases, actual, expected, strict=True):
        assert_same_outcome(ours, theirs, label, inputs[0].dtype if inputs else None)
    return Counter(twt.report().taken)


def check_agrees(function, *args, order=1, **kwargs):
    cases = [("", lambda: function(*args, **kwargs), tensors_in((args, kwargs)))]
    # The default settings decline most small calls, which checks the ways back to PyTorch's kernels.
    check_all_agree(cases, order, only_if_faster=True)
    return check_all_agree(cases, order)


@st.composite
def tensors(draw, shape, dtype, requires_grad=False):
    """Row-major, channels-last or in any order of axes, and now and then with gaps or repeats."""
    axes = list(range(len(shape)))
    order = draw(st.just(axes) | st.just(axes[:1] + axes[2:] + axes[1:2]) | st.permutations(axes))
    odd_axis, step = draw(st.sampled_from(axes or [0])), draw(st.sampled_from([1, 1, 1, 1, 2, 0]))
    strides, size = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = size * (step if axis == odd_axis else 1)
        size = max(size, strides[axis] * shape[axis])
    storage = torch.randn(size, dtype=dtype, generator=torch.Generator().manual_seed(size))
    return storage.as_strided(shape, strides).detach().requires_grad_(requires_grad)
