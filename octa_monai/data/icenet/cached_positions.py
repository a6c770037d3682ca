"""Positions of the user's scan that wait on disk, and the training samples cut from them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from octa_monai.data.icenet.samples import Sample, vessel_weights


@dataclass(frozen=True)
class CachedPosition:
    """A file of (map, depth, A-line) from `count` repeats. `related` is as `FastICENet` takes it."""

    path: Path
    count: int
    related: np.ndarray = field(compare=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.load(self.path, mmap_mode="r").shape[1:]

    def cut(self, rng: np.random.Generator, inputs: int, patch: int | None, emphasis: float = 0.0) -> Sample:
        maps = np.load(self.path, mmap_mode="r")
        if patch is not None:
            top, left = (rng.integers(max(size - patch, 0) + 1) for size in maps.shape[1:])
            maps = maps[:, top : top + patch, left : left + patch]
        image, adjacent, label = self._hidden(maps) if self.related.any() else self._split(rng, maps, inputs)
        return Sample(image, adjacent, self.related, label[None], vessel_weights(label, emphasis)[None])

    def _hidden(self, maps: np.ndarray) -> tuple[np.ndarray, ...]:
        """The file holds the OMAG, and then the maps of the adjacent positions, which must foretell it.

        Shown its own repeats, the network would learn the position's speckle and trembling as flow.
        """
        maps = maps.astype(np.float32)
        return np.zeros((self.count, *maps.shape[1:]), np.float32), maps[1:], maps[0]

    def _split(self, rng: np.random.Generator, maps: np.ndarray, inputs: int) -> tuple[np.ndarray, ...]:
        """The file holds the sum of all the absolute differences, and then the first frames.

        So many `inputs` are labelled with the OMAG of the pairs that touch none of them.
        """
        total, frames = maps[0], maps[1:]
        # The pair after the inputs must be at hand to be taken out, and one pair must be left untouched.
        last = len(frames) - inputs - (len(frames) < self.count)
        start = rng.choice([0, last]) if self.count - inputs == 2 else rng.integers(last + 1)
        touched = np.abs(np.diff(frames[max(start - 1, 0) : start + inputs + 1], axis=0))
        label = (total - touched.sum(axis=0)).clip(min=0) / (self.count - 1 - len(touched))
        adjacent = np.zeros((3 * len(self.related), *label.shape), np.float32)
        return frames[start : start + inputs], adjacent, label
