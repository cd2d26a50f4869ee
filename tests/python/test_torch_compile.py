"""torch.compile(backend="tilewright")."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import tilewright.torch as twt
from tilewright.torch._compiler.region import Region
from torch_agreement import assert_close, assert_same_outcome, tensors_in, with_gradients


@pytest.fixture
def graphs(monkeypatch):
    """The operators of each graph that was planned, after the passes and without its views."""
    torch.compiler.reset()
    torch.manual_seed(0)
    seen, translate = [], Region.translate

    def recording(*args):
        graph = translate(*args)
        nodes = [
            line.split(" = ")[1]
            for line in str(graph.optimized()).splitlines()[:-1]
            if "while planning" not in line
        ]
        names = [node.split("(")[0] for node in nodes if not node.startswith(("input", "constant"))]
        seen.append([name for name in names if name not in ("reshape", "transpose", "slice", "broadcast_to")])
        return graph

    monkeypatch.setattr(Region, "translate", recording)
    return seen


def check_compiled(function, *inputs, parameters=(), compiled=None):
    compiled = compiled or torch.compile(function, backend="tilewright", fullgraph=True)
    ours, theirs = (with_gradients(tensors_in(f(*inputs)), (*inputs, *parameters), 1) for f in (compiled, function))
    assert_same_outcome({"result": ours.pop("result")}, {"result": theirs.pop("result")}, dtype=inputs[0].dtype)
    for a, b in zip(tensors_in(ours), tensors_in(theirs), strict=True):
        assert_close(a, b, dtype=inputs[0].dtype)


def block():
    return nn.Sequential(
        nn.ZeroPad2d((1, 2, 0, 1)),
        nn.Conv2d(3, 8, 3),
        nn.ReLU(),
        nn.GroupNorm(2, 8),
        nn.SiLU(),
        nn.Tanh(),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(8, 4, 2, 2),
        nn.ReflectionPad2d(1),
        nn.LogSoftmax(1),
    )


def test_a_whole_model_is_one_graph(graphs):
    with torch.no_grad():
        check_compiled(block(), torch.randn(2, 3, 12, 12))
    assert graphs == [["conv", "group_norm", "max_pool", "conv_transpose", "pad", "log_softmax"]]


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_training(graphs, memory_format):
    model, x = block(), torch.randn(2, 3, 12, 12).contiguous(memory_format=memory_format).requires_grad_()
    check_compiled(model, x, parameters=list(model.parameters()))
    assert any("log_softmax_grad" in graph for graph in graphs)


def test_training_under_autocast(graphs):
    model = nn.Sequential(nn.Conv2d(4, 8, 3), nn.GroupNorm(2, 8))
    with torch.autocast("cpu"):
        check_compiled(
            model, torch.randn(2, 4, 8, 8).bfloat16().requires_grad_(), parameters=list(model.parameters())
        )
    assert {"conv", "group_norm"} <= set(graphs[0])


def test_options_for_other_back_ends_are_ignored(graphs):
    compiled = torch.compile(lambda x: x.softmax(0), backend="tilewright", mode="reduce-overhead")
    check_compiled(lambda x: x.softmax(0), torch.randn(3, 4), compiled=compiled)
    assert graphs == [["softmax"]]


def test_dynamic_shapes(graphs):
    def function(x):
        return functional.pad(x.transpose(0, 1).contiguous(), (x.shape[0], 1)).softmax(1).view(-1)

    compiled = torch.compile(function, backend="tilewright", dynamic=True)
    for shape in ((3, 4), (5, 7), (3, 4)):
        check_compiled(function, torch.randn(shape), compiled=compiled)
    assert len(graphs) == 2


def test_odd_calls(graphs):
    check_compiled(lambda x: functional.pad(x, (-3, 2), "reflect"), torch.randn(2, 3, 5))
    check_compiled(lambda x: functional.max_pool2d(x, 2).softmax(0), torch.randn(3, 6, 6))
    check_compiled(lambda x: x.softmax(0), torch.randn(()))
    check_compiled(lambda x: functional.pad(x, (1, 1), value=3), torch.arange(6))


@pytest.mark.parametrize("backend", ["tilewright", "aot_eager"])
def test_together_with_the_routes(graphs, backend):
    model, x = block(), torch.randn(2, 3, 12, 12, requires_grad=True)
    with twt.enabled(only_if_faster=False):
        check_compiled(model, x, compiled=torch.compile(model, backend=backend, fullgraph=True))
    assert bool(graphs) == (backend == "tilewright")


@pytest.mark.filterwarnings("error:.*autograd kernel")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_compiling_on_both_sides_of_the_switch(mode):
    def function(x):
        return functional.max_pool2d(functional.pad(x, (1, 1, 1, 1), "circular"), 2).norm(dim=1)

    x = torch.randn(2, 3, 6, 6, requires_grad=True)
    for switch in (twt.disable, twt.enable, twt.disable):
        switch()
        torch.compiler.reset()
        with mode():
            check_compiled(function, x)


def test_a_fill_value_that_overflows_stays_a_mistake(graphs):
    def padded(x, value):
        return functional.pad(x, (1, 1), value=value).softmax(0)

    x = torch.zeros(3, dtype=torch.float16)
    with pytest.raises(RuntimeError, match="without overflow"):
        torch.compile(padded, backend="tilewright")(x, -1e9)
    check_compiled(lambda x: padded(x, -float("inf")), x)
    assert graphs == [["pad", "softmax"]]


def test_tangents_pass_through_a_region(graphs):
    x = torch.randn(3, 4)
    compiled = torch.compile(lambda x: x.softmax(0), backend="tilewright")
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x.cos())
        assert_close(*(forward_ad.unpack_dual(y).tangent for y in (compiled(dual), dual.softmax(0))))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"precison": "direct"}, "options has 'precison'"),
        ({"precision": "fast"}, "is 'fast'"),
        ({"freeze": "no"}, "freeze is 'no'"),
    ],
)
def test_an_unknown_option_is_named(graphs, options, words):
    with pytest.raises(RuntimeError, match=words):
        torch.compile(lambda x: x.softmax(0), backend="tilewright", options=options)(torch.ones(2))


class Decoder(nn.Module):
    """Its attention is spelt out, and so are its norm and its GELU."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.ModuleList(nn.Linear(16, 16) for _ in range(5)) for _ in range(3))

    def forward(self, x, caches):
        grown = []
        for (query, key, out, up, down), cache in zip(self.layers, caches, strict=True):
            grown.append(torch.cat([cache, key(x)], 1))
            x = x + out((query(x) @ grown[-1].mT / 4).softmax(-1) @ grown[-1])
            y = up((x - x.mean(-1, keepdim=True)) / (x.var(-1, keepdim=True, correction=0) + 1e-5).sqrt())
            x = x + down(0.5 * y * (1 + torch.erf(y / 2**0.5)))
        return x, grown


@torch.no_grad()
def test_a_growing_cache_is_planned_once_a_step_for_all_layers(graphs):
    model, x, caches = Decoder(), torch.randn(2, 1, 16), [torch.randn(2, 5, 16) for _ in range(3)]
    compiled = torch.compile(model, backend="tilewright", options={"freeze": True})
    for _ in range(4):
        graphs.clear()
        expected = model(x, caches)
        x, caches = compiled(x, caches)
        torch.testing.assert_close((x, caches), expected, rtol=1e-4, atol=1e-4)
    assert graphs == [["attention"]]


@torch.no_grad()
def test_what_is_spelt_out_is_recognised(graphs):
    model, caches = Decoder(), [torch.randn(2, 5, 16) for _ in range(3)]
    check_compiled(lambda x: model(x, caches), torch.randn(2, 3, 16))
    assert set(graphs[0]) == {"matmul", "concat", "attention", "layer_norm"}


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_pytorchs_fused_transformer_layers(graphs, norm_first):
    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True, norm_first=norm_first).eval()
    x, padding, causal = (
        torch.randn(2, 5, 16),
        torch.arange(5) >= torch.tensor([[5], [3]]),
        torch.ones(5, 5).triu(1) > 0,
    )
    check_compiled(lambda x: (layer(x), layer(x, None, padding), layer(x, causal, padding)), x)
    check_compiled(lambda x: layer.self_attn(x, x, x, padding), x)
    assert graphs[0].count("attention") == 3
    assert not any(graph.declined for graph in twt.report().graphs)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("how", [{"mode": "nearest", "scale_factor": 1.5}, {"mode": "bilinear", "size": (9, 4)}])
def test_resizing_stays_one_operator(graphs, dynamic, how):
    def function(x):
        return functional.interpolate(x, **how)

    compiled = torch.compile(function, backend="tilewright", dynamic=dynamic)
    for shape in ((2, 3, 5, 7), (2, 3, 6, 4)):
        check_compiled(function, torch.randn(shape), compiled=compiled)
        x = torch.randn(shape, requires_grad=True)
        assert_close(*(torch.autograd.grad(run(x).square().sum(), x)[0] for run in (compiled, function)))
    assert graphs[0] == ["resize"]


def test_random_draws_and_mutations_keep_their_order(graphs):
    def function(x, state):
        first = (x @ x).softmax(0) + torch.rand_like(x)
        state.add_(first)
        second = functional.dropout(first @ state, 0.5) * torch.randn(4)
        state[0].mul_(2)
        return second @ state

    outcomes = []
    for run in (function, torch.compile(function, backend="tilewright")):
        torch.manual_seed(1)
        x, state = torch.randn(4, 4), torch.randn(4, 4)
        outcomes.append((run(x, state), state, torch.rand(1)))
    torch.testing.assert_close(*outcomes)
    assert "it draws random numbers" in str(twt.report())


def test_results_that_are_views_of_each_other_stay_so(graphs):
    y, row, copy = torch.compile(lambda x: (y := x.softmax(0), y[1], y.clone()), backend="tilewright")(
        torch.ones(3, 4)
    )
    y.zero_()
    assert not row.any()
    assert copy.all()
    assert graphs


def test_an_index_out_of_range_raises_pytorchs_error(graphs):
    compiled = torch.compile(lambda table, i: functional.embedding(i, table).softmax(0), backend="tilewright")
    for index in (-1, 3):
        with pytest.raises(IndexError, match="index out of range in self"):
            compiled(torch.ones(3, 2), torch.tensor([0, index]))
    assert sum(twt.report().graphs[0].refusals.values()) == 2


def test_checkpointing_around_a_batch_norm(graphs):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
    check_compiled(
        lambda x: checkpoint(model, x, use_reentrant=False), torch.randn(2, 3, 6, 6), parameters=[model[0].weight]
    )


@torch.no_grad()
def test_plans_are_evicted_one_at_a_time(graphs, monkeypatch):
    monkeypatch.setattr("tilewright.torch._compiler.region._MOST_PLANS", 8)
    compiled = torch.compile(lambda x: x.softmax(0), backend="tilewright", dynamic=True)
    for length in [*range(2, 11)] * 4:
        compiled(torch.ones(length))
    assert 9 < len(graphs) < 24


@torch.no_grad()
def test_threads_share_a_model(graphs):
    model, xs = block().eval(), [torch.randn(2, 3, 12 + i % 3, 16) for i in range(24)]
    compiled = torch.compile(model, backend="tilewright", dynamic=True, options={"freeze": True})
    compiled(xs[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(torch.no_grad()(compiled), xs))
    torch.testing.assert_close(results, [model(x) for x in xs], rtol=1e-4, atol=1e-4)
    assert len(graphs) == 3


@torch.no_grad()
def test_the_report_and_the_profiler_name_what_ran(graphs):
    compiled = torch.compile(lambda x: (x @ x).cumsum(0).softmax(1), backend="tilewright")
    compiled(torch.ones(3, 3))
    with torch.profiler.profile() as profile:
        compiled(torch.ones(3, 3))
    assert {"tilewright::matmul", "aten::cumsum", "tilewright::softmax"} <= {
        event.key for event in profile.key_averages()
    }
    (graph,) = twt.report().graphs
    assert (graph.regions, graph.taken) == (2, {"mm": 1, "_softmax": 1})
    assert __file__ in graph.name
    assert "cumsum: 0 taken; 1 left: we have no such operator" in str(twt.report())
