"""The convolutions' epilogues, against PyTorch in float64."""

from typing import Any

import numpy as np
import pytest
import torch

import tilewright as tw
from accuracy import assert_accurate
from convolutions import pick, random_case, scatter
from support import Operator, assert_same_bits, every_way

PROMISE = 2e-5


def residual_block(y: Any, shortcut: Any) -> Any:
    return (y + shortcut).relu()


def gated(y: Any, gate: Any, shift: Any) -> Any:
    return y * gate.sigmoid() + shift


def squashed(y: Any) -> Any:
    return y.tanh()


@pytest.mark.parametrize("op", [tw.conv, tw.conv_transpose], ids=lambda op: op.__name__)
@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_torch(op: Operator, seed: int) -> None:
    rng = np.random.default_rng(seed)
    case = random_case(rng, op is tw.conv_transpose)
    shapes = case.x_shape, case.weight_shape, (case.out_channels,)
    x, weight, bias = (rng.standard_normal(shape, np.float32) for shape in shapes)
    sums = case.in_layout(case.exact(x, weight, bias))
    formula, count = pick(rng, (residual_block, 1), (gated, 2), (squashed, 0))
    operands = []
    for _ in range(count):
        shape = [pick(rng, length, length, 1) for length in sums.shape[pick(rng, 0, 0, 1, 2) :]]
        operands.append(rng.standard_normal(shape, np.float32))
    activation = pick(rng, None, "relu")

    activated = np.maximum(sums, 0) if activation else sums
    expected = formula(*(torch.tensor(array, dtype=torch.float64) for array in (activated, *operands))).numpy()
    size = case.in_layout(case.exact(abs(x), abs(weight), abs(bias))) + sum(map(np.abs, operands))
    epilogue = (formula, *(scatter(rng, operand) for operand in operands))
    arrays = scatter(rng, case.in_layout(x)), weight, bias
    for label, result in every_way(op, *arrays, activation=activation, epilogue=epilogue, **case.options()):
        assert_accurate(result, expected, label, size, promise=PROMISE)


def test_a_plan_with_a_constant_weight_takes_another_residual() -> None:
    rng = np.random.default_rng(0)
    x, first, second = rng.standard_normal((3, 1, 6, 6, 24), np.float32)
    weight, bias = rng.standard_normal((24, 24, 1, 1), np.float32), rng.standard_normal(24, np.float32)
    options: dict[str, Any] = {"layout": "channels_last"}
    plan = tw.plan(tw.conv, x, weight, bias, epilogue=(residual_block, first), constant_weight=True, **options)
    assert_same_bits(plan(x, second), np.maximum(tw.conv(x, weight, bias, **options) + second, 0))


def test_a_result_that_overlaps_the_residual_is_refused() -> None:
    x, weight, shortcut = np.ones((1, 2, 3)), np.ones((2, 2, 1)), np.ones((1, 2, 3))
    with pytest.raises(ValueError, match="overlap"):
        tw.conv(x, weight, epilogue=(residual_block, shortcut), out=shortcut)
    assert (shortcut == 1).all()


def test_an_operand_must_broadcast_to_the_result() -> None:
    with pytest.raises(ValueError, match=r"conv: .*\(1, 2, 4\).*\(1, 2, 3\)"):
        tw.conv(np.ones((1, 2, 3)), np.ones((2, 2, 1)), epilogue=(residual_block, np.ones((1, 2, 4))))


def test_ascend_refuses_an_epilogue() -> None:
    x = np.ones((1, 16, 16), np.float16)
    with pytest.raises(NotImplementedError, match="epilogue"):
        tw.conv(x, np.ones((16, 16, 1), np.float16), epilogue=(residual_block, x), backend="ascend910b-sim")
