"""Slabs at several depths, since a projection of the whole depth hides what was lost in one plexus."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from octa_monai.errors import OctaError
from octa_monai.io import Volume, open_volume
from octa_monai.metrics.protocols import spread
from octa_monai.vessels.surface import detect_surface

SLABS, SAMPLED_BSCANS = 6, 24
SIGNAL_SHOWN = 0.9  # the slabs end where this share of the signal lies above


@dataclass(frozen=True)
class Slabs:
    """Mean projections as (slab, B-scan, A-line), with NaN where a slab holds no known voxel.

    `edges` are in voxels under the tissue's surface or, if there is none to follow, under the image's top.
    """

    edges: np.ndarray
    follow_surface: bool
    raw: np.ndarray
    processed: np.ndarray


def cut_slabs(raw: Volume, processed: Volume, sound: list[int]) -> Slabs | None:
    """The `sound` B-scans say where the tissue is. None for a volume that is too thin to cut."""
    if raw.shape[1] < 2 * SLABS:
        return None
    chosen = spread(sound, SAMPLED_BSCANS)
    found = {}
    for index in chosen:
        with suppress(OctaError):
            found[index] = detect_surface(open_volume(processed.bscan(index)))[0]
    follow_surface = 2 * len(found) > len(chosen)
    tops = found if follow_surface else dict.fromkeys(chosen, np.zeros(raw.shape[2]))
    edges = _edges(processed, tops)
    columns = (np.interp(np.arange(len(raw)), list(tops), top) for top in np.transpose(list(tops.values())))
    surface = np.stack(list(columns), 1).round().astype(int)
    before, after = (
        np.stack([_means(volume.bscan(index), top + edges[:, None]) for index, top in enumerate(surface)], 1)
        for volume in (raw, processed)
    )
    return Slabs(edges, follow_surface, before, after)


def _edges(volume: Volume, tops: dict[int, np.ndarray]) -> np.ndarray:
    depth = volume.shape[1]
    signal = np.zeros(depth)
    for index, top in tops.items():
        bscan, under = volume.bscan(index), np.arange(depth)[:, None] - top.round().astype(int)
        floor = np.ma.masked_invalid(bscan).mean(1).filled(np.inf).min()
        counted = (under >= 0) & np.isfinite(bscan)
        signal += np.bincount(under[counted], bscan[counted] - floor, minlength=depth)
    above = signal.clip(min=0).cumsum()
    bottom = np.clip(np.searchsorted(above, SIGNAL_SHOWN * above[-1], "right") + 1, SLABS, depth)
    return np.linspace(0, bottom, SLABS + 1).round().astype(int)


def _means(bscan: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The mean of each A-line between successive rows of (edge, A-line) `bounds`."""
    start, stop = np.clip([bounds.min(), bounds.max()], 0, len(bscan))
    bscan, bounds = bscan[start:stop], bounds.clip(start, stop) - start

    # With the A-lines end to end, and a 0 after each, every slab is one run of values.
    places = (bounds + (len(bscan) + 1) * np.arange(bscan.shape[1])).T.ravel()

    def sums(values: np.ndarray) -> np.ndarray:
        lines = np.zeros((values.shape[1], len(values) + 1), np.float32)
        lines[:, :-1] = values.T
        return np.add.reduceat(lines.ravel(), places).reshape(-1, len(bounds)).T[:-1]

    known, counts = np.isfinite(bscan), np.diff(bounds, axis=0)
    if not known.all():
        bscan, counts = np.where(known, bscan, 0), sums(known) * (counts > 0)
    return (sums(bscan) / np.where(counts > 0, counts, np.nan)).astype(np.float32)
