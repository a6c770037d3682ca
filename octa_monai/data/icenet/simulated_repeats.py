"""Batches of repeats from many simulated scanners, with the true angiogram as the label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from octa_monai.angiography.registration import register
from octa_monai.data.batches import Batch, SeededBatches
from octa_monai.data.icenet.adjacent import Outline, adjacent_inputs
from octa_monai.data.icenet.samples import Sample, as_batch, mirrored, vessel_weights
from octa_monai.simulation.flow import random_runs
from octa_monai.simulation.repeats import random_line, scan_repeats

_SPECIMEN = (18, 104, 80)
_MOVING_SHARE, _SHAKEN_SHARE, _JITTERING_SHARE = 0.08, 0.3, 0.15  # of the scans
_END_SHARE = 0.1  # of the samples with adjacent positions
_TRIES = 6  # to find a sample that has related positions


@dataclass(frozen=True)
class _Line:
    """Adjacent positions of one specimen in one scanner."""

    frames: np.ndarray
    truth: np.ndarray
    steady: np.ndarray
    outlines: list[Outline]


class SimulatedRepeatBatches(SeededBatches):
    """Each sample is a patch of one of `specimens` phantoms, each imaged by a scanner of its own.

    Args:
        counts: each batch has one of these numbers of repeats. They share the phantoms between them.
        reach, emphasis: see `FastICENet` and `vessel_weights`.
        lone: the share of the batches that have no adjacent positions, and so train the U-Net for one.
        hidden: the share of the other samples whose own position is hidden, as in a fit.
        renewal: how many of the phantoms give way to new ones at each step.
    """

    def __init__(
        self,
        *,
        specimens: int,
        counts: Sequence[int],
        batch_size: int,
        patch: int,
        steps: int,
        reach: int = 0,
        emphasis: float = 0.0,
        lone: float = 1.0,
        hidden: float = 0.0,
        renewal: float = 0.0,
        seed: int = 0,
    ) -> None:
        super().__init__(steps=steps, seed=seed)
        self.specimens, self.counts, self.batch_size = specimens, list(counts), batch_size
        self.reach, self.emphasis, self.lone, self.renewal = reach, emphasis, lone, renewal
        self.hidden, self.patch = hidden, min(patch, *_SPECIMEN[1:])
        self.made = dict[tuple[int, int], _Line]()

    def draw(self, rng: np.random.Generator) -> Batch:
        count = int(rng.choice(self.counts))
        # A batch trains one U-Net: the optimiser would take a full step for a single sample of the other.
        return as_batch(self.samples(rng, count, self.batch_size, lone=rng.random() < self.lone))

    def samples(self, rng: np.random.Generator, count: int, size: int, *, lone: bool) -> list[Sample]:
        """`size` samples of `count` repeats. They are `lone` also if no phantom has related positions."""
        share = max(self.counts.count(count), 1) / len(self.counts)
        first = int(share * self.renewal * self.step)
        self.made = {key: line for key, line in self.made.items() if key[0] != count or key[1] >= first}
        specimens = range(first, first + int(np.ceil(share * self.specimens)))
        lines = (self._line(count, int(rng.choice(specimens))) for _ in range(_TRIES * size))
        found = list(islice(filter(None, (self._sample(rng, line, lone=lone) for line in lines)), size))
        return list(islice(cycle(found), size)) or self.samples(rng, count, size, lone=True)

    def _sample(self, rng: np.random.Generator, line: _Line, *, lone: bool) -> Sample | None:
        """None if the position that it draws should have related ones, and has not."""
        margin = 0 if rng.random() < _END_SHARE else self.reach
        index = int(rng.integers(margin, len(line.frames) - margin))
        count = 0 if lone else len(line.frames)
        adjacent, related = adjacent_inputs(line.outlines.__getitem__, index, count=count, reach=self.reach)
        if not lone and not related.any():
            return None
        label = (line.truth if lone else line.steady)[index, None]
        top, left = (rng.integers(size - self.patch + 1) for size in _SPECIMEN[1:])
        image, adjacent, label, weight = (
            maps[:, top : top + self.patch, left : left + self.patch]
            for maps in (line.frames[index], adjacent, label, vessel_weights(label, self.emphasis))
        )
        if not lone and rng.random() < self.hidden:  # as in a fit, whose labels are too noisy for weights
            image, weight = np.zeros_like(image), np.ones_like(weight)
        # Some scanners store the deepest row first.
        return mirrored(rng, Sample(image, adjacent, related, label, weight), upside_down=0.1)

    def _line(self, count: int, index: int) -> _Line:
        if (count, index) not in self.made:
            frames, truth, steady = _scan(np.random.default_rng([self.seed, index, count, 1]), count)
            self.made[count, index] = _Line(frames, truth, steady, [Outline.of(each) for each in frames])
        return self.made[count, index]


def _scan(rng: np.random.Generator, repeats: int) -> list[np.ndarray]:
    anatomy, scanner = random_line(rng, _SPECIMEN)
    if rng.random() < _MOVING_SHARE:
        scanner = replace(scanner, motion=rng.uniform(0.05, 0.7))
    corrupted = random_runs(rng, _SPECIMEN[0], 0.15 if rng.random() < _SHAKEN_SHARE else 0)
    scan = scan_repeats(rng, anatomy, scanner, repeats=repeats, corrupted=corrupted)
    frames = scan.frames
    for position in frames if scanner.motion else ():
        if len(registered := register(position).frames) == repeats:
            position[:] = registered
    if rng.random() < _JITTERING_SHARE:
        for index, shift in enumerate(np.rint(rng.normal(0, rng.uniform(0.3, 1.5, 2), (len(frames), 2)))):
            for maps in (frames, scan.truth, scan.steady):
                maps[index] = np.roll(maps[index], shift.astype(int), (-2, -1))
    # About the level of a B-scan's angiogram, so that every scanner counts alike.
    unit = np.float32(np.sqrt(scanner.noise**2 + 0.05 * scanner.blood))
    return [maps / unit for maps in (frames, scan.truth, scan.steady)]
