"""Work through the members of a study: past any that fail, with the time left, and on several cores."""

import atexit
import gc
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from logging.handlers import BufferingHandler
from math import inf
from typing import Any

from octa_monai.errors import OctaError, explain_memory

log = logging.getLogger(__name__)
# A process takes 1 GB, and as long to start as a dozen en-face images take to measure.
IMAGES_FOR_A_PROCESS, MOST_PROCESSES = 16, 4
# The first members also load the libraries, so the time left is told only after so many, or so long.
SETTLING_SHARE, SETTLING_SECONDS = 0.05, 60


@dataclass(frozen=True)
class Outcome:
    """What the work on one member returned, or else the `error` that stopped it."""

    name: str
    value: Any = None
    error: str | None = None


def attempt(name: str, work: Callable[[], Any]) -> Outcome:
    try:
        with explain_memory():
            return Outcome(name, work())
    except (OctaError, OSError) as error:
        return Outcome(name, error=" ".join(str(error).splitlines()))
    except Exception as error:  # even a fault of ours in one scan must not cost a night's work on the rest
        log.debug("%s failed", name, exc_info=True)
        return Outcome(name, error=f"unexpected {error!r}")


def attempt_all(works: Mapping[str, Callable[[], Any]], *, images: bool = False) -> Iterator[Outcome]:
    """In the order given. Many en-face `images` are shared among processes, so each work must pickle."""
    processes = min(len(works) // IMAGES_FOR_A_PROCESS, MOST_PROCESSES) if images else 1
    if processes > 1:
        from joblib import Parallel, cpu_count, delayed

        processes = min(processes, cpu_count(only_physical_cores=True))
    if processes <= 1:
        yield from (attempt(name, work) for name, work in works.items())
        return
    pool = Parallel(processes, return_as="generator", batch_size=1)
    for outcome, records in pool(delayed(_attempt_elsewhere)(*item) for item in works.items()):
        for name, level, message in records:
            logging.getLogger(name).log(level, "%s", message)
        yield outcome


def _attempt_elsewhere(name: str, work: Callable[[], Any]) -> tuple[Outcome, list[tuple[str, int, str]]]:
    gc.disable()  # one image leaves little garbage, and PyTorch loads faster so
    with overheard() as records:
        outcome = attempt(name, work)
    _spare_the_collector()
    gc.enable()
    return outcome, [(record.name, record.levelno, record.getMessage()) for record in records]


@cache
def _spare_the_collector() -> None:
    """Or it would walk all of PyTorch's objects again and again."""
    gc.freeze()
    atexit.register(gc.unfreeze)  # some libraries complain of objects that are never freed


@contextmanager
def overheard() -> Iterator[list[logging.LogRecord]]:
    """Gather what the package logs meanwhile, and show none of it."""
    logger, handler = logging.getLogger("octa_monai"), BufferingHandler(inf)  # type: ignore[arg-type]
    handlers, propagate, level = logger.handlers, logger.propagate, logger.level
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    try:
        yield handler.buffer
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)


class Progress:
    """Logs a line for each finished member. `costs` says how long each takes beside the others."""

    def __init__(self, costs: Mapping[str, float]) -> None:
        self.count, self.left = len(costs), dict(costs)
        self.history = [(time.monotonic(), sum(costs.values()))]  # when so much was left

    def pass_over(self, names: Iterable[str]) -> None:
        """These are done, or in hand, elsewhere."""
        for name in names:
            self.left.pop(name, None)

    def tell(self, outcome: Outcome) -> None:
        cost = self.left.pop(outcome.name)
        count = f"[{self.count - len(self.left)}/{self.count}]"
        if outcome.error:  # it says nothing of how long the others will take
            self.history = [(when, left - cost) for when, left in self.history]
            log.error("%s %s failed: %s", count, outcome.name, outcome.error)
            return
        now, left = time.monotonic(), sum(self.left.values())
        then, left_then = self.history[len(self.history) // 2]
        is_settled = len(self.history) > max(1, SETTLING_SHARE * self.count) or now - then >= SETTLING_SECONDS
        self.history.append((now, left))
        seconds = (now - then) * left / (left_then - left)
        estimate = f"; about {duration(seconds)} left" if left and is_settled else ""
        log.info("%s %s is done%s", count, outcome.name, estimate)


def duration(seconds: float) -> str:
    """
    >>> duration(42.3), duration(600), duration(9000)
    ('42 s', '10 min', '2.5 h')
    """
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def each_outcome(works: Mapping[str, Callable[[], Any]], *, images: bool = False) -> Iterator[Outcome]:
    """`attempt_all`, with progress."""
    progress = Progress(dict.fromkeys(works, 1))
    for outcome in attempt_all(works, images=images):
        progress.tell(outcome)
        yield outcome


def raise_failures(outcomes: Iterable[Outcome], total: int, what: str) -> None:
    if failed := [outcome.name for outcome in outcomes if outcome.error]:
        raise OctaError(f"{len(failed)} of {total} {what} failed: {', '.join(failed)}")
