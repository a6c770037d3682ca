"""Whether an en-face image shows vessels that can be measured, whichever method is to segment it."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from octa_monai.io.masks import DENSEST_BED
from octa_monai.vessels.grid import fill_from_nearest
from octa_monai.vessels.problems import INVERTED, NO_VESSELS, Problem
from octa_monai.vessels.quality import ridge_contrast
from octa_monai.vessels.stripes import AROUND

SURE = 0.8
FEWEST_SURE_PIXELS = 40
LEAST_SURE_SHARE = 0.1  # of what is marked; mottling gets only doubtful marks
DARK_RIDGES = -0.04  # of ridge contrast
THICKEST_STRIPE = 4  # rows
LONG = 0.6  # of the image's shorter side
BESIDE = 6  # pixels from the mask, within which a vessel may still glow


def image_problem(
    image: np.ndarray, probability: np.ndarray, segment: Callable[[np.ndarray], np.ndarray]
) -> Problem | None:
    """`probability` is the default segmenter's for this image, and `segment` gives it for any other."""
    shown = _shows_vessels(probability)
    if (not shown or ridge_contrast(image) < DARK_RIDGES) and _runs_through(segment(-image)):
        return INVERTED
    return None if shown else NO_VESSELS


def misses_the_bed(image: np.ndarray, mask: np.ndarray) -> bool:
    """Whether more pixels outshine the mask's median vessel far from the mask than in it."""
    if mask.all() or not mask.any():
        return False
    filled = fill_from_nearest(image)
    rows = fill_from_nearest(np.ma.median(np.ma.array(filled, mask=mask), axis=1).filled(np.nan))[:, None]
    stripes = rows - ndimage.median_filter(rows, (AROUND, 1), mode="mirror")  # these are bright but no bed
    smooth = ndimage.gaussian_filter(filled - stripes, 1)
    bright = np.isfinite(image) & (smooth > np.median(smooth[mask]))
    return np.count_nonzero(bright & ~ndimage.maximum_filter(mask, 2 * BESIDE - 1)) > mask.sum() / 2


def is_black_on_white(mask: np.ndarray) -> bool:
    """For a mask without its image: vessels are lines, and the gaps between them are not."""
    is_dense = 1 - DENSEST_BED < mask.mean() < 1
    return is_dense and ridge_contrast(ndimage.gaussian_filter(mask.astype(np.float32), 0.7)) < DARK_RIDGES


def _shows_vessels(probability: np.ndarray) -> bool:
    evidence = probability[~_stripes(probability > 0.5)]
    sure, marked = (np.count_nonzero(evidence > level) for level in (SURE, 0.5))
    return sure >= max(FEWEST_SURE_PIXELS, LEAST_SURE_SHARE * marked)


def _stripes(mask: np.ndarray) -> np.ndarray:
    """Marks that keep to the same few rows and meet no other. Motion leaves such, as a row is a B-scan."""
    pieces, _ = ndimage.label(mask, np.ones((3, 3)))
    ruled = [
        rows.stop - rows.start <= THICKEST_STRIPE and columns.stop - columns.start > mask.shape[1] / 4
        for rows, columns in ndimage.find_objects(pieces)
    ]
    return np.array([False, *ruled])[pieces]


def _runs_through(probability: np.ndarray) -> bool:
    """Whether most of what is marked is long. The gaps between crowded trunks are thin too, but short."""
    pieces, _ = ndimage.label(probability > 0.5, np.ones((3, 3)))
    spans = [max(span.stop - span.start for span in box) for box in ndimage.find_objects(pieces)]
    long = np.r_[False, np.greater(spans, LONG * min(pieces.shape))][pieces]
    return _shows_vessels(probability) and long.sum() > np.count_nonzero(pieces) / 2
