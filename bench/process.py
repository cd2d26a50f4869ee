"""The state of the process that a fair measurement needs."""

import os
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

_NEGLIGIBLE_CORES = 0.15

# Freed memory stays in the heap, so that nobody pays for page faults on a fresh output.
HEAP_SETTINGS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}

# These hold Tilewright, PyTorch, Inductor, oneDNN, OpenVINO and MKL to AVX2.
AVX2_SETTINGS = {
    "TILEWRIGHT_MAX_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def thread_settings(threads: int) -> dict[str, str]:
    return {
        "TILEWRIGHT_NUM_THREADS": str(threads),
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        # Milliseconds that LLVM's and Intel's OpenMP threads spin. That bridges back-to-back calls many times
        # over; the default of 200 would only lengthen the wait between entrants.
        "KMP_BLOCKTIME": "10",
    }


def restart_with_settings(threads: int) -> None:
    """Replaces this process unless it was started with the settings, which libraries read only as they load."""
    settings = {**HEAP_SETTINGS, **thread_settings(threads)}
    if any(os.environ.get(name) != value for name, value in settings.items()):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, **settings})


def has_matrix_units(dtype_name: str) -> bool:
    """Whether this processor has AMX for the type."""
    flag = {"bfloat16": "amx_bf16", "float16": "amx_fp16", "int8": "amx_int8", "uint8": "amx_int8"}.get(dtype_name)
    return flag in Path("/proc/cpuinfo").read_text().split()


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


def _ticks_of(process: int) -> int:
    """The user and system time of a process, or 0 if it has ended."""
    try:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int(fields[11]) + int(fields[12])


class Crowding:
    """Watches, from its creation on, whether other programs leave enough cores for the measurement.

    `workers` are the ids of further processes that belong to the measurement.
    """

    def __init__(self, workers: Sequence[int] = ()) -> None:
        self._workers = workers
        self._cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        self._start, self._taken_before = time.monotonic(), self._taken_by_others()

    def _taken_by_others(self) -> float:
        rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
        # User, nice and system time, and what the hypervisor stole.
        ticks = sum(int(row[column]) for row in rows if row[0] in self._cores for column in (1, 2, 3, 8))
        return (ticks - sum(map(_ticks_of, self._workers))) / os.sysconf("SC_CLK_TCK") - time.process_time()

    def warning(self, threads: int) -> str | None:
        taken = (self._taken_by_others() - self._taken_before) / (time.monotonic() - self._start)
        if threads + taken <= len(self._cores) + _NEGLIGIBLE_CORES:
            return None
        return (
            f"These times are unreliable: {threads} threads had {max(0, len(self._cores) - taken):.1f} free cores."
        )
