"""Wrong results are caught, and are listed but not ranked; the rounds are fair."""

import hashlib
import threading
import time
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from bench.arrays import aligned
from bench.ceiling import library
from bench.contest import fault_of, hold_contest
from bench.expected import Near, fault_in
from bench.families import operator_of
from bench.process import wait_for_other_threads
from bench.report import render
from bench.results import OURS, CaseResult, Run
from bench.task import Form
from bench.timing import Schedule, interleave
from bench.workloads import Case


@pytest.fixture
def task():
    case = Case("transpose/small", "transpose", [5, 5], "float32")
    return operator_of(case).prepare(case)


def test_a_peer_that_does_nothing_is_listed_but_not_ranked(task):
    right = Form("right", partial(np.copyto, task.outputs[0], task.inputs[0].T))
    # It follows a right form, so the output would hold the answer if the harness left it there.
    forms = {OURS: [right], "honest": [right], "idle": [Form("nothing", lambda: None)]}
    result = CaseResult(task.case.id, task.case.op, "any", hold_contest(task, forms, 2, Schedule(1, 1e-5)))
    assert result.fastest_peer == "honest"
    assert result.seconds("idle") is None
    assert not result.failed
    text = render(Run("a CPU", 2, dict.fromkeys(forms, "1"), [result]))
    assert "idle (nothing): 25 of 25 elements are wrong" in text


def test_a_glacial_peer_has_a_time_but_sits_out_the_rounds(task):
    calls = []

    def slowly():
        calls.append(time.sleep(0.21))
        np.copyto(task.outputs[0], task.inputs[0].T)

    right = Form("right", partial(np.copyto, task.outputs[0], task.inputs[0].T))
    forms = {OURS: [right], "quick": [right], "slow": [Form("loops", slowly)]}
    result = CaseResult(task.case.id, task.case.op, "any", hold_contest(task, forms, 1, Schedule(3, 1e-5)))
    assert result.seconds("slow") >= 0.21
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda x: x.T, "view of its input"),
        (lambda x: x.T.copy(order="F"), "memory order"),
        (lambda x: x.T.astype(np.float64, order="C"), "gave float64"),
        (lambda x: x.copy(), "20 of 25 elements"),
        (lambda x: x.reshape(7), "raised ValueError"),
    ],
)
def test_faults_are_named(task, function, fault):
    assert fault in fault_of(Form("bad", partial(function, task.inputs[0]), np.asarray), task, strict=False)


def test_a_form_that_changes_its_input_is_wrong_and_harms_no_other(task):
    before = task.inputs[0].copy()

    def destroying():
        np.copyto(task.outputs[0], task.inputs[0].T)
        task.inputs[0][0] = 0

    assert fault_of(Form("destroying", destroying), task, strict=False) == "changed its input"
    assert (task.inputs[0] == before).all()


@pytest.mark.parametrize(
    ("dtype", "value", "ours_passes", "peer_passes"),
    [
        (np.float32, 1 + 3e-6, True, True),
        (np.float32, 1 + 5e-6, False, True),
        (np.float32, 1 + 2e-4, False, False),
        (np.float32, np.nan, False, False),
        (np.float64, 1 + 1e-9, False, False),
        (ml_dtypes.bfloat16, 1 + 2**-7, False, True),
        (ml_dtypes.bfloat16, 1 + 5 * 2**-7, False, False),
    ],
)
def test_we_are_held_to_our_promise_and_peers_to_less(dtype, value, ours_passes, peer_passes):
    expected, result = Near(np.ones(1), np.dtype(dtype), scale=1), np.array([value], dtype)
    assert (fault_in(result, expected, strict=True) is None) == ours_passes
    assert (fault_in(result, expected, strict=False) is None) == peer_passes


def test_rounds_rotate_and_give_medians():
    order, readings = [], {"a": iter([1, 100, 2]), "b": iter([5, 4, 0])}

    def turn(name, _seconds):
        order.append(name)
        return next(readings[name])

    assert interleave({name: partial(turn, name) for name in readings}, Schedule(3)) == {"a": 2, "b": 4}
    assert "".join(order) == "abbaab"


def test_a_busy_thread_is_waited_for():
    stop = threading.Event()

    def spin():
        while not stop.is_set():
            hashlib.pbkdf2_hmac("sha256", b"", b"", 500_000)  # Long, and without the GIL.

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        with pytest.raises(TimeoutError):  # noqa: PT012
            for _ in range(100):  # Until it is past waiting for the GIL.
                stop.wait(0.005)
                wait_for_other_threads(patience=0.005)
    finally:
        stop.set()
        thread.join()
    wait_for_other_threads()


@pytest.mark.parametrize(("streaming", "scattered"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize(("read", "written"), [(8192, 8192), (1024, 8192), (8192, 1024)])
@pytest.mark.parametrize("threads", [1, 2])
def test_the_ceiling_reads_and_writes_its_bytes_and_no_others(read, written, threads, streaming, scattered):
    source, destination = aligned([read + 512], np.uint8), aligned([written + 512], np.uint8)
    # What the loop writes is the bitwise or of what it has read.
    source[:read], source[read - 1], source[read:], destination[:] = 1, 3, 4, 0
    assert library().time_memory_loop(source, read, destination, written, threads, streaming, 0, scattered) > 0
    assert set(destination[:written]) == {1, 3}
    assert not destination[written:].any()


@pytest.mark.parametrize("scattered", [False, True])
def test_the_ceiling_of_a_pure_read_skips_nothing(scattered):
    source, destination = aligned([4096], np.uint8), aligned([512], np.uint8)
    for place in range(0, source.size, 16):
        source[:], source[place], destination[:] = 0, 1, 0
        library().time_memory_loop(source, source.size, destination, 4, 1, False, 0, scattered)
        assert destination.any(), place
