"""The arithmetic of the summary, and the forms that results take."""

from xml.etree import ElementTree

import pytest

from bench.chart import chart
from bench.report import render
from bench.results import CEILING, OURS, CaseResult, Entry, Run, summarise


def case(name, ratio, ceiling_share=0.5, op="transpose"):
    times = {OURS: 1.0, CEILING: ceiling_share, "torch": ratio, "numpy": 10 * ratio}
    return CaseResult(name, op, "tiles", [Entry(who, "a form", time, finalist=True) for who, time in times.items()])


def test_the_mean_is_geometric_and_against_the_fastest_peer():
    transpose, softmax = summarise([case("a", 2), case("b", 8), case("c", 2, op="log_softmax")])
    assert (transpose.name, transpose.cases, transpose.lowest) == ("transpose", 2, 2)
    assert transpose.mean == transpose.judged_mean == pytest.approx(4)
    assert transpose.on_target
    assert softmax.name == "softmax"
    assert not softmax.on_target


def test_families_that_share_an_operator_are_judged_apart():
    families = summarise([case("max_pool/a", 2, op="max_pool"), case("max_pool_values/a", 2, op="max_pool")])
    assert [(family.name, family.on_target) for family in families] == [
        ("max_pool", False),
        ("max_pool_values", True),
    ]


def test_one_case_under_the_floor_misses_the_target():
    (family,) = summarise([case("slow", 0.99), case("fast", 100)])
    assert family.under_floor == ["slow"]
    assert not family.on_target


@pytest.mark.parametrize(("share", "on_target"), [(0.84, False), (0.85, True)])
def test_a_case_at_the_ceiling_counts_as_on_target(share, on_target):
    (family,) = summarise([case("a", 0.9, share)])
    assert family.mean == pytest.approx(0.9)
    assert family.on_target == on_target


def test_a_gradient_is_judged_by_its_mean_against_autograd_and_shown_against_the_fastest():
    def gradient(name, ratio):
        result = case(name, 0.5, op="softmax_grad")
        result.entries.append(Entry("autograd", "backward", ratio, finalist=True))
        return result

    results = [gradient("slow", 1), gradient("fast", 4)]
    judged, shown = summarise(results)
    assert (judged.name, judged.mean, judged.on_target) == (
        "softmax_grad, against autograd",
        pytest.approx(2),
        True,
    )
    assert (shown.name, shown.mean, shown.goal) == ("softmax_grad", pytest.approx(0.5), None)
    assert not summarise(results[:1])[0].on_target
    text = render(Run("a CPU", 2, dict.fromkeys([OURS, "torch", "autograd"], "1"), results))
    assert [line.split()[0] for line in text.splitlines() if "under 1.50x" in line] == ["slow"]


def test_a_wrong_result_of_ours_misses_the_target():
    wrong = CaseResult("wrong", "transpose", "tiles", [Entry(OURS, "one shot", fault="1 of 2 elements are wrong")])
    (family,) = summarise([case("fast", 100), wrong])
    assert family.failed == ["wrong"]
    assert not family.on_target


def test_saved_results_give_the_same_table_and_a_chart(tmp_path):
    run = Run("A & B", 2, {OURS: "1", "torch": "2", "numpy": "3", "idle": "4"}, [case("a", 0.5), case("b", 4)])
    run.save(tmp_path / "results.json")
    loaded = Run.load(tmp_path / "results.json")
    assert loaded == run
    row = next(line for line in render(loaded, markdown=True).splitlines() if line.startswith("| b "))
    cells = [cell.strip() for cell in row.strip("|").split("|")]
    assert cells == ["b", "tiles", "1000000", "50%", "4000000", "40000000", "4.00x", "torch: a form"]
    _background, short, long = ElementTree.fromstring(chart(loaded)).iterfind("{*}rect")
    assert float(long.get("width")) == 8 * float(short.get("width"))
