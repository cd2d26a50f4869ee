"""A child process that runs functions on request.

Each entrant has its own, so that entrants share no heap, thread pool or compiler state, and a crash ends only one.
"""

import contextlib
import os
import pickle
import select
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

_ROOT = Path(__file__).parents[2]
_PATIENCE_SECONDS = 1200
_LONGEST_CAUSE = 240


class WorkerError(Exception):
    """A function raised an exception in the worker, or the worker died."""


class Worker:
    """Functions, arguments and results must be picklable. Whatever the process prints is appended to `log`."""

    def __init__(self, environment: Mapping[str, str], log: Path) -> None:
        paths = os.pathsep.join(filter(None, [str(_ROOT), environment.get("PYTHONPATH")]))
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "bench.models.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                env={**environment, "PYTHONPATH": paths},
            )
        self.pid = self._process.pid

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        result: Result = self._request("call", function, arguments)
        return result

    def create(self, constructor: Callable[..., object], *arguments: object) -> None:
        """Makes an object that stays in the worker."""
        self._request("create", constructor, arguments)

    def call_method(self, method: Callable[..., Result], *arguments: object) -> Result:
        """Calls a method of the object that `create` made."""
        result: Result = self._request("method", method, arguments)
        return result

    def _request(self, *message: object) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        try:
            if self._process.poll() is not None:
                raise EOFError
            requests.write(pickle.dumps(message))
            requests.flush()
            if not select.select([replies], [], [], _PATIENCE_SECONDS)[0]:
                self._process.kill()
                raise WorkerError(f"no answer within {_PATIENCE_SECONDS} s")
            cause, result = pickle.load(replies)
        except (EOFError, BrokenPipeError):
            raise WorkerError(f"the process {how_it_ended(self._process.wait())}") from None
        if cause:
            raise WorkerError(cause)
        return result

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        # An idle worker ends when its input does, and then also ends the processes that its compiler started.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=5)
        self._process.kill()
        self._process.wait()


def how_it_ended(status: int) -> str:
    return f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Libraries print to the standard output, which must not mix with the replies.
    created = None
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        cause, result = None, None
        try:
            kind, function, arguments = pickle.load(sys.stdin.buffer)
            if kind == "create":
                created = function(*arguments)
            else:
                result = function(created, *arguments) if kind == "method" else function(*arguments)
        except Exception as error:
            traceback.print_exc()
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:_LONGEST_CAUSE]
        replies.write(pickle.dumps((cause, result)))
        replies.flush()


if __name__ == "__main__":
    _serve()
