"""What the command line's --models and --training do."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import tilewright
from bench.models import entrants, networks
from bench.models.contest import Contest, Rules
from bench.models.prediction import predicted_saving
from bench.models.report import render
from bench.models.results import ModelResult, Run
from bench.models.store import installed_versions
from bench.models.worker import Worker, WorkerError
from bench.report import cpu_name
from bench.timing import Schedule
from bench.workloads import UsageError, select_ids

_TURN_SECONDS = 0.1
_PREDICTION_SCHEDULE = Schedule(rounds=3, turn_seconds=0.02)


def _chosen_models(options: argparse.Namespace) -> dict[str, Callable[[], networks.Network]]:
    known = networks.TRAINED_NETWORKS
    if not options.training:
        large = {name: build for name, build in networks.LARGE_NETWORKS.items() if name in options.patterns}
        known = {**networks.NETWORKS, **large}
    return {name: known[name] for name in select_ids(list(known), options.patterns)}


def _chosen_entrants(options: argparse.Namespace) -> dict[str, entrants.Entrant]:
    known = entrants.TRAINING if options.training else entrants.INFERENCE
    names = options.entrants.split(",") if options.entrants else [name for name in known if known[name].is_default]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"unknown entrant '{unknown[0]}'; choose from {', '.join(known)}")
    return {
        name: replace(entrant, role="other") if options.avx2 and not entrant.can_be_capped else entrant
        for name, entrant in known.items()
        if name in names
    }


def _conditions(rules: Rules, chosen: dict[str, entrants.Entrant]) -> str:
    text = f"{'Training' if rules.training else 'Inference'} on {cpu_name()}, threads: {rules.threads}"
    if rules.default_allocator:
        text += ", default allocator"
    if rules.avx2:
        uncapped = " and ".join(name for name, entrant in chosen.items() if not entrant.can_be_capped)
        text += f", held to AVX2 except for {uncapped}" if uncapped else ", held to AVX2"
    return text + "."


def _measure(options: argparse.Namespace, folder: Path, note: Callable[[str], None]) -> Run:
    models, chosen = _chosen_models(options), _chosen_entrants(options)
    schedule = Schedule(options.rounds or Schedule.rounds, _TURN_SECONDS)
    rules = Rules(options.threads, schedule, options.training, options.default_allocator, options.avx2)
    part = "training" if options.training else "models"
    only = options.only or ("steady" if options.training else None)
    path = options.json or folder / f"{part}.json"
    versions = {"tilewright": tilewright.__version__, **installed_versions()}
    run = Run(_conditions(rules, chosen), versions, {name: entrant.role for name, entrant in chosen.items()})
    for number, (name, build) in enumerate(models.items(), 1):
        note(f"[{number}/{len(models)}] {name}")
        result = ModelResult(name)
        try:
            contest = Contest(build, chosen, rules, folder / part / name, lambda text: note(f"  {text}"))
            # The cold starts come first, because the timings can then use what they converted and compiled.
            if only != "steady":
                result.cold_starts = contest.cold_starts()
            if only != "cold":
                result.timings, result.warning = contest.timings()
            if options.predict:
                with Worker(rules.environment(cold=False), contest.log) as worker:
                    result.predicted_saving = worker.call(predicted_saving, build, _PREDICTION_SCHEDULE)
        except WorkerError as error:
            raise UsageError(f"cannot run {name}: {error}") from error
        if any(entry.fault for entry in result.entries):
            note(f"  Not all went well. The entrants' output is in {contest.log}")
        run.results.append(result)
        run.save(path)  # An interrupted run keeps the models that it has finished.
    note(f"Every form's times: {path}\n")
    return run


def main(options: argparse.Namespace, folder: Path, note: Callable[[str], None]) -> int:
    """Keeps its files under `folder`, and returns the exit status."""
    if options.predict and not options.training:
        raise UsageError("--predict needs --training")
    if options.list:
        print("\n".join(_chosen_models(options)))
        note(f"Entrants: {', '.join(entrants.TRAINING if options.training else entrants.INFERENCE)}")
        return 0
    run = Run.load(options.show) if options.show else _measure(options, folder, note)
    print(render(run, markdown=options.markdown), flush=True)
    return 1 if run.failed and not options.show else 0
