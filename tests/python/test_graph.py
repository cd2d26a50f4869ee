"""tilewright.Graph. The passes themselves are tested in C++."""

import contextlib
import gc

import numpy as np
import pytest
import torch

import tilewright as tw
from support import BACKENDS

RNG = np.random.default_rng(0)
IMAGES = RNG.standard_normal((2, 4, 6, 6), np.float32)
WEIGHT = RNG.standard_normal((4, 4, 3, 3), np.float32)
BIAS = RNG.standard_normal(4, np.float32)


def block(x):
    y = tw.conv(tw.pad(x, ((0, 0), (0, 0), (1, 1), (2, 0))), WEIGHT, BIAS)
    y, mean, _ = tw.group_norm(tw.activate(y, "relu"), 2, bias=BIAS, return_stats=True)
    y = tw.transpose(tw.transpose(tw.activate(y, "silu"), (0, 2, 3, 1)), (0, 3, 1, 2))
    return tw.fft.rfft2(tw.max_pool(y, 2)), mean


def graph_of(function, *arrays):
    graph = tw.Graph()
    results = function(*map(graph.input_like, arrays))
    graph.output(*(results if isinstance(results, tuple) else (results,)))
    return graph


def operators_of(graph):
    return [line.split(" = ")[1].split("(")[0] for line in str(graph).splitlines() if "(" in line.split(" -> ")[0]]


@pytest.mark.parametrize("passes", [None, [], ["fold_pads"]])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_same_code_runs_on_arrays_and_on_values(passes, backend):
    results = graph_of(block, IMAGES).plan(passes, backend=backend)(IMAGES)
    for result, expected in zip(results, block(IMAGES), strict=True):
        np.testing.assert_allclose(result, expected, atol=2e-5, strict=True)


def test_passes_leave_the_graph_as_it_was():
    graph = graph_of(block, IMAGES)
    assert operators_of(graph.optimized()) == ["conv", "group_norm", "max_pool", "rfftn"]
    assert len(operators_of(graph)) == 9
    assert operators_of(graph.optimized(tw.Graph.passes())) == operators_of(graph.optimized())


def test_two_quantizers_become_outputs_of_their_convolution():
    def function(x):
        (sums,) = tw.quantized_conv_transpose(x, (WEIGHT * 9).astype(np.int8), outputs=tw.Output("int32"))
        return tw.quantize(sums, tw.Output("int8", 0.1)), tw.quantize(sums, tw.Output("float16", relu=True))

    x = (IMAGES * 9).astype(np.int8)
    graph = graph_of(function, x)
    assert operators_of(graph.optimized()) == ["quantized_conv_transpose"]
    for result, expected in zip(graph.plan()(x), function(x), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


def test_values_inputs_by_name_out_and_workspace():
    graph = tw.Graph()
    y, grad = graph.input((2, 3), name="y"), graph.input((2, 3), strides=(1, 2), name="grad")
    result = graph.permute(graph.relu(tw.softmax_grad(graph.silu(y), grad)), (1, 0))
    assert (result.shape, result.dtype, grad.strides) == ((3, 2), "float32", (1, 2))
    graph.output(result)
    out = torch.zeros(3, 4)[:, ::2]
    plan = graph.plan(out=out)
    del graph, y, grad, result
    gc.collect()
    y, grad = torch.rand(2, 3), torch.randn(3, 2).T
    assert plan(grad=grad, y=y, out=out, workspace=np.empty(plan.workspace_bytes, np.uint8)) is out
    torch.testing.assert_close(out, tw.softmax_grad(torch.nn.functional.silu(y), grad).relu().T)
    assert "softmax_grad" in plan.explain()


def test_constants_are_copied():
    weight = WEIGHT.copy()
    graph = graph_of(lambda x: tw.conv(x, weight), IMAGES)
    weight[...] = 0
    np.testing.assert_array_equal(graph.plan()(IMAGES), tw.conv(IMAGES, WEIGHT))


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda graph, x: tw.softmax(x, 7), ValueError, "axis is 7"),
        (lambda graph, x: tw.softmax(x, out=IMAGES), TypeError, "out"),
        (lambda graph, x: tw.softmax(x, strategy="rows"), TypeError, "strategy"),
        (lambda graph, x: tw.softmax_grad(x, tw.Graph().input_like(IMAGES)), ValueError, "another graph"),
        (lambda graph, x: tw.conv(x, "weight"), TypeError, "weight"),
        (lambda graph, x: tw.conv(x, WEIGHT[:, :3]), ValueError, "weight"),
        (lambda graph, x: graph.output(x, tw.Graph().input(1)), ValueError, "another graph"),
        (lambda graph, x: graph.input((-1,)), ValueError, "negative"),
        (lambda graph, x: graph.constant(np.array(["text"])), TypeError, "graph"),
        (lambda graph, x: graph.plan(["fuse"]), ValueError, "fold_pads"),
        (lambda graph, x: graph.plan("fold_pads"), TypeError, "list of names"),
        (lambda graph, x: graph.plan()(IMAGES[:1]), ValueError, "the plan was made for"),
        (lambda graph, x: graph.plan()(), TypeError, "x0"),
        (lambda graph, x: graph.plan(out=IMAGES[0]), ValueError, "out"),
        (lambda graph, x: tw.Graph().plan(), ValueError, "no input"),
    ],
)
def test_mistakes_are_named_and_change_nothing(mistake, error, words):
    graph = tw.Graph()
    x = graph.input_like(IMAGES)
    graph.output(graph.relu(x))
    before = str(graph.optimized())
    with pytest.raises(error, match=words):
        mistake(graph, x)
    assert str(graph.optimized()) == before


def test_an_array_may_stand_on_either_side_of_a_product():
    weight = np.arange(9, dtype=np.float32).reshape(3, 3)
    graph = tw.Graph()
    graph.output(weight @ graph.input((3, 3)) @ weight)
    np.testing.assert_array_equal(graph.plan()(weight.T.copy()), weight @ weight.T @ weight)


def test_reshapes_slices_and_an_output_with_strides():
    graph = tw.Graph()
    graph.output(graph.input_like(IMAGES).slice(-1, -2, 0, -2).reshape((4, -1)), strides=(1, 4))
    result = graph.plan()(IMAGES)
    np.testing.assert_array_equal(result, IMAGES[..., -2:0:-2].reshape(4, -1))
    assert result.flags.f_contiguous


def test_a_constant_may_serve_several_graphs_and_keeps_what_it_borrows_alive():
    weight = tw.Constant(WEIGHT.copy(), copy=False)
    plans = [graph_of(lambda x: tw.conv(x, weight), images).plan() for images in (IMAGES, IMAGES[:1])]  # noqa: F821
    del weight
    gc.collect()
    np.testing.assert_allclose(plans[1](IMAGES[:1]), tw.conv(IMAGES[:1], WEIGHT), atol=2e-5)


def test_a_plan_times_and_traces_its_steps():
    plan = graph_of(block, IMAGES).plan()
    steps = plan.profile(IMAGES)
    assert [step[0] for step in steps] == ["conv", "group_norm", "max_pool", "rfftn"]
    assert all(seconds > 0 for *_, seconds in steps)

    events = []

    @contextlib.contextmanager
    def around(name):
        events.append(name)
        yield
        events.append("end")

    np.testing.assert_array_equal(plan.traced(around, IMAGES)[0], plan(IMAGES)[0])
    assert events[:3] == ["conv", "end", "group_norm"]
