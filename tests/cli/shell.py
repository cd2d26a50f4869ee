"""Runs the `tilewright` command as a user would."""

import json
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FAILURE = 1
WRONG_ARGUMENTS = 2
UNSUPPORTED = 3


@dataclass
class Shell:
    command: Path

    def start(self, arguments: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 60, **options}
        return subprocess.run([self.command, *shlex.split(arguments)], check=False, **options)

    def output(self, arguments: str, **options: Any) -> bytes:
        """The standard output of a call that must succeed without a word of complaint."""
        result = self.start(arguments, **options)
        assert (result.returncode, result.stderr) == (0, b"")
        return result.stdout

    def json(self, arguments: str) -> Any:
        return json.loads(self.output(f"{arguments} --json"))

    def result(self, arguments: str) -> NDArray[Any]:
        """What `tilewright run` writes, as NumPy reads it."""
        assert self.output(f"run {arguments} -o result.npy") == b""
        array: NDArray[Any] = np.load("result.npy", max_header_size=1 << 20)
        return array

    def error(self, arguments: str, status: int, **options: Any) -> str:
        """The message of a call that must fail, and must neither make nor change a file."""
        before = folder_contents()
        result = self.start(arguments, **options)
        assert result.returncode == status, result.stderr
        assert not result.stdout
        assert result.stderr.startswith(b"tilewright: ")
        assert folder_contents() == before
        return result.stderr.decode()


def folder_contents() -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}


def random_array(shape: tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
    return np.random.default_rng(0).uniform(0, 100, shape).astype(dtype)


def softmax(x: NDArray[Any], axis: int = -1) -> NDArray[np.float64]:
    powers = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    result: NDArray[np.float64] = powers / powers.sum(axis, keepdims=True)
    return result
