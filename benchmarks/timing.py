"""Timing on a machine whose speed drifts: contenders take turns, and ratios are taken per round."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

TURN_SECONDS = 0.03


@dataclass(frozen=True)
class Race:
    seconds: Mapping[str, list[float]]  # For each contender, one sample per round.

    def median(self, contender: str) -> float:
        return statistics.median(self.seconds[contender])

    def ratio(self, numerator: str, denominator: str) -> float:
        pairs = zip(self.seconds[numerator], self.seconds[denominator], strict=True)
        return statistics.median(first / second for first, second in pairs)


def alternate(samplers: Mapping[str, Callable[[], float]], rounds: int) -> Race:
    names = list(samplers)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            seconds[name].append(samplers[name]())
        names.append(names.pop(0))
    return Race(seconds)


def wait_until_threads_sleep() -> None:
    """Thread pools spin for a while after a run, which would take a core from the next turn."""
    pause = 0.005
    for _ in range(200):
        busy_before = time.process_time()
        time.sleep(pause)
        if time.process_time() - busy_before < pause / 10:
            return
    raise RuntimeError("a runtime's threads are still busy a second after its last run")


def seconds_of(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def take_turn(run: Callable[[], object]) -> float:
    """The median time of a run, once a first one has woken the threads and refilled the caches."""
    wait_until_threads_sleep()
    run()
    samples: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while not samples or time.perf_counter() < end:
        samples.append(seconds_of(run))
    return statistics.median(samples)


def race(runs: Mapping[str, Callable[[], object]], rounds: int) -> Race:
    for run in runs.values():
        run()  # ONNX Runtime plans its memory during the first run, and allocates it in the second.
    return alternate({name: partial(take_turn, run) for name, run in runs.items()}, rounds)
