"""Each way to install the Python package, into a new virtual environment and used from outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

USE_THE_PACKAGE = """
import pathlib, subprocess, sys
import numpy as np
import tilewright

package = pathlib.Path(tilewright.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists()

x = np.arange(6.0).reshape(2, 3)
np.testing.assert_array_equal(tilewright.transpose(x), x.T)
np.save("x.npy", x)
subprocess.run([f"{sys.prefix}/bin/tilewright", "run", "transpose", "x.npy", "-o", "y.npy"], check=True)
np.testing.assert_array_equal(np.load("y.npy"), x.T)
"""


@pytest.fixture
def python(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, one_instruction_set: str) -> Path:
    monkeypatch.setenv("CMAKE_ARGS", f"{one_instruction_set} -DTILEWRIGHT_BUILD_CUDA=OFF")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    return tmp_path / "venv" / "bin" / "python"


def install_and_use(python: Path, requirement: str | os.PathLike[str], folder: Path | None = None) -> None:
    subprocess.run([python, "-m", "pip", "install", requirement], cwd=folder, check=True)
    subprocess.run([python, "-c", USE_THE_PACKAGE], check=True)


def test_from_the_checkout(python: Path, checkout: Path) -> None:
    install_and_use(python, ".", checkout)


def test_from_git(python: Path, checkout: Path) -> None:
    """Sees only what is committed."""
    install_and_use(python, f"git+{checkout.as_uri()}")


def test_from_a_wheel(python: Path, checkout: Path, tmp_path: Path) -> None:
    subprocess.run([python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", checkout], check=True)
    (wheel,) = (tmp_path / "dist").glob("tilewright-*.whl")
    install_and_use(python, wheel)
