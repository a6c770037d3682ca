"""From stored values to what a network sees, with missing and outlying voxels set aside."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

_HOLE_REACH = 2  # pixels; further into a hole, any estimate would be an invention


@dataclass(frozen=True)
class Intensity:
    """A network sees `(stored - floor) / unit`. Stored values outside `bounds` are not shown to it."""

    floor: float
    unit: float
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def normalise(self, bscan: np.ndarray) -> np.ndarray:
        """Missing (NaN) and outlying voxels copy their nearest neighbour, and holes take their row's mean."""
        if not self._all_sound(bscan):
            unsound = np.isnan(bscan) | self._outlying(bscan)
            if unsound.all():
                return np.zeros_like(bscan)
            distance, nearest = ndimage.distance_transform_edt(unsound, return_indices=True)
            filled = bscan[tuple(nearest)]
            bscan = np.where(distance > _HOLE_REACH, filled.mean(1, keepdims=True), filled)
        scaled = bscan - self.floor
        scaled /= self.unit
        return scaled.astype(np.float32, copy=False)

    def restore(self, estimate: np.ndarray, bscan: np.ndarray | None) -> np.ndarray:
        """Back to stored units. A sound `bscan` keeps its outlying voxels, and its holes stay dark."""
        if bscan is not None and bscan.min() == bscan.max():  # blank, and perhaps under the floor
            return bscan
        result = estimate * self.unit + self.floor
        if bscan is None or self._all_sound(bscan):
            return result
        if np.isnan(bscan).any():
            result[ndimage.distance_transform_edt(np.isnan(bscan)) > _HOLE_REACH] = self.floor
        return np.where(self._outlying(bscan), bscan, result)

    def _all_sound(self, bscan: np.ndarray) -> bool:
        return bool(self.bounds[0] <= bscan.min() and bscan.max() <= self.bounds[1])

    def _outlying(self, bscan: np.ndarray) -> np.ndarray:
        return (bscan < self.bounds[0]) | (bscan > self.bounds[1])


def value_range(bscans: Iterable[np.ndarray]) -> tuple[float, float]:
    """The darkest and brightest values that are usual in a sample of B-scans, past a few stray voxels."""
    marks = []
    for bscan in bscans:
        values = bscan[~np.isnan(bscan)]
        if values.size:
            strays = min(3 + values.size // 20000, (values.size - 1) // 2)
            ranks = [strays, -1 - strays, -1 - values.size // 20]
            marks.append(np.partition(values, ranks)[ranks])
    if not marks:
        return 0.0, 0.0
    varied = [mark for mark in marks if mark[1] > mark[0]]
    if not varied:
        return float(np.min(marks)), float(np.max(marks))
    lows, highs, bulk = np.array(varied, float).T
    # A bright blob fills little of any B-scan, but tissue that only a few B-scans hold fills much of them.
    full = bulk - lows >= np.sort(bulk - lows)[-2:][0] / 3
    high = max(np.quantile(chosen, 0.65, method="lower") for chosen in (highs, highs[full]))
    # The darkest B-scan sets the floor, unless it is far outside the range of the rest.
    return float(lows[lows >= np.median(lows) - 20 * abs(high - np.median(lows))].min()), float(high)


def robust_intensity(low: float, high: float) -> Intensity:
    """For `fast`, which is indifferent to the unit: voxels far outside the usual range are set aside."""
    span = high - low
    return Intensity(low, span, (low - 20 * span, low + 8 * span)) if span > 0 else Intensity(low, 1.0)


def published_intensity(low: float, high: float) -> Intensity:
    """For `paper`: 8-bit values over 255, however they are stored, and other ranges stretched to match."""
    if low >= 0 and 8 < high <= 255:
        return Intensity(0.0, 255.0)
    return robust_intensity(low, high)
