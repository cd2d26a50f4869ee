"""Compiled models whose weights change, are frozen, or lie at odd addresses."""

import gc
import weakref

import pytest
import torch
from torch import nn

import tilewright.torch as twt
from torch_agreement import assert_close

X = torch.linspace(-1, 1, 2 * 3 * 64).view(2, 3, 8, 8)


@pytest.fixture(autouse=True)
def inference():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def network():
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(2), nn.Linear(36, 20))
    model[1].running_mean.normal_()
    return model.eval()


def compiled(model, freeze):
    return torch.compile(model, backend="tilewright", options={"freeze": freeze})


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model[0].weight.data.mul_(0.5),
        lambda model: model[4].weight.detach().numpy().fill(2),
        lambda model: setattr(model[4].weight, "data", torch.randn(20, 36)),
        lambda model: setattr(model[0], "weight", nn.Parameter(torch.randn(16, 3, 3, 3))),
        lambda model: model[1].running_var.data.add_(3),
    ],
)
def test_by_default_weights_may_change_by_any_means(change):
    model = network()
    run = compiled(model, False)
    run(X)
    change(model)
    assert_close(run(X), model(X))


def test_a_layer_may_assign_to_its_weight():
    class Pruned(nn.Conv2d):
        def forward(self, x):
            self.weight.data *= torch.ones(3, 3).tril()
            return super().forward(x)

    for freeze in (False, True):
        layer = Pruned(3, 4, 3)
        result = compiled(layer, freeze)(X)
        assert not layer.weight.triu(1).any()
        assert_close(result, layer(X))


def test_frozen_weights_are_read_once():
    model = network()
    run = compiled(model, True)
    before = run(X)
    assert_close(before, model(X))
    model[0].weight.data.zero_()
    assert torch.equal(run(X), before)


def test_frozen_instances_of_one_module_keep_their_own_weights_and_free_them():
    models = [network(), network()]
    for model in models * 2:
        assert_close(compiled(model, True)(X), model(X))
    assert len(twt.report().graphs) == 1
    # The first stays among the compiler's example inputs.
    storage = weakref.ref(model[0].weight.untyped_storage())
    del model, models
    gc.collect()
    assert storage() is None


def test_a_checkpoint_that_is_loaded_later_is_frozen_anew():
    model = network()
    run = compiled(model, True)
    run(X)
    model.load_state_dict(network().state_dict())
    assert_close(run(X), model(X))


@torch.inference_mode()
def test_buffers_and_attributes_that_hold_state_are_not_frozen():
    class Counting(nn.Linear):
        def forward(self, x):
            return super().forward(x) * self.steps.exp() + self.offset.sin()

    model = Counting(8, 8)
    model.register_buffer("steps", torch.zeros(8))
    model.offset = torch.zeros(8)
    run = compiled(model, True)
    for _ in range(3):
        model.steps.add_(1)
        model.offset.numpy()[:] += 2
        assert_close(run(X), model(X))


@pytest.mark.parametrize("freeze", [False, True])
def test_weights_at_odd_addresses_are_ours_too(freeze):
    model = network()
    for weight in model.parameters():
        memory = torch.frombuffer(bytearray(weight.numel() * 4 + 1), dtype=torch.float32, offset=1)
        weight.data = memory.view_as(weight).copy_(weight)
    assert_close(compiled(model, freeze)(X), model(X))
    (graph,) = twt.report().graphs
    assert (graph.declined, graph.refusals) == ({}, {})


@pytest.mark.parametrize("freeze", [False, True])
def test_bfloat16_and_autocast(freeze):
    model = network()
    exact = model(X)
    with torch.autocast("cpu"):
        assert_close(compiled(model, freeze)(X), exact.bfloat16())
    assert_close(compiled(model.bfloat16(), freeze)(X.bfloat16()), exact.bfloat16())
