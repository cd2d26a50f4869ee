"""The FFT's right answers and bounds, and that its peers are what they are called."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bench.expected import fault_in
from bench.families import operator_of
from bench.fourier import Transform
from bench.passes import copying, scaling
from bench.peers import PEERS
from bench.peers.loading import load_library
from bench.workloads import Case


def task_of(name, shape, dtype, **args):
    case = Case("fft/a", f"fft.{name}", shape, dtype, args)
    return operator_of(case).prepare(case)


def peer_named(name, threads):
    try:
        return PEERS[name](threads)
    except ImportError as error:
        pytest.skip(f"{name} is unavailable: {error}")


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "result", "bound"),
    [
        ("fftn", [17, 26], "complex64", "complex64", 5e-7),
        ("ifftn", [2, 34], "complex64", "complex64", 1e-6),
        ("rfftn", [2, 8], "bfloat16", "complex64", 5e-7),
        ("rfftn", [2, 8], "float64", "complex128", 1e-15),
        ("irfftn", [2, 17], "complex64", "float32", 5e-7),
        ("irfftn", [2, 18], "complex128", "float64", 2e-15),
    ],
)
def test_the_bound_follows_the_precision_and_the_signals_factors(name, shape, dtype, result, bound):
    (expected,) = task_of(name, shape, dtype, axes=[1]).expected
    assert (expected.dtype, expected.bound) == (result, bound)


@pytest.mark.parametrize(
    ("error", "ours_passes", "peer_passes"),
    [(4e-7, True, True), (6e-7, False, True), (2e-5, False, False), (np.nan, False, False)],
)
def test_results_are_judged_by_their_relative_l2_error(error, ours_passes, peer_passes):
    (expected,) = task_of("fftn", [64], "complex64").expected
    result = (expected.values * (1 + error * 1j)).astype(np.complex64)
    assert (fault_in(result, expected, strict=True) is None) == ours_passes
    assert (fault_in(result, expected, strict=False) is None) == peer_passes
    assert ours_passes or "relative L2 error" in fault_in(result, expected, strict=True)


def test_the_answer_in_double_is_better_than_double():
    task = task_of("ifftn", [51], "complex128")
    turns = np.outer(range(51), range(51)) % 51 / np.longdouble(51)
    by_definition = np.exp(2j * np.arccos(np.longdouble(-1)) * turns) @ task.inputs[0] / 51
    assert task.expected[0].error(by_definition) < 1e-17


def test_a_real_inverse_reads_a_real_signals_spectrum():
    task = task_of("irfftn", [4, 3], "complex128", s=[4, 5], axes=[0, 1])
    np.testing.assert_allclose(np.fft.rfftn(task.expected[0].values), task.inputs[0], atol=1e-14)


def test_lengths_that_cut_the_input_are_refused():
    with pytest.raises(ValueError, match="must not cut"):
        task_of("fftn", [8], "complex64", s=[4], axes=[0])


def test_neighbouring_axes_of_a_batch_are_joined():
    x = np.empty((2, 3, 5, 7), np.complex64)
    assert Transform("fftn", (2,), (5,)).dimensions(x, x) == ([(5, 7, 7)], [(6, 35, 35), (7, 1, 1)])


@pytest.mark.parametrize("size", [5, 1 << 16])
def test_the_passes_of_either_library(size):
    x, wide = np.arange(size).astype(np.uint8).astype(np.float16), np.empty(size, np.complex64)
    copying(x, wide, 1)()
    wide *= 1 + 2j
    scaling(wide, wide, 0.5, 1)()
    assert (wide == x * np.complex64(0.5 + 1j)).all()


@pytest.mark.parametrize("name", ["fftw", "mkl", "ducc", "scipy"])
def test_a_small_case_is_tried_on_one_thread_too(name):
    task = task_of("fftn", [2, 8], "complex64")
    names = [form.name for form in operator_of(task.case).forms[name](peer_named(name, 2), task)]
    assert 2 * sum(name.endswith("one thread") for name in names) == len(names) > 0


def test_a_missing_library_is_an_unavailable_peer():
    with pytest.raises(ImportError, match="libno_such_peer was not found"):
        load_library("no_such_peer")


AFTER_MKL = """
import os
import numpy as np
from bench.fourier import Transform
from bench.peers import Fftw
from bench.peers.loading import load_library

load_library("mkl_rt", os.RTLD_GLOBAL)
fftw = Fftw(2)
for dtype in (np.complex64, np.complex128):
    x, double = np.ones((8, 16), dtype), dtype == np.complex128
    out = np.zeros_like(x)
    step = fftw.plan(Transform("fftn", (1,), (16,), double=double), x, out, 2, destroy=False)
    step()
    assert (out[:, 0] == 16).all()
    print(fftw.describe(step, double=double).replace("\\n", ""))
"""


def test_fftw_is_itself_and_threaded_though_mkl_has_taken_its_names():
    for name in ("fftw", "mkl"):
        peer_named(name, 1)
    command = [sys.executable, "-c", AFTER_MKL]  # In a fresh process, where MKL comes first.
    plans = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).splitlines()
    assert [plan.startswith("(dft-thr-") for plan in plans] == [True, True], plans
