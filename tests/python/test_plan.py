import importlib
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch

import tilewright as tw
from support import BACKENDS, Operator, assert_same_bits, random_bits

X = np.random.default_rng(0).standard_normal((6, 40), np.float32)
IMAGES = X.reshape(2, 3, 5, 8)
POOLED, WINNERS = tw.max_pool(IMAGES, 2, return_indices=True)
_, MEAN, RSTD = tw.group_norm(IMAGES, 3, return_stats=True)
FILTERS = X[:3, :12].reshape(3, 3, 2, 2)
OUTPUT = tw.Output("int8", [0.5, 1, 2], 3)
NORMS = tw.lp_norm(X, 3, 1)
CALLS: list[tuple[Operator, tuple[Any, ...], dict[str, Any]]] = [
    (tw.transpose, (X,), {}),
    (tw.broadcast_to, (X,), {"shape": (2, 6, 40)}),
    (tw.expand, (X,), {"shape": (2, 1, 1)}),
    (tw.to_packed, (X,), {"format": "FRACTAL_NZ"}),
    (tw.from_packed, (np.ones((5, 1, 16, 8)),), {"format": "FRACTAL_NZ", "shape": (6, 40)}),
    (tw.cast, (X,), {"dtype": "float16"}),
    (tw.softmax, (X,), {"axis": 0}),
    (tw.log_softmax, (X,), {}),
    (tw.softmax_grad, (X, X[::-1]), {}),
    (tw.log_softmax_grad, (X, X[::-1]), {"axis": 0}),
    (tw.pad, (X,), {"pads": ((1, 0), (-2, 3)), "value": 7}),
    (tw.pad_grad, (X,), {"pads": 1, "mode": "reflect"}),
    (tw.max_pool, (IMAGES,), {"kernel": 3, "stride": 2, "padding": "same"}),
    (tw.max_pool_grad, (IMAGES, POOLED), {"kernel": 2}),
    (tw.max_pool_grad_with_argmax, (POOLED, WINNERS), {"input_shape": IMAGES.shape, "kernel": 2}),
    (tw.group_norm, (IMAGES,), {"groups": 3, "weight": X[:3, 0], "bias": X[3:, 0], "activation": ("silu", 2)}),
    (tw.group_norm_grad, (IMAGES, IMAGES[::-1], MEAN, RSTD), {"groups": 3, "weight": X[:3, 0]}),
    (tw.lp_norm, (X,), {"p": 1.5, "axes": 0, "keepdims": True}),
    (tw.lp_norm_grad, (X, NORMS, X[:, 0]), {"p": 3, "axes": 1}),
    (tw.sum, (X,), {}),
    (tw.elementwise, (lambda a, b: (a * b + 1).tanh(), X, X[0]), {}),
    (tw.activate, (X,), {"activation": "silu"}),
    (tw.conv, (IMAGES, FILTERS), {"bias": X[:3, 0], "padding": "same"}),
    (tw.conv_transpose, (IMAGES, FILTERS), {"stride": 2, "activation": "relu"}),
    (tw.conv_input_grad, (POOLED, FILTERS), {"input_shape": IMAGES.shape, "stride": 2}),
    (tw.conv_weight_grad, (IMAGES, POOLED), {"weight_shape": FILTERS.shape, "stride": 2}),
    (tw.quantized_conv_transpose, (IMAGES.astype(np.int8), FILTERS.astype(np.int8)), {"outputs": [OUTPUT] * 2}),
    (tw.quantize, (WINNERS.astype(np.int32),), {"output": OUTPUT}),
    (tw.fft.fftn, (X * 1j,), {}),
    (tw.fft.ifftn, (X,), {"s": (7, 30), "norm": "ortho"}),
    (tw.fft.rfftn, (X,), {"axes": 0}),
    (tw.fft.irfftn, (X * 1j,), {}),
    (tw.fft.hfftn, (X * 1j,), {"s": 9}),
    (tw.fft.ihfftn, (X,), {}),
    (tw.fft.fftn_split, (X, X[::-1]), {"inverse": True}),
    (tw.fft.to_panels, (X * 1j,), {"width": 16}),
    (tw.fft.from_panels, (X.reshape(3, 2, 5, 8),), {"n": 20}),
]
# A family's own test file may have more, in its PLAN_CALLS.
for path in sorted(Path(__file__).parent.glob("test_*.py")):
    if re.search("^PLAN_CALLS", path.read_text(encoding="utf-8"), re.MULTILINE):
        CALLS += importlib.import_module(path.stem).PLAN_CALLS


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def test_every_operator_of_the_library_has_a_function_and_a_call_here() -> None:
    assert sorted(op.__name__ for op, _, _ in CALLS) == sorted(tw._native.operator_names())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("op", "inputs", "options"), CALLS, ids=[op.__name__ for op, _, _ in CALLS])
def test_plan_gives_what_the_call_gives(
    op: Operator, inputs: tuple[Any, ...], options: dict[str, Any], backend: str
) -> None:
    plan = tw.plan(op, *inputs, **options, backend=backend)
    expected = op(*inputs, **options, backend=backend)
    inputs = inputs[op is tw.elementwise :]
    inputs += tuple(value for value in options.values() if isinstance(value, np.ndarray))
    out = tuple(map(np.empty_like, expected)) if isinstance(expected, tuple) else np.empty_like(expected)
    assert plan(*inputs, out=out, workspace=np.empty(plan.workspace_bytes, np.uint8), stream=0) is out
    for results in (plan(*inputs), out):
        for actual, wanted in zip(as_tuple(results), as_tuple(expected), strict=True):
            assert_same_bits(actual, wanted)
    assert plan.strategy in plan.strategies
    assert all(word in plan.explain() for word in (op.__name__, plan.strategy, backend))
    assert all(word in repr(plan) for word in (op.__name__, plan.strategy, backend))


def test_plan_runs_on_other_arrays_of_any_library() -> None:
    plan = tw.plan(tw.transpose, x=np.empty((2, 3), np.int64))
    x = torch.arange(6).reshape(2, 3)
    assert torch.equal(plan(x), x.T)


def test_planning_writes_nothing() -> None:
    out = np.zeros_like(X)
    tw.plan(tw.softmax, X, out=out)
    assert not out.any()


def test_each_listed_strategy_can_be_forced_and_no_other() -> None:
    for strategy in tw.plan(tw.softmax, X).strategies:
        assert tw.plan(tw.softmax, X, strategy=strategy).strategy == strategy
    with pytest.raises(ValueError, match=rf"^softmax: .*fastest.*{strategy}"):
        tw.softmax(X, strategy="fastest")


def test_strategy_that_does_not_apply_is_refused() -> None:
    for_copies_only = set(tw.plan(tw.transpose, X, (0, 1)).strategies) - set(tw.plan(tw.transpose, X).strategies)
    assert for_copies_only
    for strategy in for_copies_only:
        with pytest.raises(NotImplementedError, match=rf"^transpose: .*{strategy}.* does not apply"):
            tw.transpose(X, strategy=strategy)


@pytest.mark.parametrize(
    ("other", "error"), [(X[:5], ValueError), (np.asfortranarray(X), ValueError), (X.astype(np.float64), TypeError)]
)
def test_input_must_be_like_the_planned_one(other: Any, error: type[Exception]) -> None:
    with pytest.raises(error, match=r"^softmax: x is .*, but the plan was made for float32 \(6, 40\)"):
        tw.plan(tw.softmax, X)(other)


def test_number_of_inputs_is_checked() -> None:
    with pytest.raises(TypeError, match=r"^softmax_grad: .*it takes \(y, grad\)"):
        tw.plan(tw.softmax_grad, X, X)(X)


def misaligned_like(x: Any) -> Any:
    return np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)


@pytest.mark.parametrize(
    ("unfit", "error"),
    [
        (misaligned_like(X), TypeError),
        (X.astype(X.dtype.newbyteorder()), TypeError),
        (np.ma.masked_array(X.copy()), TypeError),
        (X.astype(np.int32), TypeError),
        (X.copy()[None], ValueError),
        (X.copy()[::-1], ValueError),
    ],
)
def test_an_array_that_is_nearly_the_planned_one_is_refused(unfit: Any, error: type[Exception]) -> None:
    plan = tw.plan(tw.softmax, X)
    with pytest.raises(error, match=r"^softmax: x "):
        plan(unfit)
    with pytest.raises(error, match=r"^softmax: out "):
        plan(X, out=unfit)


def test_out_of_a_plan_must_be_writable_and_apart_from_the_input() -> None:
    plan, frozen = tw.plan(tw.softmax, X), np.zeros_like(X)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match=r"^softmax: out is read-only"):
        plan(X, out=frozen)
    memory = np.zeros((7, 40), np.float32)
    with pytest.raises(ValueError, match=r"^softmax: out overlaps x"):
        plan(memory[:6], out=memory[1:])


def test_keywords_may_be_made_at_run_time() -> None:
    out = np.empty_like(X)
    keywords: dict[str, Any] = {"OUT".lower(): out, "X".lower(): X}
    assert tw.plan(tw.softmax, X)(**keywords) is out
    assert_same_bits(out, tw.softmax(X))


def test_a_plan_comes_only_from_planning() -> None:
    assert type(tw.plan(tw.softmax, X)) is tw.Plan
    with pytest.raises(TypeError, match=r"tilewright\.Plan"):
        tw.Plan()


def test_out_binds_the_results_strides() -> None:
    columns = np.empty_like(X, order="F")
    with pytest.raises(ValueError, match=r"^cast: out has strides \(1, 6\).*pass out to plan"):
        tw.plan(tw.cast, X, "float32")(X, out=columns)
    plan = tw.plan(tw.cast, X, "float32", out=columns)
    assert_same_bits(plan(X, out=columns), X)
    assert plan(X).strides == columns.strides
    assert_same_bits(plan(X), X)


def test_plan_for_an_out_with_gaps_needs_one() -> None:
    out = np.empty((40, 12), np.float32)[:, ::-2]
    plan = tw.plan(tw.transpose, X, out=out)
    assert_same_bits(plan(X, out=out), X.T)
    with pytest.raises(ValueError, match=r"^transpose: out is missing"):
        plan(X)


def test_plan_with_two_results() -> None:
    plan = tw.plan(tw.max_pool, IMAGES, 2, return_indices=True)
    out = (np.empty_like(POOLED), np.empty_like(WINNERS))
    assert plan(IMAGES, out=out) is out
    for y, indices in (out, plan(IMAGES)):
        assert_same_bits(y, POOLED)
        assert_same_bits(indices, WINNERS)
    with pytest.raises(TypeError, match=r"^max_pool: out is one array; it must be a tuple \(out, indices\)"):
        plan(IMAGES, out=out[0])

    reversed_out = (out[0], out[1][::-1])
    with pytest.raises(ValueError, match=r"^max_pool: indices has strides .*pass out to plan"):
        plan(IMAGES, out=reversed_out)
    plan = tw.plan(tw.max_pool, IMAGES, 2, return_indices=True, out=reversed_out)
    assert_same_bits(plan(IMAGES, out=reversed_out)[1], WINNERS)
    with pytest.raises(ValueError, match=r"^max_pool: out is missing.* int64"):
        plan(IMAGES)


def test_workspace_may_hold_anything_at_any_address() -> None:
    x = np.asfortranarray(np.tile(X, 5000))[:, ::2]
    plans = [
        tw.plan(tw.softmax, x, backend=backend, strategy=strategy)
        for backend in BACKENDS
        for strategy in tw.plan(tw.softmax, x, backend=backend).strategies
    ]
    for plan in plans:
        workspace = random_bits([plan.workspace_bytes + 3], "uint8")[3:]
        assert_same_bits(plan(x, workspace=workspace), plan(x), plan.strategy)
        if plan.workspace_bytes:
            with pytest.raises(ValueError, match=rf"^softmax: workspace .*needs {plan.workspace_bytes}"):
                plan(x, workspace=workspace[1:])


@pytest.mark.parametrize(
    ("workspace", "fault"), [(bytes(64), "read-only"), (np.empty(64)[::2], "contiguous")], ids=["bytes", "gaps"]
)
def test_unusable_workspace_is_refused(workspace: Any, fault: str) -> None:
    with pytest.raises(ValueError, match=rf"^softmax: workspace .*{fault}"):
        tw.plan(tw.softmax, X)(X, workspace=workspace)


@pytest.mark.parametrize(
    "op", [np.transpose, torch.softmax, tw.view_as, "softmax"], ids=["numpy", "torch", "view_as", "name"]
)
def test_only_operators_can_be_planned(op: Any) -> None:
    with pytest.raises(TypeError, match=r"^plan: op is .*softmax"):
        tw.plan(op, X)
