"""Contrast-to-noise and mean-to-standard-deviation ratios. Both reward blur: never report them alone."""

import math

import numpy as np

BACKGROUND = 1
"""In a label map of regions, 0 is unused, 1 is background, and each higher value is one ROI."""


def cnr(roi: np.ndarray, background: np.ndarray) -> float:
    """|mean(roi) - mean(background)| / sqrt((var(roi) + var(background)) / 2), as in the SOAD paper.

    NaN (undefined) where the background is constant, as after thresholding: it then holds no noise
    to compare with. Missing values are left out.
    """
    roi, background = _present(roi), _present(background)
    if roi.size < 2 or not _varies(background):
        return math.nan
    return float(abs(roi.mean() - background.mean()) / np.sqrt((roi.var() + background.var()) / 2))


def msr(roi: np.ndarray) -> float:
    """mean(roi) / std(roi); NaN (undefined) for a constant region."""
    roi = _present(roi)
    return float(roi.mean() / roi.std()) if _varies(roi) else math.nan


def region_scores(bscan: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """CNR and MSR of each ROI of a (depth, A-line) B-scan against its pooled background, as (ROI, 2).

    `regions` is a label map of shape (layer, depth, A-line); further layers hold regions that overlap.
    """
    marked = regions > 0
    labels, values = regions[marked], np.broadcast_to(bscan, regions.shape)[marked]
    background = values[labels == BACKGROUND]
    rois = [values[labels == label] for label in np.unique(labels[labels > BACKGROUND])]
    return np.array([(cnr(roi, background), msr(roi)) for roi in rois]).reshape(-1, 2)


def reference_regions(reference: np.ndarray) -> np.ndarray:
    """ICENet's regions for one reference B-scan, as a (1, depth, A-line) label map.

    The ROI is what lies above Otsu's threshold; the background is the darker half of the rest.
    """
    from skimage.filters import threshold_otsu

    regions = np.zeros((1, *reference.shape), np.int32)
    values = _present(reference)
    if _varies(values):
        threshold = threshold_otsu(values)
        regions[0, reference <= np.median(values[values <= threshold])] = BACKGROUND
        regions[0, reference > threshold] = BACKGROUND + 1
    return regions


def defined_mean(values: np.ndarray) -> float:
    """The mean of the values that are defined; NaN where none is."""
    values = _present(values)
    return float(values.mean()) if values.size else math.nan


def _present(values: np.ndarray) -> np.ndarray:
    values = np.asarray(values, np.float64)
    return values[np.isfinite(values)]


def _varies(values: np.ndarray) -> bool:
    # Not var() > 0: rounding gives a constant 0.1 a tiny variance.
    return bool(values.size > 1 and values.max() > values.min())
