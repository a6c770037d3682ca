"""Inference a few B-scans at a time: shared between ranks, and written in order by the first."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Protocol

import numpy as np
from ignite.engine import Engine, Events

from octa_monai.engines import distributed
from octa_monai.errors import OctaError


def shared_batches(indices: Sequence[int], batch_size: int) -> list[Sequence[int]]:
    """This rank's batches of `indices`. The last is repeated as needed, so that no rank runs out first."""
    batches = [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]
    batches += batches[-1:] * (-len(batches) % distributed.world_size())
    return batches[distributed.rank() :: distributed.world_size()]


class Sink(Protocol):
    """Where the predictions for one volume go."""

    def open(self) -> AbstractContextManager[Any]:
        """The time during which `put` is called. Leaving it finishes the result, or raises."""

    def put(self, index: int, prediction: np.ndarray) -> None:
        """Take the (channel, depth, A-line) prediction for a B-scan. Indices only rise."""


class VolumeSaver:
    """Hands each `pred` of the evaluator to `sinks[source]`, under the batch's `index`.

    Only the first rank opens the sinks, and its errors are raised on every rank.
    """

    def __init__(self, sinks: Sequence[Sink]) -> None:
        self.sinks, self.stack, self.source, self.index = sinks, ExitStack(), -1, -1

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._save)
        engine.add_event_handler(Events.COMPLETED, self._finish)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._abandon)

    def _save(self, engine: Any) -> None:
        batch = engine.state.output
        parts = distributed.gather((batch["source"], list(batch["index"]), batch["pred"].cpu().numpy()))
        distributed.on_first_rank(self._put, parts)

    def _put(self, parts: list[tuple[int, list[int], np.ndarray]]) -> None:
        for source, indices, predictions in parts:
            self._advance_to(source)
            for index, prediction in zip(map(int, indices), predictions, strict=True):
                if index > self.index:
                    self.sinks[source].put(index, prediction)
                    self.index = index

    def _advance_to(self, source: int) -> None:
        while self.source < source:
            self.stack.close()
            self.source, self.index = self.source + 1, -1
            if self.source < len(self.sinks):
                self.stack.enter_context(self.sinks[self.source].open())

    def _finish(self) -> None:
        distributed.on_first_rank(self._advance_to, len(self.sinks))

    def _abandon(self, _: Engine, error: BaseException) -> None:
        self.stack.__exit__(type(error), error, error.__traceback__)


class LevelError(OctaError):
    """A result did not keep the local mean brightness of its input."""


class LevelCheck:
    """Compares the block means of a result with those of an unbiased reference, a B-scan at a time.

    Both count from the volume's floor. `level` is the ratio of their means, and `drift` the relative
    difference of their block means, which grows when structure is invented or lost.
    """

    def __init__(self, *, level_tolerance: float = 0.1, drift_limit: float = 0.15) -> None:
        self.level_tolerance, self.drift_limit = level_tolerance, drift_limit
        self.pending: list[np.ndarray] = []
        self.sums = np.zeros(4)  # result, reference, squared difference, squared reference

    def add(self, result: np.ndarray, reference: np.ndarray) -> None:
        self.pending.append(np.stack([_block_sums(result), _block_sums(reference)]))
        if len(self.pending) == 8:
            self._close_blocks()

    def figures(self) -> dict[str, float]:
        self._close_blocks()
        result, reference, difference, energy = self.sums
        if energy == 0:
            return {"level": 1.0, "drift": 0.0} if abs(result) < 1e-3 else {"level": np.inf, "drift": np.inf}
        return {"level": float(result / reference), "drift": float(np.sqrt(difference / energy))}

    def enforce(self, name: str) -> None:
        level, drift = self.figures().values()
        if not (abs(level - 1) <= self.level_tolerance and drift <= self.drift_limit):
            raise LevelError(
                f"the model does not keep the brightness of {name}: the mean became {level:.2f} times the "
                f"input's and local means moved by {drift:.0%} (limits: {self.level_tolerance:.0%} and "
                f"{self.drift_limit:.0%}); it is undertrained or from other data, so leave out --model, "
                "or add --unchecked"
            )

    def _close_blocks(self) -> None:
        if self.pending:
            result, reference = np.sum(self.pending, 0, dtype=float)
            self.sums += [
                result.sum(),
                reference.sum(),
                ((result - reference) ** 2).sum(),
                (reference**2).sum(),
            ]
            self.pending.clear()


def _block_sums(image: np.ndarray, size: int = 32) -> np.ndarray:
    rows = np.stack([image[top : top + size].sum(0) for top in range(0, len(image), size)])
    return np.add.reduceat(rows, np.arange(0, image.shape[1], size), axis=1)
