"""The built products that tests/cli, tests/packaging and tests/docs share."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "slow: builds the library again, which takes minutes")


@pytest.fixture(scope="session")
def checkout() -> Path:
    return Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def one_instruction_set() -> str:
    """A CMake option for the tests that build the library again. More kernels would only make them slower."""
    return f"-DTILEWRIGHT_INSTRUCTION_SETS={'sse4' if platform.machine() == 'x86_64' else 'neon'}"


@pytest.fixture(scope="session")
def command() -> Path:
    """The `tilewright` program: named by TILEWRIGHT_CLI, or else beside this Python, or on the PATH."""
    name = os.environ.get("TILEWRIGHT_CLI", "tilewright")
    found = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if found is None:
        pytest.fail(f"{name} was not found: install the package, or set TILEWRIGHT_CLI", pytrace=False)
    return Path(found).absolute()


@pytest.fixture(scope="session")
def prefix(checkout: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The build in TILEWRIGHT_BUILD_DIR, installed and then moved, so that no path recorded in it can be right."""
    build = Path(os.environ.get("TILEWRIGHT_BUILD_DIR", checkout / "build" / "cpp"))
    if not (build / "CMakeCache.txt").exists():
        pytest.fail(f"{build} holds no CMake build: make one, or set TILEWRIGHT_BUILD_DIR", pytrace=False)
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", build, "--prefix", folder / "installed"], check=True)
    return (folder / "installed").rename(folder / "moved here")
