"""Every form of every entrant gives right answers, on the workloads shrunk to a few elements."""

from dataclasses import replace
from functools import cache

import pytest

from bench import workloads
from bench.contest import fault_of
from bench.families import families_by_operator
from bench.peers import PEERS


def shrunk(case):
    def shrink(shape):
        if len(shape) > 12:
            return [2 if axis % 2 else 1 for axis in range(len(shape))]
        return [length if length <= 3 else 4 + length % 3 for length in shape]

    args = {name: shrink(value) if name == "shape" else value for name, value in case.args.items()}
    return replace(case, shape=shrink(case.shape), args=args)


CASES = [
    shrunk(case)
    for path in (workloads.STANDARD_WORKLOADS, workloads.EXTRA_WORKLOADS)
    for case in workloads.load(path)
    if case.op in families_by_operator()
]


def operator_of(case):
    return families_by_operator()[case.op].operators[case.op]


@cache
def load_peer(name):
    try:
        return PEERS[name](1)
    except ImportError as error:
        pytest.skip(f"{name} is unavailable: {error}")


@pytest.mark.parametrize(
    ("name", "op"), sorted({(name, case.op) for case in CASES for name in operator_of(case).forms})
)
def test_peer(name, op):
    faults = {}
    for case in (case for case in CASES if case.op == op):
        task = operator_of(case).prepare(case)
        for form in operator_of(case).forms[name](load_peer(name), task):
            faults[case.id, form.name] = fault_of(form, task, strict=False)
    assert faults, "the peer declined every case"
    assert {key: fault for key, fault in faults.items() if fault} == {}
