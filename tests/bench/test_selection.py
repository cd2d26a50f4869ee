"""Reading and choosing workloads."""

import pytest

from bench import workloads
from bench.families import family_of
from bench.workloads import EXTRA_WORKLOADS, MODEL_WORKLOADS, STANDARD_WORKLOADS, UsageError


def chosen(*patterns):
    return [case.id for case in workloads.select(workloads.load(STANDARD_WORKLOADS), patterns)]


def test_no_pattern_chooses_everything():
    assert len(chosen()) == len(workloads.load(STANDARD_WORKLOADS))


def test_a_family_is_not_a_prefix():
    assert {name.partition("/")[0] for name in chosen("pad")} == {"pad"}


def test_patterns_choose_each_case_once_in_the_order_of_the_file():
    assert chosen("router", "transpose/matrix*", "transpose/matrix") == [
        "transpose/matrix",
        "transpose/matrix-bf16",
        "transpose/matrix-odd",
        "softmax/router",
        "softmax_grad/router",
    ]


def test_a_pattern_that_matches_nothing_is_an_error():
    with pytest.raises(UsageError, match="sofmax"):
        chosen("transpose", "sofmax")


@pytest.mark.parametrize(
    "text", ["[{", '[{"id": "a/b"}]', '[{"id": "a/b", "op": "cast", "shape": [1], "dtype": "float33"}]']
)
def test_a_bad_file_is_named(tmp_path, text):
    path = tmp_path / "cases.json"
    path.write_text(text)
    with pytest.raises(UsageError, match=r"cases\.json"):
        workloads.load(path)


def test_ids_are_unique_and_start_with_their_family():
    cases = workloads.load(STANDARD_WORKLOADS) + workloads.load(EXTRA_WORKLOADS) + workloads.load(MODEL_WORKLOADS)
    assert len({case.id for case in cases}) == len(cases)
    for case in cases:
        assert case.id.startswith(family_of(case.id, case.op).name + "/")
