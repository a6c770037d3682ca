"""Find where tissue begins in each A-line."""

import numpy as np
from scipy import ndimage

from octa_monai.errors import OctaError
from octa_monai.io import Volume
from octa_monai.vessels.grid import fill_from_nearest

# A-lines that are averaged, so that sparse flow signal joins into a layer.
SMOOTHING = 15
# A bright sheet thinner than this many voxels, such as a window's reflection, is not tissue.
THINNEST_TISSUE = 7
NOISE_DEVIATIONS = 4
LEAST_CONTRAST = 0.1
# In voxels: the most that a surface moves from one A-line to the next, and for each A-line of a gap.
LARGEST_STEP, STEEPEST = 12, 0.5


def detect_surface(volume: Volume) -> np.ndarray:
    """The depth index of the tissue's top, as (B-scan, A-line), from a structural or a flow volume."""
    surface = np.stack([_first_rise(volume.bscan(index)) for index in range(len(volume))])
    if np.isnan(surface).mean() > 0.7:
        raise OctaError(
            f"{volume.name} shows no tissue surface, which needs darker voxels above it; use --from top, "
            "a structural volume with --structure, or --surfaces"
        )
    surface = ndimage.median_filter(fill_from_nearest(surface), (1, 2 * SMOOTHING + 1), mode="nearest")
    return ndimage.median_filter(np.stack([_without_jumps(line) for line in surface]), (5, 1), mode="nearest")


def _without_jumps(line: np.ndarray) -> np.ndarray:
    """Bridge the stretches that leap away from the longest one: floaters above, vessel-free pits below."""
    runs = np.split(np.arange(len(line)), np.flatnonzero(np.abs(np.diff(line)) > LARGEST_STEP) + 1)
    longest = int(np.argmax([len(run) for run in runs]))
    kept = [runs[longest]]
    for outward, way in ((runs[longest + 1 :], 1), (runs[:longest][::-1], -1)):
        edge = runs[longest][::way][-1]
        for run in (run[::way] for run in outward):
            if abs(line[run[0]] - line[edge]) <= LARGEST_STEP + STEEPEST * abs(run[0] - edge):
                kept.append(run)
                edge = run[-1]
    sound = np.isin(np.arange(len(line)), np.concatenate(kept))
    # Smoothing has mixed the neighbours of a stray stretch with it.
    core = ndimage.binary_erosion(sound, iterations=SMOOTHING, border_value=1)
    columns = np.flatnonzero(core if core.any() else sound)
    return np.interp(np.arange(len(line)), columns, line[columns])


def _first_rise(bscan: np.ndarray) -> np.ndarray:
    """In each A-line, the first depth that stands clear of the noise above the tissue; else NaN."""
    smooth = ndimage.uniform_filter1d(np.nan_to_num(fill_from_nearest(bscan)), SMOOTHING, axis=1)
    profile = smooth.mean(axis=1)
    above = profile[: ndimage.median_filter(profile, THINNEST_TISSUE).argmax() + 1]
    air = smooth[: len(above)][above <= np.percentile(above, 20)]
    floor = air.mean()
    contrast = np.median(smooth.max(axis=0)) - floor
    bright = smooth > floor + max(NOISE_DEVIATIONS * air.std(), LEAST_CONTRAST * contrast)
    mostly_bright = ndimage.uniform_filter1d(
        bright.astype(np.float32), THINNEST_TISSUE, axis=0, origin=-(THINNEST_TISSUE // 2)
    )
    tissue = bright & (mostly_bright > 0.6)
    return np.where(tissue.any(axis=0), tissue.argmax(axis=0), np.nan)
