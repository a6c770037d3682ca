"""Training pairs from the user's own repeats, whose label shares no frame with the input."""

import logging
import math
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from octa_monai.angiography.classical import omag
from octa_monai.data.batches import Batch, SeededBatches
from octa_monai.data.icenet.adjacent import Outline, adjacent_inputs, trembling
from octa_monai.data.icenet.cached_positions import CachedPosition
from octa_monai.data.icenet.repeat_scan import RepeatScan
from octa_monai.data.icenet.samples import as_batch, mirrored
from octa_monai.data.icenet.simulated_repeats import SimulatedRepeatBatches
from octa_monai.errors import OctaError
from octa_monai.inferers.repeats import MOST_REPEATS

log = logging.getLogger(__name__)

_KEPT_FRAMES = 24
_PAIRS_FOR_GMSE = 16
_REHEARSED = 0.375  # of a batch of related positions
_PIXELS_FOR_AN_EPOCH = 750_000
_Outlined = tuple[np.ndarray, Outline]


class RepeatPool:
    """Registers up to `positions` positions, spread over the scans, and caches their labels on disk.

    Args:
        inputs: how many frames go into the network; fewer, down to `fewest_inputs`, if repeats are scarce.
        label_frames: the most frames that a label is made of.
        reach: how many positions on either side the network looks at.
        repeats_in_use: how many the network will be run on; by default `inputs` if the labels are long.
    """

    def __init__(
        self,
        scans: Sequence[RepeatScan],
        *,
        inputs: int = 4,
        fewest_inputs: int = 2,
        label_frames: int = 100,
        positions: int = 256,
        reach: int = 0,
        repeats_in_use: int | None = None,
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="octa-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.repeats = min(min(scan.repeats for scan in scans), inputs + label_frames)
        if self.repeats < fewest_inputs + 2:
            raise TooLittleData(
                f"training needs at least {fewest_inputs + 2} repeats at a position, {fewest_inputs} to "
                f"look at and 2 for the label, but the data has {self.repeats}"
            )
        self.inputs, self.reach = min(inputs, self.repeats - 2), reach
        in_use = repeats_in_use or (inputs if self.has_long_labels else self.repeats)
        self.shown = min(in_use, self.repeats, MOST_REPEATS)  # of each adjacent position
        places = [(scan, index) for scan in scans for index in range(len(scan))]
        chosen = np.linspace(0, len(places) - 1, min(positions, len(places))).round().astype(int)
        log.info("Making labels at %d positions", len(chosen))
        self.checksum, self.sources = 0, [scan.describe() for scan in scans]
        for source in self.sources:
            del source["name"]  # it may be a patient's, and models are passed on
        first_frames = lru_cache(2 * reach + 1)(partial(_first_frames, limit=self.shown))
        cached = [self._cache(*places[number], number, first_frames) for number in map(int, chosen)]
        usable = [position for position in cached if position is not None]
        if len(usable) < 2:
            raise TooLittleData(f"training needs at least 2 positions with sound repeats, not {len(usable)}")
        self.held_out = usable[min(3, len(usable) - 1) :: 8]
        self.training = [position for position in usable if position not in self.held_out]

    def describe(self) -> dict[str, Any]:
        """Plain values that tell this data from other data, for a model's card and for resuming."""
        counts = {"input_frames": self.inputs, "label_frames": self.repeats - self.inputs}
        positions = {"positions": len(self.training), "held_out": len(self.held_out)}
        return {"scans": self.sources, **counts, **positions, "checksum": self.checksum}

    @property
    def has_long_labels(self) -> bool:
        """Whether labels average enough pairs to be nearly symmetric, as GMSE needs."""
        return self.repeats - self.inputs > _PAIRS_FOR_GMSE

    @property
    def mostly_related(self) -> bool:
        """Whether most positions resemble an adjacent one."""
        return bool(np.mean([position.related.any() for position in self.training]) > 0.5)

    @property
    def epochs_for_short_labels(self) -> int:
        """Related positions have one label each, which the network would in time learn by heart."""
        pixels = sum(math.prod(position.shape) for position in self.training)
        return min(math.ceil(pixels / _PIXELS_FOR_AN_EPOCH), 8) if self.mostly_related else 3

    def _cache(
        self, scan: RepeatScan, index: int, number: int, first_frames: Callable[..., _Outlined]
    ) -> CachedPosition | None:
        def outline(place: int) -> Outline:
            return first_frames(scan, place)[1]

        adjacent, related = adjacent_inputs(outline, index, count=len(scan), reach=self.reach)
        frames = shown = first_frames(scan, index)[0]
        if self.repeats > len(shown):
            frames = np.abs(scan.position(index, limit=self.repeats))
        flow = omag(frames)
        without_peaks = np.minimum(flow, np.quantile(flow[::2, ::2], 0.999))
        level = np.sqrt(np.mean(without_peaks.astype(float) ** 2))
        if len(frames) < self.inputs + 2 or not level > 0:
            return None
        self.checksum = zlib.crc32(frames[0].tobytes(), self.checksum)
        path = self.folder / f"{number}.npy"
        if related.any():
            label = flow - trembling(outline(index), adjacent, related)
            maps = np.concatenate([label[None], adjacent]) / level
            np.save(path, maps.clip(max=np.finfo(np.float16).max).astype(np.float16))
            return CachedPosition(path, self.shown, related)
        kept = np.concatenate([flow[None] * (len(frames) - 1), frames[: max(_KEPT_FRAMES, self.inputs + 2)]])
        np.save(path, (kept / level).astype(np.float32))
        return CachedPosition(path, len(frames), related)


def _first_frames(scan: RepeatScan, index: int, *, limit: int) -> _Outlined:
    frames = np.abs(scan.position(index, limit=limit))
    return frames, Outline.of(frames)


class TooLittleData(OctaError):
    """There is nothing to train on and validate with."""


class RepeatBatches(SeededBatches):
    """Random pairs from a pool.

    Args:
        patch: the side of a sample; None takes whole B-scans.
        held_out: draw from the positions kept for validation.
        emphasis: see `vessel_weights`. It applies only to long labels.
        rehearsal: simulated samples, which keep the network right for what the user's data cannot teach.
            For lone positions that is other numbers of repeats, and they take every `rehearse_every`th
            step. For the rest it is the use of the position itself, and they are a part of each batch.
    """

    def __init__(
        self,
        pool: RepeatPool,
        *,
        batch_size: int,
        patch: int | None,
        steps: int | None = None,
        seed: int = 0,
        held_out: bool = False,
        emphasis: float = 0.0,
        rehearsal: SimulatedRepeatBatches | None = None,
        rehearse_every: int = 8,
    ) -> None:
        # One U-Net is fitted. Amid related positions, the few lone ones are those that motion has ruined.
        positions = pool.held_out if held_out else pool.training
        fitted = [position for position in positions if position.related.any() == pool.mostly_related]
        self.pool, self.positions = pool, fitted or positions
        one_pass = math.ceil(len(self.positions) / batch_size)
        super().__init__(steps=one_pass if steps is None else steps, seed=seed)
        self.batch_size, self.patch, self.rehearsal, self.every = batch_size, patch, rehearsal, rehearse_every
        self.emphasis = emphasis if pool.has_long_labels else 0.0
        self.shapes = [position.shape for position in self.positions]

    def draw(self, rng: np.random.Generator) -> Batch:
        related = self.positions[0].related.any()
        if self.rehearsal is not None and not related and self.step % self.every == 0:
            return self.rehearsal.draw(rng)
        shape = self.shapes[rng.integers(len(self.shapes))]
        alike = [position for position, own in zip(self.positions, self.shapes, strict=True) if own == shape]
        chosen = np.resize(rng.permutation(len(alike)), self.batch_size)
        cut = [alike[index].cut(rng, self.pool.inputs, self.patch, self.emphasis) for index in chosen]
        samples = [mirrored(rng, sample) for sample in cut]
        if self.rehearsal is not None and related and (count := round(_REHEARSED * self.batch_size)):
            samples[:count] = self.rehearsal.samples(rng, self.pool.shown, count, lone=False)
        return as_batch(samples)
