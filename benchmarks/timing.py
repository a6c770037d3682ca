"""The one stopwatch."""

import time
from collections.abc import Callable
from typing import NamedTuple

import psutil


class Seconds(NamedTuple):
    """`cpu` includes child processes, finished or not."""

    wall: float
    cpu: float


def seconds(work: Callable[[], object], tries: int = 1) -> Seconds:
    """The least that `work` takes in so many tries."""
    taken = []
    for _ in range(tries):
        start = _clock()
        work()
        taken.append([after - before for before, after in zip(start, _clock(), strict=True)])
    return Seconds(*map(min, zip(*taken, strict=True)))


def _clock() -> Seconds:
    process = psutil.Process()
    finished = sum(process.cpu_times()[2:4])
    running = sum(sum(child.cpu_times()[:2]) for child in process.children())
    return Seconds(time.perf_counter(), time.process_time() + finished + running)
