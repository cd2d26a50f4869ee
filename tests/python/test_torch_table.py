"""The compiler's table of ATen operators, on PyTorch's own samples.

Each sample is traced and partitioned as a model is, but without Dynamo, which would take a tenth of a second.
"""

import copy
import warnings

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from tilewright.torch._compiler import partition
from tilewright.torch._compiler.backend import Options, compile_graph
from tilewright.torch._compiler.table import TABLE
from tilewright.torch._compiler.tracing import tracing_our_way
from tilewright.torch._report import COMPILED
from torch_agreement import assert_same_outcome, op_infos, tensors_in

FUNCTIONAL = """
    adaptive_avg_pool2d adaptive_avg_pool3d avg_pool2d avg_pool3d batch_norm conv1d conv2d conv_transpose2d elu
    embedding gelu glu group_norm hardsigmoid hardswish hardtanh instance_norm interpolate layer_norm leaky_relu
    linear max_pool2d max_pool3d mish pad pixel_shuffle pixel_unshuffle prelu relu scaled_dot_product_attention
    silu softplus
"""
OTHERS = """
    __getitem__ _softmax_backward_data abs add addcdiv addcmul addmm all amax amin any arange as_strided baddbmm
    bitwise_and bitwise_not bitwise_or bmm cat ceil char clamp clamp_max clamp_min clone cos div dot eq erf exp
    expand expm1 fill flip floor full full_like gather ge gt half index_select isinf isnan le linalg.vector_norm
    log log1p log_softmax logical_and logical_not logical_or lt masked_fill matmul max maximum mean min minimum mm
    mul mv nan_to_num ne neg new_full new_ones new_zeros ones ones_like permute pow reciprocal repeat roll round
    rsqrt rsub scalar_tensor select select_scatter sigmoid sign sin slice slice_scatter softmax split
    split_with_sizes sqrt squeeze stack std sub sum t tanh transpose tril triu trunc unbind unsqueeze var var_mean
    view where zeros zeros_like
"""
NAMES = [*(f"nn.functional.{name}" for name in FUNCTIONAL.split()), *OTHERS.split()]
MOST_SAMPLES = {torch.float32: 24, torch.bfloat16: 4, torch.int64: 4, torch.bool: 3}


@pytest.fixture(autouse=True)
def takes_any_work(monkeypatch):
    monkeypatch.setattr(partition, "_is_worth_a_plan", lambda _: True)
    torch.compiler.reset()
    torch.manual_seed(0)


def check(function, *args, label="", dtype=None):
    """Returns the operators that were taken. A last product makes a region of even a view or a constant."""
    leaves, tree = pytree.tree_flatten(args)
    inputs = [*tensors_in(leaves), torch.ones((), dtype=torch.bool)]

    def flat(*tensors):
        given = iter(tensors)
        args = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        return [y * tensors[-1] for y in tensors_in(function(*pytree.tree_unflatten(args, tree)))]

    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        expected = flat(*copy.deepcopy(inputs))
        with tracing_our_way(), torch._dispatch.python.enable_python_dispatcher():
            module = make_fx(flat, tracing_mode="fake")(*inputs)
        actual = compile_graph("sample", "inference", Options(), module, [])(copy.deepcopy(inputs))
        # The traced strides are not always those of an eager call.
        actual, expected = ([y.contiguous() for y in results] for results in (actual, expected))
    assert_same_outcome({"result": actual}, {"result": expected}, label, dtype)
    assert not COMPILED[-1].refusals, label
    return {node.target for node in module.graph.nodes if node.target in TABLE and not COMPILED[-1].declined}


@pytest.mark.parametrize("name", NAMES)
def test_samples_agree(name):
    taken = set()
    for info in op_infos(name):
        for dtype in MOST_SAMPLES.keys() & info.supported_dtypes("cpu"):
            samples = [s for s in info.sample_inputs("cpu", dtype) if not s.kwargs.get("dropout_p")]
            if name == "__getitem__":
                samples = [s for s in samples if all(x.dtype != torch.bool for x in tensors_in(s.args))]
            for sample in samples[:: len(samples) // MOST_SAMPLES[dtype] | 1]:
                call = lambda x, args, kwargs: info.op(x, *args, **kwargs)  # noqa: B023, E731
                label = f"{info.full_name} {dtype} {sample.summary()}"
                taken |= check(call, sample.input, sample.args, sample.kwargs, label=label, dtype=dtype)
    assert taken


SPECIAL = torch.tensor([0.0, -0.0, 1, -1, 0.5, -2.5, 30, -30, torch.inf, -torch.inf, torch.nan])


@pytest.mark.parametrize(
    "function",
    [
        *(lambda x, p=p: x**p for p in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.5)),
        lambda x: 2**x,
        lambda x: x.clamp(1, -1),
        lambda x: x.maximum(x.flip(0)),
        lambda x: x.sign() + x.relu(),
        lambda x: x.nan_to_num(0, 0, 0).mul(10).to(torch.uint8),
        lambda x: x.bfloat16() == 0.1 * 5.001,
        lambda x: torch.arange(11) > x,
        lambda x: (x > 0) + (x < 1),
        lambda x: torch.nn.functional.softplus(x, 2, 1),
        lambda x: torch.nn.functional.softplus(x, 0),
        lambda x: torch.nn.functional.selu(x),
        lambda x: x.half() + x[6] * 1e4,
    ],
)
def test_special_values_agree(function):
    assert check(function, SPECIAL)


def test_weight_norm_agrees():
    assert check(torch._weight_norm, torch.randn(4, 3, 5), torch.randn(4, 1, 1), 0)
