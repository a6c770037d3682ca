"""Dice scores of vessel masks on projections."""

import math

import numpy as np
from scipy import ndimage


def dice(mask: np.ndarray, truth: np.ndarray, *, where: np.ndarray | None = None) -> float:
    """2 |mask and truth| / (|mask| + |truth|) over the pixels in `where`; NaN if both are empty there."""
    counted = True if where is None else where
    mask, truth = (mask != 0) & counted, (truth != 0) & counted
    total = np.count_nonzero(mask) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(mask & truth) / total if total else math.nan


def small_vessel_zone(
    truth: np.ndarray, *, diameter: float, spacing: tuple[float, float] = (1, 1)
) -> np.ndarray:
    """Everything but the true vessels at least `diameter` wide and a rim of one pixel around them.

    `diameter` is in the unit of `spacing` (row, column). Wide vessels are those that a disc of that
    diameter fits in. The rim keeps errors along their edges from counting against capillaries.
    """
    truth = truth != 0
    if truth.all():
        return ~truth
    # Distances run between pixel centres, and a vessel's edge lies half a pixel short of that.
    centres = ndimage.distance_transform_edt(truth, sampling=spacing) >= (diameter + min(spacing)) / 2
    if not centres.any():
        return np.ones_like(truth)
    wide = truth & (ndimage.distance_transform_edt(~centres, sampling=spacing) <= diameter / 2 + max(spacing))
    return ~(wide | (ndimage.binary_dilation(wide) & ~truth))


def small_vessel_dice(
    mask: np.ndarray, truth: np.ndarray, *, diameter: float, spacing: tuple[float, float] = (1, 1)
) -> float:
    """Dice with the wide vessels left out of both masks. False vessels anywhere else still count."""
    return dice(mask, truth, where=small_vessel_zone(truth, diameter=diameter, spacing=spacing))
