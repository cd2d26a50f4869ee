from pathlib import Path

import pytest

from .shell import Shell


@pytest.fixture
def shell(command: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Shell:
    """Runs the command in an empty folder, which is also the test's working folder."""
    monkeypatch.chdir(tmp_path)
    return Shell(command)
