"""Timing in interleaved rounds."""

import gc
import itertools
import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from bench.process import wait_for_other_threads

Key = TypeVar("Key", bound=Hashable)
# Takes one turn of about the given number of seconds, and returns the median seconds of a call.
Turn = Callable[[float], float]

# Shorter calls are timed in groups of this length, so that reading the clock does not count.
_SHORTEST_READING = 200e-6


@dataclass(frozen=True)
class Schedule:
    rounds: int = 9
    turn_seconds: float = 0.04


def calling(run: Callable[[], object]) -> Turn:
    """Turns of back-to-back calls. Each result is dropped at once, so the next call gets the same memory."""

    def read(calls: int) -> float:
        start = time.perf_counter()
        for _ in itertools.repeat(None, calls):
            run()
        return (time.perf_counter() - start) / calls

    def turn(seconds: float) -> float:
        # These first calls wake the entrant's threads and fill the caches, and do not count.
        calls = 1
        while read(calls) * calls < min(_SHORTEST_READING, seconds):
            calls *= 2
        deadline = time.perf_counter() + seconds
        readings = [read(calls)]
        while time.perf_counter() < deadline:
            readings.append(read(calls))
        return statistics.median(readings)

    return turn


def rounds_of(entrants: Mapping[Key, Turn], schedule: Schedule) -> dict[Key, list[float]]:
    """Each entrant's time in each round. Every round starts with another one, so drift favours nobody."""
    keys = list(entrants)
    samples: dict[Key, list[float]] = {key: [] for key in keys}
    gc.disable()
    try:
        for round_number in range(schedule.rounds):
            for place in range(len(keys)):
                key = keys[(round_number + place) % len(keys)]
                wait_for_other_threads()
                samples[key].append(entrants[key](schedule.turn_seconds))
    finally:
        gc.enable()
    return samples


def interleave(entrants: Mapping[Key, Turn], schedule: Schedule) -> dict[Key, float]:
    """Each entrant's median over the rounds."""
    return {key: statistics.median(values) for key, values in rounds_of(entrants, schedule).items()}
