"""The benchmark as a command, with the installed package as its entrant."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from bench.families import families

CASES = [
    {"id": "transpose/tiny", "op": "transpose", "shape": [3, 4], "dtype": "bfloat16", "args": {"perm": [1, 0]}},
    {"id": "softmax_grad/tiny", "op": "softmax_grad", "shape": [3, 4], "dtype": "float32", "args": {"axis": 0}},
    {"id": "unwritten/tiny", "op": "no_such.operator", "shape": [3], "dtype": "float32"},
]


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "cases.json").write_text(json.dumps(CASES))
    files = {"--workloads": "cases.json", "--json": "results.json", "--chart": "chart.svg"}
    command = [sys.executable, "-m", "bench", *(f"{option}={tmp_path / name}" for option, name in files.items())]

    def run(*arguments):
        root = Path(__file__).parents[2]
        return subprocess.run([*command, *arguments], cwd=root, capture_output=True, text=True, check=False)

    return run


def test_a_run_leaves_a_table_json_and_a_chart(bench, tmp_path):
    run = bench("--peers=numpy", "--rounds=1", "--threads=1")
    assert run.returncode == 0, run.stderr
    assert "lacks: no_such.operator" in run.stderr
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert [result["id"] for result in results] == ["transpose/tiny", "softmax_grad/tiny"]
    for result in results:
        assert result["fastest_peer"] == "numpy"
        assert result["strategy"] in run.stdout
        assert result["id"] in (tmp_path / "chart.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--peers=pytorch"], "unknown peer 'pytorch'"),
        (["--threads=0"], "not a positive"),
        (["nothing"], "no case matches 'nothing'"),
        (["--peers=none", "--strategy=imaginary"], "none of the chosen cases can run"),
    ],
)
def test_mistakes_get_a_message(bench, arguments, message):
    run = bench(*arguments)
    assert run.returncode == 2
    assert message in run.stderr
    assert "Traceback" not in run.stderr


def test_random_cases_are_raced_and_always_the_same(bench):
    own_draws = sum(family.draw is not None for family in families())
    assert bench("--random=45", "--list").stdout.startswith(bench("--random=30", "--list").stdout)
    assert len(bench("--random=45", "--list").stdout.splitlines()) == 45 + 3 * own_draws
    run = bench("--random=1", "--peers=numpy", "--rounds=1")
    assert run.returncode == 0, run.stderr
    assert "All 1 cases together" in run.stdout


def test_the_tuners_gain_and_the_growth_are_reported(bench):
    assert "transpose/tiny: " in bench("--tuner", "--rounds=1", "transpose").stdout
    assert "of 2 cases grow faster" in bench("--growth", "--rounds=1", "transpose").stdout
