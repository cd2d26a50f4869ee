"""The benchmark's command line."""

import argparse
import signal
import sys
from pathlib import Path

import tilewright
from bench import tuning, workloads
from bench.chart import chart
from bench.contest import hold_contest
from bench.families import described_operators, operator_of
from bench.ours import operator_named, our_baseline, our_forms
from bench.overhead import overhead_report
from bench.peers import PEERS, Peer, Torch
from bench.process import Crowding, restart_with_settings
from bench.random_cases import random_cases
from bench.report import cpu_name, microseconds, render, times
from bench.results import OURS, CaseResult, Run
from bench.timing import Schedule
from bench.workloads import Case, UsageError

_RESULTS = Path(__file__).parents[1] / "build" / "bench"


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def _peer_names(text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    if unknown := [name for name in names if name not in PEERS]:
        raise argparse.ArgumentTypeError(f"unknown peer '{unknown[0]}'; choose from {', '.join(PEERS)}, or none")
    return names


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "scripts/bench", description="Times Tilewright beside its peers.", allow_abbrev=False
    )
    add = parser.add_argument
    add("patterns", nargs="*", help="cases to run, as in softmax, transpose/matrix or '*bf16'; by default, all")
    add("--list", action="store_true", help="show the chosen cases instead of running them")
    add(
        "--workloads",
        type=Path,
        default=workloads.STANDARD_WORKLOADS,
        metavar="FILE",
        help="another file or folder",
    )
    add("--random", type=_positive, metavar="N", help="that many seeded random cases instead, timed more briefly")
    add("--peers", type=_peer_names, default=list(PEERS), help=f"some of {','.join(PEERS)}, or none")
    add("--threads", type=_positive, default=tilewright.get_num_threads(), help="for everyone (%(default)s)")
    add("--strategy", help="force this strategy of ours, leaving out the cases where it does not apply")
    add("--rounds", type=_positive, help=f"turns for each entrant ({Schedule.rounds}; 3 for --random and --growth)")
    add("--json", type=Path, metavar="FILE", help="where to save every time (build/bench/results.json)")
    add("--chart", type=Path, metavar="FILE", help="where to draw the ratios (build/bench/results.svg)")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add("--show", type=Path, metavar="FILE", help="report and draw saved results instead of measuring")
    add("--overhead", action="store_true", help="measure the cost of tiny calls instead of the workloads")
    add("--tuner", action="store_true", help="measure what the tuner gains over the planner instead")
    add("--growth", action="store_true", help="check time and memory with ten times the size instead")
    models = parser.add_argument_group("whole models")
    add = models.add_mutually_exclusive_group().add_argument
    add("--models", action="store_true", help="measure the inference of whole models instead of the workloads")
    add("--training", action="store_true", help="time training steps of whole models instead of the workloads")
    add = models.add_argument
    add("--entrants", metavar="NAMES", help="some of those that --list shows, with commas between them")
    add("--only", choices=("steady", "cold"), help="only the time of a call, or only the first result and memory")
    add("--default-allocator", action="store_true", help="time with malloc's own settings, and its page faults")
    add("--avx2", action="store_true", help="hold the entrants to AVX2; those that cannot be held are no peers")
    add("--predict", action="store_true", help="set what enable() saves in training against its operators' times")
    return parser


def _schedule(options: argparse.Namespace) -> Schedule:
    is_brief = options.random or options.growth
    return Schedule(
        options.rounds or (3 if is_brief else Schedule.rounds), Schedule.turn_seconds / (4 if is_brief else 1)
    )


def _note(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def _runnable(cases: list[Case]) -> list[Case]:
    missing = [case for case in cases if operator_named(case.op) is None]
    if missing:
        operators = ", ".join(dict.fromkeys(case.op for case in missing))
        _note(f"Left out {len(missing)} cases whose operators the installed package lacks: {operators}.")
    present = [case for case in cases if case not in missing]
    if unknown := {case.op for case in present} - described_operators():
        raise UsageError(f"no file in bench/families describes {', '.join(sorted(unknown))}")
    return present


def _load_peers(names: list[str], threads: int) -> dict[str, Peer]:
    peers = {}
    for name in names:
        try:
            peers[name] = PEERS[name](threads)
        except ImportError as error:
            _note(f"The peer {name} is unavailable ({error}), so the ratios may flatter us.")
    return peers


def _measure_case(case: Case, peers: dict[str, Peer], options: argparse.Namespace) -> CaseResult | None:
    operator = operator_of(case)
    try:
        task = operator.prepare(case)
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"cannot make the inputs of {case.id}: {error!r}") from error
    try:
        strategy, ours = our_forms(task, options.strategy)
    except (ValueError, TypeError, NotImplementedError) as error:
        if not options.strategy:
            raise UsageError(f"cannot run {case.id}: {error}") from error
        _note(f"left out: {error}")
        return None
    forms = {name: list(operator.forms[name](peer, task)) for name, peer in peers.items() if name in operator.forms}
    baseline = our_baseline(task, options.strategy)
    entries = hold_contest(task, {OURS: ours, **forms}, options.threads, _schedule(options), baseline)
    result = CaseResult(case.id, case.op, strategy, entries)
    against = f", {times(result.ratio)} {result.fastest_peer}" if result.ratio else ""
    _note("WRONG" if result.failed else f"{microseconds(result.seconds(OURS))} us{against}")
    return result


def _measure(cases: list[Case], options: argparse.Namespace) -> Run:
    peers = _load_peers(options.peers, options.threads) if cases else {}
    results, crowding = [], Crowding()
    for number, case in enumerate(cases, 1):
        _note(f"[{number}/{len(cases)}] {case.id} ... ", end="")
        if result := _measure_case(case, peers, options):
            results.append(result)
    if not results:
        raise UsageError("none of the chosen cases can run")
    if warning := crowding.warning(options.threads):
        _note(warning)
    versions = {OURS: tilewright.__version__, **{name: peer.version for name, peer in peers.items()}}
    return Run(cpu_name(), options.threads, versions, results)


def _report(run: Run, options: argparse.Namespace) -> None:
    _RESULTS.mkdir(parents=True, exist_ok=True)
    if options.json or not options.show:
        path = options.json or _RESULTS / "results.json"
        run.save(path)
        _note(f"Every form's time: {path}")
    if any(result.ratio for result in run.results):
        path = options.chart or _RESULTS / "results.svg"
        path.write_text(chart(run))
        _note(f"Chart: {path}")
    _note("")
    print(render(run, markdown=options.markdown), flush=True)


def _main(options: argparse.Namespace) -> int:
    # Found now, not after minutes of measuring.
    for path in (options.json, options.chart):
        if path and not path.parent.is_dir():
            raise UsageError(f"cannot write {path}: there is no folder {path.parent}")
    if options.models or options.training:
        from bench.models import command  # It imports PyTorch, which the rest can do without.

        return command.main(options, _RESULTS, _note)
    for name in ("entrants", "only", "default_allocator", "avx2", "predict"):
        if getattr(options, name):
            raise UsageError(f"--{name.replace('_', '-')} needs --models or --training")
    if options.show:
        _report(Run.load(options.show), options)
        return 0
    cases = random_cases(options.random) if options.random else workloads.load(options.workloads)
    cases = workloads.select(cases, options.patterns)
    if options.list:
        for case in _runnable(cases):
            print(f"{case.id}: {case.op} {case.dtype} {case.shape} {case.args}")
        return 0
    if options.growth:
        from bench import growth  # It imports PyTorch.

        # Without the allocator's settings: nothing timed allocates, and they would keep all that the cases free.
        Torch(options.threads)
        tilewright.set_num_threads(options.threads)
        return 0 if growth.report(_runnable(cases), _schedule(options)) else 1
    restart_with_settings(options.threads)
    if options.overhead:
        # With more threads PyTorch splits even two rows between them, which only slows it.
        print(overhead_report(Torch(threads=1), _schedule(options), markdown=options.markdown))
        return 0
    if options.tuner:
        tuning.report(_runnable(cases), _schedule(options))
        return 0
    run = _measure(_runnable(cases), options)
    _report(run, options)
    return 1 if any(result.failed for result in run.results) else 0


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # No traceback when piped into head.
    try:
        sys.exit(_main(_parser().parse_args()))
    except (UsageError, TimeoutError) as error:
        _note(f"scripts/bench: {error}")
        sys.exit(2)
