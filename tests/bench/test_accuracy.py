"""The generator of the accuracy table, on small inputs."""

from dataclasses import replace

import numpy as np
import pytest

import tilewright
from bench.accuracy.__main__ import END, PAGE, START, generate
from bench.accuracy.errors import INPUTS, Error
from bench.accuracy.subjects import SUBJECTS
from bench.expected import Near

SMALL = [replace(kind, shape=(4, 128)) for kind in INPUTS]


@pytest.fixture
def page(tmp_path):
    pytest.importorskip("torch")
    path = tmp_path / "page.md"
    path.write_text(f"Before\n{START}\nStale\n{END}\nAfter\n")
    return path


def cells_of(page):
    """Ours and PyTorch's for each input, by operator and variant."""
    lines = [line.strip("|").split("|") for line in page.read_text().splitlines() if line.startswith("| `")]
    return {
        (op.strip(" `"), variant.strip()): [cell.strip().split(" / ") for cell in rest]
        for op, variant, *rest in lines
    }


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ([-4, 1], "0"),
        ([-4, 1 + 2**-20], "2.4e-7"),
        ([-4, 2], "**2.5e-1**"),
        ([-4, np.inf], "**inf**"),
        ([-4, np.nan], "**NaN**"),
    ],
)
def test_the_error_is_the_worst_of_any_output_over_its_largest_element(result, text):
    right = [
        Near(np.array(values), np.dtype(np.float32), max(map(abs, values))) for values in ([100.0], [-4.0, 1.0])
    ]
    assert str(Error.of([np.float32([100]), np.float32(result)], right)) == text


def test_only_the_table_is_rewritten(page):
    assert generate(page, SMALL) == 0
    text, cells = page.read_text(), cells_of(page)
    assert text.startswith(f"Before\n{START}\n")
    assert text.endswith(f"\n{END}\nAfter\n")
    assert "Stale" not in text
    assert len(cells) == len(SUBJECTS)
    assert cells["lp_norm", "float16, p = 2, inner axis"][-1] == ["-"]
    # PyTorch agrees on ordinary inputs, so it is given the same problem.
    for (_, variant), (ordinary, *_) in cells.items():
        assert float(ordinary[1].strip("*")) < (1e-5 if variant.startswith("float32") else 3e-2)
    generate(page, SMALL)
    assert page.read_text() == text


def test_a_broken_promise_is_marked_and_fails_the_command(page, monkeypatch, capsys):
    right = tilewright.sum
    monkeypatch.setattr(tilewright, "sum", lambda x, axes: right(x, axes) * np.float32(1.001))
    assert generate(page, SMALL[:1]) == 1
    assert cells_of(page)["sum", "float32, inner axis"][0][0] == "**1.0e-3**"
    assert "WRONG: sum, float32, inner axis: Ordinary" in capsys.readouterr().err


def test_a_page_without_the_markers_is_refused(page):
    page.write_text(f"{END}\n{START}\n")
    with pytest.raises(SystemExit, match="lacks the line"):
        generate(page, SMALL)


def test_the_manual_has_the_markers():
    assert END in PAGE.read_text().partition(START)[2]
