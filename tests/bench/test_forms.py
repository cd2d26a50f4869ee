"""Every form of every entrant gives right answers, on the workloads shrunk to a few elements."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from bench import workloads
from bench.contest import fault_of
from bench.families import families, operator_of
from bench.ours import our_forms
from bench.peers import PEERS
from bench.pooling import Window
from bench.random_cases import random_cases
from bench.workloads import Case


def shrunk(case):
    def shrink(shape):
        if len(shape) > 12:
            return [2 if axis % 2 else 1 for axis in range(len(shape))]
        return [length if length <= 3 else 4 + length % 3 for length in shape]

    args = {name: shrink(value) if name == "shape" else value for name, value in case.args.items()}
    shape = shrink(case.shape)
    if "s" in args:  # A real inverse's, which keeps the parity of its last length.
        *others, half = (shape[axis] for axis in args["axes"])
        args["s"] = [*others, 2 * (half - 1) + args["s"][-1] % 2]
    if "pads" in args:
        args["pads"] = [[max(-1, min(pad, 3)) for pad in pair] for pair in args["pads"]]
    if case.weight:
        groups = args["groups"] = min(args.get("groups", 1), 16)
        shrunk_weight = [min(case.weight[0] // case.args.get("groups", 1), 16) * groups, min(case.weight[1], 16)]
        shape[1] = shrunk_weight[0] if "transpose" in case.op else shrunk_weight[1] * groups
        return replace(case, shape=shape, weight=shrunk_weight + case.weight[2:], args=args)
    if "groups" in args:
        args["groups"] = min(args["groups"], 2)
        shape[1] = args["groups"] * min(case.shape[1] // case.args["groups"], 8)
    if "kernel" in args:
        window = Window.of(case)
        shape[1] = min(case.shape[1], 16)  # Whole blocks of channels, for which some peers have other kernels.
        shape[2:] = map(min, window.lengths, np.add(window.spans, window.stride).tolist())
    return replace(case, shape=shape, args=args)


CASES = [
    shrunk(case)
    for path in (workloads.STANDARD_WORKLOADS, workloads.EXTRA_WORKLOADS)
    for case in workloads.load(path)
]
# What the workloads lack: other modes and memory orders, crops beside pads, and windows that differ by axis.
CASES += [
    Case(f"{op}/{mode}-{number}-{channels_last}", op, shape, "float32", {"pads": pads, "mode": mode}, channels_last)
    for op in ("pad", "pad_grad")
    for mode in ("constant", "reflect", "symmetric", "edge", "circular")
    for number, (shape, pads) in enumerate(
        [([2, 3, 5, 6], [[0, 0], [0, 0], [1, 3], [2, 0]]), ([2, 3, 7], [[0, 0], [1, 2], [-2, 3]])]
    )
    for channels_last in (False, True)
    if mode != "circular" or np.min(pads) >= 0  # The peers crop before they wrap, which is another result.
]
CASES += [
    Case(
        f"{family}/{len(shape)}-{dtype}-{channels_last}",
        family.removesuffix("_values"),
        shape,
        dtype,
        args,
        channels_last,
    )
    for family in ("max_pool", "max_pool_values", "max_pool_grad", "max_pool_grad_with_argmax")
    for shape, args in [
        ([2, 3, 12], {"kernel": 3, "stride": 2, "ceil_mode": True}),
        ([2, 16, 8, 9], {"kernel": [3, 2], "stride": [2, 1], "padding": [1, 0], "dilation": [1, 2]}),
        ([2, 5, 3, 4, 2], {"kernel": [3, 4, 2]}),
    ]
    for dtype in ("float32", "float16")
    for channels_last in (False, True)
]
CASES += [
    Case(f"{op}/{p}-{axes}", op, [3, 4, 5], "float32", {"p": p, "axes": axes})
    for op in ("lp_norm", "lp_norm_grad")
    for p in (1, 3, -2, "inf", "-inf")
    for axes in ([0, 2], [-1], None)
]
CASES += [
    Case(f"{op}/{activation}-{dtype}", op, [2, 6, 3, 4, 2], dtype, {"groups": 3, "activation": activation}, True)
    for op in ("group_norm", "group_norm_grad")
    for activation in ("relu", "silu")
    for dtype in ("float32", "float64")
]
CASES += [
    Case(f"{op}/{len(shape)}-{dtype}-{channels_last}", op, shape, dtype, args, channels_last, weight)
    for op, dtype in [
        *(
            (op, dtype)
            for op in ("conv", "conv_transpose", "conv_input_grad", "conv_weight_grad")
            for dtype in ("float32", "bfloat16")
        ),
        ("quantized_conv_transpose", "int8"),
    ]
    for shape, weight, args in [
        ([2, 6, 9], [6, 3, 3], {"stride": 2, "groups": 2}),
        ([2, 4, 8, 7], [4, 4, 3, 2], {"stride": [2, 1], "padding": [1, 0], "dilation": [1, 2]}),
    ]
    for channels_last in (False, True)
]
CASES += [
    Case(
        f"fft/{name}-{dtype}-{norm}", f"fft.{name}", [2, 3, 17, 4], dtype, {"axes": axes, "norm": norm}, row_gap=gap
    )
    for name, dtypes in [
        ("fftn", ["complex128", "float32"]),
        ("ifftn", ["complex64", "complex128"]),
        ("rfftn", ["bfloat16", "float64"]),
        ("irfftn", ["complex64", "complex128"]),
    ]
    for dtype in dtypes
    for axes, norm, gap in [([-2], "forward", 0), ([3, 1], "ortho", 0), ([1, 3], None, 3)]
]


def smallest_random_cases():
    """Of the families that draw their own, whose arguments `shrunk` does not know."""
    drawing = {family.name for family in families() if family.draw}
    cases = [case for case in random_cases(300) if case.id.split("/")[0] in drawing]
    cases.sort(key=lambda case: math.prod(case.shape) * math.prod(case.weight or [1]))
    for op in sorted({case.op for case in cases}):
        yield from [case for case in cases if case.op == op and case.dtype == "float32"][:2]


CASES += smallest_random_cases()


@pytest.fixture
def tame_int8_weights(monkeypatch):
    """Without VNNI, the peers saturate pairs of products, or halve the weights. Neither harms small even ones."""
    original = Case.random_weight

    def random_weight(case):
        weight = original(case)
        return weight // 4 * 2 if weight.dtype == np.int8 else weight

    monkeypatch.setattr(Case, "random_weight", random_weight)


@cache
def load_peer(name):
    try:
        return PEERS[name](1)
    except ImportError as error:
        pytest.skip(f"{name} is unavailable: {error}")


@pytest.mark.usefixtures("tame_int8_weights")
@pytest.mark.parametrize(
    ("name", "op"), sorted({(name, case.op) for case in CASES for name in operator_of(case).forms})
)
def test_peer(name, op):
    faults = {}
    for case in (case for case in CASES if case.op == op and name in operator_of(case).forms):
        task = operator_of(case).prepare(replace(case, offset=0))  # Some peers are wrong far from zero.
        for form in operator_of(case).forms[name](load_peer(name), task):
            faults[case.id, form.name] = fault_of(form, task, strict=False)
    assert faults, "the peer declined every case"
    assert {key: fault for key, fault in faults.items() if fault} == {}


@pytest.mark.parametrize("op", sorted({case.op for case in CASES}))
def test_ours(op):
    for case in (case for case in CASES if case.op == op):
        task = operator_of(case).prepare(case)
        for form in our_forms(task)[1]:
            assert fault_of(form, task, strict=True) is None, (case.id, form.name)
