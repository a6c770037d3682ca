"""Find the motion stripes that a mask has taken for vessels. A row of an en-face image is a B-scan."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from octa_monai.denoising.motion import too_long_to_bridge
from octa_monai.vessels.grid import fill_from_nearest

AROUND = 31  # rows that a stripe is compared with
LEAST_EXCESS = 0.4  # of what is unmarked in those rows, a stripe has so much marked
BLUR = 3  # rows beside a stripe in which its rise is looked for
ABRUPT = 0.45  # of its height, a stripe climbs from one B-scan to the next; the beam blurs a vessel's wall
LONGEST_BRIDGED = 5  # rows, as in `octa denoise`
MOST_OF_THE_MASK = 0.4  # if more is ruled, this is a phantom of straight tubes and no accident


def marked_stripes(image: np.ndarray, mask: np.ndarray, detect: Callable[[], list[int]]) -> list[int]:
    """Their rows. `detect` gives those that motion may have ruined, and is slow."""
    known = np.isfinite(image).sum(axis=1)
    share = fill_from_nearest(np.where(known, mask.sum(axis=1), np.nan) / known.clip(1))
    usual = ndimage.median_filter(share, AROUND, mode="mirror")
    marked = share - usual > LEAST_EXCESS * (1 - usual)
    if not marked.any():
        return []
    flagged = np.isin(np.arange(len(image)), detect()) & (known > 0)
    stripes, image = ndimage.binary_propagation(marked & flagged, mask=flagged), fill_from_nearest(image)
    for (run,) in ndimage.find_objects(ndimage.label(stripes)[0]):
        band = image[max(run.start - BLUR, 0) : run.stop + BLUR, mask[run].any(axis=0)]
        stripes[run] = band.size > 0 and _is_abrupt(band)
    return np.flatnonzero(stripes).tolist() if mask[stripes].sum() < MOST_OF_THE_MASK * mask.sum() else []


def _is_abrupt(band: np.ndarray) -> bool:
    levels = band.mean(axis=1)
    return bool(np.abs(np.diff(levels)).max() > ABRUPT * np.ptp(levels))


def without_stripes(image: np.ndarray, rows: list[int]) -> tuple[np.ndarray, list[int]]:
    """With those rows filled in from both sides; and the rows of runs too long for that, which are NaN."""
    is_stripe = np.isin(np.arange(len(image)), rows)
    kept, lost = np.flatnonzero(~is_stripe), too_long_to_bridge(is_stripe, LONGEST_BRIDGED)
    above, below = (kept[(np.searchsorted(kept, rows) - side).clip(0, len(kept) - 1)] for side in (1, 0))
    weight = ((rows - above) / np.maximum(below - above, 1)).clip(0, 1)[:, None]
    filled, repaired = fill_from_nearest(image), image.copy()
    repaired[rows] = (1 - weight) * filled[above] + weight * filled[below]
    repaired[lost[:, None] | np.isnan(image)] = np.nan
    return repaired, np.flatnonzero(lost).tolist()
