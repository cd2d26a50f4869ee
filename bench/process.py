"""The state of the process that a fair measurement needs."""

import os
import sys
import threading
import time
from pathlib import Path


def restart_with_settings(threads: int) -> None:
    """Replaces this process unless it was started with the settings, which libraries read only as they load."""
    settings = {
        # Freed memory stays in the heap, so that nobody pays for page faults on a fresh output.
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
        "TILEWRIGHT_NUM_THREADS": str(threads),
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        # Milliseconds that LLVM's and Intel's OpenMP threads spin. That bridges back-to-back calls many times
        # over; the default of 200 would only lengthen the wait between entrants.
        "KMP_BLOCKTIME": "10",
    }
    if any(os.environ.get(name) != value for name, value in settings.items()):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, **settings})


def _others_are_running() -> bool:
    for thread in Path("/proc/self/task").iterdir():
        try:
            state = (thread / "stat").read_text().rpartition(")")[2].split()[0]
        except (FileNotFoundError, ProcessLookupError):
            continue  # It has just ended.
        if state == "R" and int(thread.name) != threading.get_native_id():
            return True
    return False


def wait_for_other_threads(patience: float = 5.0) -> None:
    """Returns once every other thread sleeps, so that one entrant's spinning does not slow the next."""
    deadline = time.monotonic() + patience
    while _others_are_running():
        if time.monotonic() > deadline:
            raise TimeoutError(f"a thread is still spinning after {patience} s; is OMP_WAIT_POLICY set to active?")
        time.sleep(0.001)
