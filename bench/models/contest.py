"""One model's contest: the cold start of each entrant, and their steady state in interleaved rounds."""

import math
import os
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.models.entrants import Entrant
from bench.models.networks import Network
from bench.models.results import ColdStart, Timing
from bench.models.runner import Form, Runner
from bench.models.store import Store
from bench.models.worker import Worker, WorkerError
from bench.process import AVX2_SETTINGS, HEAP_SETTINGS, Crowding, thread_settings
from bench.timing import Schedule, rounds_of

_INFERENCE_TOLERANCE = 1e-4
# A ReLU that tips the other way moves a gradient by far more than rounding does.
_TRAINING_TOLERANCE = 2e-2
# A peer whose call takes this long, and this many times as long as the quickest peer's, is timed only once.
_HOPELESS_SECONDS, _HOPELESS_RATIO = 1.0, 5.0


def _preloaded() -> dict[str, str]:
    """conda-forge's PyTorch keeps SLEEF in a library of its own, which Inductor does not link to.

    Unless it is preloaded, Inductor's test of vector instructions fails, and Inductor silently writes scalar code.
    """
    sleef = max(Path(sys.prefix, "lib").glob("libsleef.so.[0-9]"), default=None)
    return {"LD_PRELOAD": f"{sleef} {os.environ.get('LD_PRELOAD', '')}".strip()} if sleef else {}


@dataclass(frozen=True)
class Rules:
    threads: int
    schedule: Schedule
    training: bool = False
    default_allocator: bool = False
    avx2: bool = False

    def environment(self, *, cold: bool) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name not in HEAP_SETTINGS}
        heap = {} if cold or self.default_allocator else HEAP_SETTINGS
        cap = AVX2_SETTINGS if self.avx2 else {}
        return {**inherited, **thread_settings(self.threads), **heap, **cap, **_preloaded(), "HF_HUB_OFFLINE": "1"}


class Contest:
    """Raises WorkerError if eager PyTorch cannot run the model. An entrant's failure becomes its fault."""

    def __init__(
        self,
        build: Callable[[], Network],
        entrants: Mapping[str, Entrant],
        rules: Rules,
        folder: Path,
        note: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._build, self._entrants, self._rules, self._note = build, entrants, rules, note
        self._store = Store(folder, build, rules.environment(cold=True), training=rules.training)
        self.log = self._store.log

    def cold_starts(self) -> list[ColdStart]:
        return [self._start_cold(name, form) for name in self._entrants for form in self._forms(name)[:1]]

    def timings(self) -> tuple[list[Timing], str | None]:
        """Every form's rounds, and a warning if other programs disturbed them."""
        timings, ready = [], []
        with ExitStack() as workers:
            for name in (name for name, entrant in self._entrants.items() if entrant.is_timed):
                for form in self._forms(name):
                    self._note(f"preparing {name}, {form.name}")
                    timing, worker = Timing(name, form.name), workers.enter_context(self._worker(name, cold=False))
                    timings.append(timing)
                    self._prepare(timing, worker, form)
                    if not timing.fault:
                        ready.append((timing, worker))
            self._note("timing")
            return timings, self._hold_rounds(ready)

    def _forms(self, name: str) -> list[Form]:
        has_layouts = self._store.inputs[0].ndim in (4, 5)
        return [form for form in self._entrants[name].forms if has_layouts or not form.channels_last]

    def _compiler_cache(self, name: str) -> Path:
        return self._store.folder / "compiled" / name

    def _worker(self, name: str, *, cold: bool) -> Worker:
        cache = {"TORCHINDUCTOR_CACHE_DIR": str(self._compiler_cache(name))}
        return Worker({**self._rules.environment(cold=cold), **cache}, self.log)

    def _create_runner(self, worker: Worker, form: Form) -> None:
        arguments: Callable[[], tuple[object, ...]] = self._build
        if form.conversion:
            folder = self._store.converted(form.conversion)
            arguments = partial(tuple, (folder, self._store.inputs, self._rules.threads))
        worker.create(Runner, form, arguments, self._store.expected)

    def _verdict(self, name: str, error: float) -> str | None:
        tolerance = _TRAINING_TOLERANCE if self._rules.training else _INFERENCE_TOLERANCE
        if math.isinf(error):
            return "wrong: the result is not finite"
        if error > tolerance and self._entrants[name].is_checked:
            return f"wrong: the relative error is {error:.1e}, and {tolerance:.0e} is allowed"
        return None

    def _start_cold(self, name: str, form: Form) -> ColdStart:
        self._note(f"starting {name} cold")
        shutil.rmtree(self._compiler_cache(name), ignore_errors=True)
        try:
            converting = self._store.conversion_seconds(form.conversion) if form.conversion else 0
            with self._worker(name, cold=True) as worker:
                self._create_runner(worker, form)
                seconds, peak_bytes, error = worker.call_method(Runner.start_cold)
        except WorkerError as failure:
            return ColdStart(name, fault=f"failed: {failure}")
        return ColdStart(name, converting + seconds, converting, peak_bytes, self._verdict(name, error))

    def _judge(self, timing: Timing, error: float) -> None:
        if math.isfinite(error):
            timing.error = max(timing.error or 0, error)
        timing.fault = timing.fault or self._verdict(timing.entrant, error)

    def _prepare(self, timing: Timing, worker: Worker, form: Form) -> None:
        try:
            self._create_runner(worker, form)
            self._judge(timing, worker.call_method(Runner.start))
        except WorkerError as failure:
            timing.fault = f"failed: {failure}"
        else:
            timing.rounds = [self._check(timing, worker)]

    def _check(self, timing: Timing, worker: Worker) -> float:
        """Judges the result of one more call, and returns the call's seconds."""
        try:
            seconds, error = worker.call_method(Runner.check)
        except WorkerError as failure:
            timing.fault = timing.fault or f"failed: {failure}"
            return 0
        self._judge(timing, error)
        return seconds

    @staticmethod
    def _turn(timing: Timing, worker: Worker, seconds: float) -> float:
        try:
            return 0 if timing.fault else worker.call_method(Runner.turn, seconds)
        except WorkerError as failure:
            timing.fault = f"failed: {failure}"
            return 0

    def _hold_rounds(self, ready: list[tuple[Timing, Worker]]) -> str | None:
        peers = [timing for timing, _ in ready if self._entrants[timing.entrant].role == "peer"]
        limit = max(_HOPELESS_SECONDS, _HOPELESS_RATIO * min((timing.seconds for timing in peers), default=0))
        racing = [(timing, worker) for timing, worker in ready if timing not in peers or timing.seconds <= limit]
        if not racing:
            return None
        crowding = Crowding([worker.pid for _, worker in racing])
        turns = {place: partial(self._turn, *racer) for place, racer in enumerate(racing)}
        rounds = rounds_of(turns, self._rules.schedule)
        warning = crowding.warning(self._rules.threads)
        for place, (timing, worker) in enumerate(racing):
            timing.rounds = [] if timing.fault else rounds[place]
            self._check(timing, worker)
        return warning
