"""Vessel numbers from a mask."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage
from skimage.measure import block_reduce

from octa_monai.errors import OctaError
from octa_monai.vessels.centrelines import Centrelines, find_centrelines
from octa_monai.vessels.grid import PixelSize, bridge

GAP_UM, GAP_PIXELS = 50.0, 10.0
SAMPLES_IN_A_PIECE = 16

# For each kind of value: its factor from um, its column's ending and its unit; then the last two in pixels.
UNITS = {
    "number": (1, "", "", "", ""),
    "share": (100, "_percent", "%", "_percent", "%"),
    "width": (1, "_um", "µm", "_px", "px"),
    "length": (1e-3, "_mm", "mm", "_px", "px"),
    "area": (1e-6, "_mm2", "mm²", "_px2", "px²"),
    "per length": (1e3, "_mm_per_mm2", "mm/mm²", "_px_per_px2", "px/px²"),
    "per area": (1e6, "_per_mm2", "per mm²", "_per_px2", "per px²"),
}
MEASURES = {
    "measured_area": ("Measured area", "area"),
    "area_density": ("Vessel area density", "share"),
    "length": ("Vessel length", "length"),
    "length_density": ("Vessel length density", "per length"),
    "diameter_mean": ("Mean diameter", "width"),
    "diameter_median": ("Median diameter", "width"),
    "diameter_p90": ("90th percentile of diameter", "width"),
    "branch_points": ("Branch points", "number"),
    "branch_point_density": ("Branch point density", "per area"),
    "tortuosity": ("Tortuosity", "number"),
    "fractal_dimension": ("Fractal dimension", "number"),
    "non_perfused_area": ("Non-perfused area", "area"),
    "non_perfused": ("Non-perfused share", "share"),
    "non_perfused_beyond": ("Non-perfused beyond", "width"),
}


@dataclass(frozen=True)
class Measures:
    """The `values` named in `MEASURES`, in um or else pixels; NaN where one is undefined.

    For pictures there are the `centrelines`, the length of each piece that `counted`, and the
    `non_perfused` pixels.
    """

    values: dict[str, float]
    spacing: PixelSize | None
    centrelines: Centrelines = field(repr=False)
    counted: np.ndarray = field(repr=False)
    non_perfused: np.ndarray = field(repr=False)

    def columns(self) -> dict[str, float]:
        """Values by names that end in their unit, such as `length_mm` or `length_px`."""
        return {name + self._in_unit(name)[1]: self._in_unit(name)[0] for name in MEASURES}

    def rows(self) -> list[tuple[str, float]]:
        """Values by labels for people, with their unit."""
        converted = {label: self._in_unit(name) for name, (label, _) in MEASURES.items()}
        return [
            (f"{label} ({unit})" if unit else label, value) for label, (value, _, unit) in converted.items()
        ]

    def _in_unit(self, name: str) -> tuple[float, str, str]:
        kind = MEASURES[name][1]
        factor, ending, unit, pixel_ending, pixel_unit = UNITS[kind]
        if self.spacing or kind == "share":
            return self.values[name] * factor, ending, unit
        return self.values[name], pixel_ending, pixel_unit


def measure(
    mask: np.ndarray,
    *,
    spacing: PixelSize | None = None,
    valid: np.ndarray | None = None,
    gap: float | None = None,
) -> Measures:
    """Measure a (row, column) mask in which any non-zero pixel is vessel.

    Args:
        spacing: the sides of a pixel in um; without it the results are in pixels.
        valid: where the image can be trusted. Nothing outside it counts in any measure.
        gap: tissue further than this from every vessel is non-perfused; 50 um or 10 pixels by default.
    """
    gap = (GAP_UM if spacing else GAP_PIXELS) if gap is None else gap
    if not 0 < gap < math.inf:
        raise OctaError(f"--gap is {gap}, but must be a positive distance")
    sides = spacing or (1.0, 1.0)
    valid = np.ones(mask.shape, bool) if valid is None else np.asarray(valid, bool)
    mask = bridge(mask != 0, valid)
    lines = find_centrelines(mask, sides)
    share = valid[_pixels(lines.along(SAMPLES_IN_A_PIECE), sides, mask.shape)].mean(axis=0)
    counted = lines.lengths * share
    junctions = int(valid[_pixels(lines.junctions, sides, mask.shape)].sum())
    far = valid & (ndimage.distance_transform_edt(~mask, sides) > gap) if mask.any() else valid
    area = float(valid.sum() * math.prod(sides))
    values = {
        "measured_area": area,
        "area_density": _ratio((mask & valid).sum(), valid.sum()),
        "length": float(counted.sum()),
        "length_density": _ratio(counted.sum(), area),
        **_diameter_statistics(lines.diameters, counted),
        "branch_points": junctions,
        "branch_point_density": _ratio(junctions, area),
        "tortuosity": _tortuosity(lines, share),
        "fractal_dimension": _fractal_dimension(lines, valid, sides),
        "non_perfused_area": float(far.sum() * math.prod(sides)),
        "non_perfused": _ratio(far.sum(), valid.sum()),
        "non_perfused_beyond": float(gap),
    }
    return Measures(values, spacing, lines, counted, far)


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def _pixels(points: np.ndarray, sides: PixelSize, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    index = np.clip((points / sides).astype(int), 0, np.subtract(shape, 1))
    return index[..., 0], index[..., 1]


def _diameter_statistics(diameters: np.ndarray, lengths: np.ndarray) -> dict[str, float]:
    """Weighted by length, so that they do not depend on where vessels are cut into branches."""
    mean = median = high = math.nan
    if lengths.sum():
        order = np.argsort(diameters)
        below = np.cumsum(lengths[order]) / lengths.sum()
        median, high = diameters[order][np.searchsorted(below, [0.5, 0.9])].tolist()
        mean = float(np.average(diameters, weights=lengths))
    return {"diameter_mean": mean, "diameter_median": median, "diameter_p90": high}


def _tortuosity(lines: Centrelines, share: np.ndarray) -> float:
    """The branches' total length over the total distance between their ends. Closed loops have none."""

    def span(weights: np.ndarray | float) -> np.ndarray:
        return np.hypot(
            *(np.bincount(lines.branch, step * weights) for step in (lines.stops - lines.starts).T)
        )

    is_open = span(1.0) > 1e-6
    return _ratio(np.bincount(lines.branch, lines.lengths * share)[is_open].sum(), span(share)[is_open].sum())


def _fractal_dimension(lines: Centrelines, valid: np.ndarray, sides: PixelSize) -> float:
    """Box counting on the skeleton, from 4 pixels to a quarter of the field.

    A box counts by its valid share, so neither lost rows nor the field's edge bend the slope.
    """
    drawn = np.zeros(valid.shape, bool)
    drawn[_pixels(lines.skeleton, sides, valid.shape)] = True
    drawn &= valid
    sizes, counts, size = [], [], 4 * max(sides)
    while drawn.any() and size <= min(np.multiply(valid.shape, sides)) / 4:
        box = tuple(round(size / side) for side in sides)
        sizes.append(math.sqrt(math.prod(box)))
        counts.append((block_reduce(drawn, box, np.any) * block_reduce(valid, box, np.mean)).sum())
        size *= 2
    return float(-np.polyfit(np.log(sizes), np.log(counts), 1)[0]) if len(sizes) > 1 else math.nan
