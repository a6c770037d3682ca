"""En-face projections of a slab, read a few B-scans at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from octa_monai.errors import check_choice
from octa_monai.io import Volume

CHUNK_VOXELS = 4_000_000


@dataclass(frozen=True)
class Slab:
    """The depth indices from `top` up to but not including `bottom`.

    Each bound is a number or a (B-scan, A-line) array, with NaN where it is not known.
    """

    top: np.ndarray | float = 0
    bottom: np.ndarray | float = np.inf

    def inside(self, shape: tuple[int, int, int], rows: slice) -> np.ndarray:
        """Which voxels of those B-scans of a volume are in the slab. For a flat one, only (1, depth, 1)."""
        # Rounding keeps a bound such as 7.2 um / 2.4 um from landing just past its voxel.
        top, bottom = (
            np.round(np.broadcast_to(bound, shape[::2])[rows, None] if np.ndim(bound) else [[[bound]]], 4)
            for bound in (self.top, self.bottom)
        )
        index = np.arange(shape[1], dtype=np.float32)[:, None]
        return (index >= top) & (index < bottom)


@dataclass(frozen=True)
class Projection:
    """(B-scan, A-line) arrays, with NaN where the slab holds no known voxel.

    `depth` is the index of the brightest voxel. `missing` counts the slab's NaN and fill values.
    """

    image: np.ndarray
    depth: np.ndarray
    missing: int


def float_chunks(volume: Volume) -> Iterator[tuple[slice, np.ndarray]]:
    count = max(CHUNK_VOXELS // (volume.shape[1] * volume.shape[2]), 1)
    for start in range(0, len(volume), count):
        yield slice(start, start + count), volume.read_float(start, start + count)


def project_volume(volume: Volume, slab: Slab | None = None, *, mode: str = "max") -> Projection:
    """The maximum or the mean over depth, of the whole volume or of a slab."""
    return project_slabs(volume, [slab or Slab()], mode=mode)[0]


def project_slabs(volume: Volume, slabs: list[Slab], *, mode: str = "max") -> list[Projection]:
    """Several projections, from one reading of the volume."""
    check_choice("--mode", mode, ("max", "mean"))
    planes, missing = np.full((len(slabs), 2, *volume.shape[::2]), np.nan, np.float32), [0] * len(slabs)
    for rows, whole in float_chunks(volume):
        for number, slab in enumerate(slabs):
            inside = slab.inside(volume.shape, rows)
            depths = np.flatnonzero(inside.any(axis=(0, 2)))
            if not depths.size:
                continue
            chunk, inside = (array[:, depths[0] : depths[-1] + 1] for array in (whole, inside))
            image, brightest, lost = _project(chunk, inside, mode)
            planes[number, :, rows], missing[number] = (image, brightest + depths[0]), missing[number] + lost
    return [Projection(image, depth, count) for (image, depth), count in zip(planes, missing, strict=True)]


def _project(chunk: np.ndarray, inside: np.ndarray, mode: str) -> tuple[np.ndarray, np.ndarray, int]:
    """The image and its brightest voxels' depths, NaN where no voxel is known; and how many are missing."""
    kept = chunk if inside.all() else np.where(inside, chunk, np.float32(np.nan))
    image = peak = np.fmax.reduce(kept, axis=1)
    brightest = np.where(np.isnan(peak), np.nan, (kept == peak[:, None]).argmax(axis=1))
    if mode == "mean":
        known = ~np.isnan(kept)
        total = kept.sum(axis=1, where=known, dtype=np.float64)
        image = np.where(np.isnan(peak), np.nan, total / known.sum(axis=1).clip(1))
    absent = np.isnan(chunk)
    return image, brightest, int(np.count_nonzero(absent & inside)) if absent.any() else 0
