"""The benchmark of whole models, on tiny ones that need only PyTorch."""

import json
import math
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from bench.models import prediction
from bench.models.contest import Contest, Rules
from bench.models.entrants import INFERENCE, TRAINING, Entrant
from bench.models.networks import seeded
from bench.models.pytorch import InPyTorch, TrainingStep
from bench.models.report import render
from bench.models.results import ColdStart, ModelResult, Run, Timing
from bench.models.runner import Form, relative_error
from bench.models.unet import UNet3d
from bench.models.worker import Worker, WorkerError
from bench.timing import Schedule

TINY = partial(seeded, partial(UNet3d, (4, 8)), partial(torch.randn, 1, 1, 4, 4, 4))
ONE_ROUND = Schedule(1, 0.001)


def test_the_unet_has_nnunets_size():
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        UNet3d()(torch.empty(1, 1, 64, 64, 64))
    assert round(counter.get_total_flops() / 1e9) == 118


def test_seeded_weights_repeat_and_leave_no_layer_without_effect():
    def build():
        norm = nn.BatchNorm2d(8)
        nn.init.zeros_(norm.weight)
        return nn.Sequential(nn.Conv2d(3, 8, 3), norm)

    (model, inputs), (again, same_inputs) = (seeded(build, partial(torch.randn, 1, 3, 8, 8)) for _ in range(2))
    assert not model.training
    assert torch.equal(model(*inputs), again(*same_inputs))
    assert (model[1].weight > 0.1).all()
    assert model[1].running_mean.all()
    assert (model[1].running_var != 1).all()


def test_the_error_is_relative_and_notices_what_is_not_finite():
    expected = np.array([3, 4], np.float32)
    assert relative_error(np.array([3, 4.5], np.float32), expected) == pytest.approx(0.1)
    assert relative_error(np.array([3, np.nan], np.float32), expected) == math.inf
    with pytest.raises(ValueError, match="shape"):
        relative_error(expected[None], expected)


def test_a_worker_reports_an_exception_and_its_own_death(tmp_path):
    with Worker(os.environ, tmp_path / "log") as worker:
        with pytest.raises(WorkerError, match="ValueError: invalid literal"):
            worker.call(int, "x")
        assert worker.call(print, "this must not mix with the replies") is None
        for _ in range(2):
            with pytest.raises(WorkerError, match="exited with status 3"):
                worker.call(os._exit, 3)


def test_a_contest_times_the_right_entrants_and_gives_the_others_faults(tmp_path):
    entrants = {
        "ours": INFERENCE["tilewright-unfrozen"],
        "eager": INFERENCE["eager-channels-last"],
        "missing": Entrant("peer", (Form("plain", InPyTorch(), ("no_such_engine",)),)),
    }
    (ours, eager, missing), _ = Contest(TINY, entrants, Rules(1, ONE_ROUND), tmp_path).timings()
    assert (ours.fault, eager.fault) == (None, None)
    assert len(ours.rounds) == len(eager.rounds) == 1
    assert missing.fault == "failed: ModuleNotFoundError: No module named 'no_such_engine'"

    # The next contest reads the right result that this one has kept.
    np.save(tmp_path / "expected.npy", 1.001 * np.load(tmp_path / "expected.npy"))
    (start,) = Contest(TINY, {"eager": INFERENCE["eager"]}, Rules(1, ONE_ROUND), tmp_path).cold_starts()
    assert start.fault.startswith("wrong: the relative error is 1.0e-03")
    assert start.peak_bytes > 0


def test_a_training_step_gives_eager_pytorchs_gradients(tmp_path):
    rules = Rules(1, ONE_ROUND, training=True)
    (timing,), _ = Contest(TINY, {"ours": TRAINING["enabled-channels-last"]}, rules, tmp_path).timings()
    assert timing.fault is None
    assert np.load(tmp_path / "expected.npy").size == sum(x.numel() for x in TINY()[0].parameters())


def test_the_prediction_counts_every_call_that_is_taken():
    model = nn.Sequential(nn.Conv2d(8, 8, 1), nn.MaxPool2d(1), nn.MaxPool2d(1))
    step = TrainingStep(model, (torch.randn(1, 8, 512, 512),))
    assert [count for _, count in prediction.calls_taken(step)] == [2, 2, 1]


def test_only_cold_starts_and_the_switch_leave_the_allocator_alone(monkeypatch):
    monkeypatch.setenv("MALLOC_MMAP_MAX_", "1")
    assert Rules(1, ONE_ROUND).environment(cold=False)["MALLOC_MMAP_MAX_"] == "0"
    assert "MALLOC_MMAP_MAX_" not in Rules(1, ONE_ROUND).environment(cold=True)
    assert "MALLOC_MMAP_MAX_" not in Rules(1, ONE_ROUND, default_allocator=True).environment(cold=False)


def test_the_ratio_is_to_the_fastest_right_peer_and_faults_are_shown(tmp_path):
    timings = [
        Timing("tilewright", "plain", [0.01], 0),
        Timing("good", "slow", [0.05], 0),
        Timing("good", "quick", [0.02], 0),
        Timing("bad", "plain", [0.001], 0.5, "wrong: by half"),
        Timing("narrow", "plain", [0.002], 0.01),
    ]
    roles = {"tilewright": "ours", "good": "peer", "bad": "peer", "narrow": "other"}
    run = Run("Here.", {}, roles, [ModelResult("model", timings, [ColdStart("good", 1.5, 0, 3 << 20)])])
    run.save(tmp_path / "run.json")
    assert json.loads((tmp_path / "run.json").read_text())["results"][0]["ratios"] == {"tilewright": 2}
    assert Run.load(tmp_path / "run.json") == run
    assert not run.failed
    text = " ".join(render(run, markdown=True).split())
    assert "| model | 10.0 | 20.0 | wrong | 2.00 |" in text
    assert "| model | good: quick | 2.00x |" in text
    assert "| model | - | 3.00 | - | - |" in text
    assert "bad (plain): wrong: by half" in text
    timings[0].fault = "failed: it crashed"
    assert run.failed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--models", "--entrants=nobody"], "unknown entrant 'nobody'"),
        (["--training", "bert-base"], "no case matches 'bert-base'"),
        (["--avx2"], "--avx2 needs --models or --training"),
    ],
)
def test_mistakes_get_a_message(arguments, message):
    command = [sys.executable, "-m", "bench", *arguments]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert run.returncode == 2
    assert message in run.stderr
