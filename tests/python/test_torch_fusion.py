"""Through torch.compile, the work around a convolution moves into it."""

import pytest
import torch
from torch import nn

from tilewright.torch._compiler.region import Region
from torch_agreement import assert_close


@pytest.fixture
def check(monkeypatch):
    """Compares a compiled model with the plain one, and returns each step's operator and problem."""
    torch.compiler.reset()
    torch.manual_seed(0)
    steps, plan_of = [], Region._plan

    def recording(region, key, frozen, args):
        plan = plan_of(region, key, frozen, args)
        steps.extend((op, problem) for op, _, problem, _ in plan.profile(*(args[i] for i in frozen.varying)))
        return plan

    def run(model, x, *, freeze=True):
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.add_(torch.randn_like(parameter), alpha=0.1)
            compiled = torch.compile(model, backend="tilewright", fullgraph=True, options={"freeze": freeze})
            assert_close(compiled(x), model(x))
        return steps

    monkeypatch.setattr(Region, "_plan", recording)
    return run


def convolutions(steps):
    return [problem for op, problem in steps if op.startswith("conv")]


@pytest.mark.parametrize("images", [1, 2])
def test_an_instance_norm_joins_the_convolutions_on_both_sides(check, images):
    model = nn.Sequential(
        nn.Conv3d(1, 32, 3, padding=1),
        nn.InstanceNorm3d(32, affine=True),
        nn.LeakyReLU(),
        nn.Conv3d(32, 32, 3, padding=1),
    )
    steps = check(model, torch.randn(images, 1, 8, 16, 16))
    first, second = convolutions(steps)
    assert "statistics" in first
    assert "prologue leaky_relu" in second
    assert not any(op.endswith("norm") for op, _ in steps)


@pytest.mark.parametrize("freeze", [True, False])
def test_a_decoder_block_is_only_convolutions(check, freeze):
    model = nn.Sequential(
        nn.Upsample(scale_factor=2),
        nn.Conv2d(32, 32, 3, padding=1),
        nn.GroupNorm(8, 32),
        nn.SiLU(),
        nn.Conv2d(32, 32, 3, padding=1, padding_mode="reflect"),
    )
    steps = check(model, torch.randn(1, 32, 48, 48), freeze=freeze)
    first, second = convolutions(steps)
    assert "transposed" in first
    assert "prologue silu" in second
    assert "pads" in second
    assert not {"resize", "group_norm"} & {op for op, _ in steps}


class Snake(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(1, channels, 1))

    def forward(self, x):
        return x + (self.alpha + 1e-9).reciprocal() * torch.sin(self.alpha * x).pow(2)


def test_snake_is_applied_while_staging(check):
    steps = check(nn.Sequential(Snake(32), nn.Conv1d(32, 32, 3, padding=1)), torch.randn(2, 32, 500))
    assert [op for op, _ in steps] == ["conv"]
