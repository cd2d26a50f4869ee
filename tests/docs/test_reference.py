"""docs/reference.md has every public name."""

import re
from pathlib import Path

import pytest

import tilewright
import tilewright.fft

ROOT = Path(__file__).resolve().parents[2]
LISTED = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")))
# What starts a line is at the level of the namespace.
DECLARED = re.compile(r"^(?:(?:struct|class|enum class|using) (\w+) [{:=]|\w[^(=\n]* (\w+)\()", re.MULTILINE)


def test_it_lists_what_the_headers_declare():
    text = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "include" / "tilewright").glob("*.h"))
    public = re.sub(
        r"^namespace detail \{.*?^\}(  // namespace detail)?$", "", text, flags=re.DOTALL | re.MULTILINE
    )
    names = {kind or function for kind, function in DECLARED.findall(public)}
    assert {"Plan", "plan_softmax", "Margins", "DType"} <= names
    assert not names - LISTED - {f"plan_{name}" for name in LISTED}


@pytest.mark.parametrize("module", [tilewright, tilewright.fft], ids=lambda module: module.__name__)
def test_it_lists_what_python_exports(module):
    assert not set(module.__all__) - LISTED
