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


def detect_surface(volume: Volume) -> np.ndarray:
    """The depth index of the tissue's top, as (B-scan, A-line), from a structural or a flow volume."""
    surface = np.stack([_first_rise(volume.read_float(index, index + 1)[0]) for index in range(len(volume))])
    if np.isnan(surface).mean() > 0.7:
        raise OctaError(
            f"{volume.name} shows no tissue surface, which needs darker voxels above it; use --from top, "
            "a structural volume with --structure, or --surfaces"
        )
    return ndimage.median_filter(fill_from_nearest(surface), (5, 2 * SMOOTHING + 1), mode="nearest")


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
