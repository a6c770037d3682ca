"""What `octa compare` finds in one pair of scans."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from octa_monai.errors import OctaError
from octa_monai.vessels.change.image_quality import UNSEEN_BLUR, Effects, Segment, quality_effects
from octa_monai.vessels.change.matching import PARTS, Matches, jackknife, margin, match_segments
from octa_monai.vessels.change.registration import register_images, register_volumes
from octa_monai.vessels.change.scan import Scan
from octa_monai.vessels.change.warp import Warp
from octa_monai.vessels.grid import pixels_at
from octa_monai.vessels.measures import SETTINGS, Measures
from octa_monai.vessels.morphometry import ratio
from octa_monai.vessels.result import VesselResult
from octa_monai.vessels.segments import AXES
from octa_monai.vessels.tissue import Tissue

LEAST_LIKENESS, LEAST_OVERLAP = 0.25, 0.2
TILES = 4  # along each side
FEWEST_TILES = 3
RIM = 6  # pixels; this near a scan's edge its vessels are cut, and are traced otherwise than in the other
TOO_FEW = "Too few vessels are plain in both scans to give a change of diameter. Denoise them, or scan again."


class Change(NamedTuple):
    """A number in the first scan and the second, and its change in percent within a 95% interval."""

    first: float
    second: float
    percent: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray, allowance: float, noise: float = 1) -> "Change":
        """`values` is (1 + tiles, 2): over the whole common field, and then without each tile.

        The interval is wider by `allowance`, and also spans the change with the second value times `noise`.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            changes = 100 * (values[:, 1] / values[:, 0] - 1)
        changes[~np.isfinite(changes)] = np.nan
        tiles = len(changes) - 1
        half = float(margin(jackknife(changes[1:]), tiles) + allowance) if tiles >= FEWEST_TILES else math.nan
        first, second, percent = map(float, (*values[0], changes[0]))
        low, high = sorted((percent, (100 + percent) * float(noise) - 100))
        return cls(first, second, percent, max(low - half, -100), high + half)

    def columns(self, name: str, ending: str) -> dict[str, float]:
        names = (
            f"first{ending}",
            f"second{ending}",
            "change_percent",
            "change_low_percent",
            "change_high_percent",
        )
        return {f"{name}_{part}": value for part, value in zip(names, self, strict=True)}


@dataclass(frozen=True)
class Comparison:
    """Two measured scans, the `warp` from the first to the second, and their segments as read in each other.

    `tiles` number the parts of each scan's common field, seen from above. Masks that came ready-made have no
    `effects` of blur and noise.
    """

    first: VesselResult
    second: VesselResult
    likeness: float
    warp: Warp = field(repr=False)
    forth: Matches = field(repr=False)
    back: Matches = field(repr=False)
    common: tuple[Any, Any] = field(repr=False)
    tiles: tuple[np.ndarray, np.ndarray] = field(repr=False)
    effects: Effects | None = field(repr=False)

    @property
    def unit(self) -> str:
        return "um" if self.first.vessels.spacing else "px"

    @property
    def footprint(self) -> np.ndarray:
        """The common field in the first scan, seen from above."""
        return _footprint(self.common[0])

    @cached_property
    def diameter(self) -> Change:
        """Of the matched segments' mean diameter, weighted by length."""
        forth, sides = self.forth, _flat(np.array(self.first.vessels.sides))
        lengths, diameters = forth.lengths[forth.matched], forth.diameters[:, forth.matched]
        tiles = self.tiles[0][
            pixels_at(_flat(forth.middles[forth.matched]), tuple(sides), self.tiles[0].shape)
        ]
        if len(np.unique(tiles)) < FEWEST_TILES:
            return Change(*[math.nan] * 5)
        weights = [lengths, *(lengths * (tiles != tile) for tile in np.unique(tiles))]
        means = np.array([np.average(diameters, axis=1, weights=each) for each in weights])
        return Change.of(means, self.allowance)

    @property
    def allowance(self) -> float:
        """By how many percent a blur too slight to be seen would widen the matched segments."""
        lengths, diameters = (
            self.forth.lengths[self.forth.matched],
            self.forth.diameters[0, self.forth.matched],
        )
        added = 8 * np.log(2) * UNSEEN_BLUR**2 * _flat(np.array(self.first.vessels.sides)).prod()
        return 100 * (ratio(lengths @ np.sqrt(diameters**2 + added), lengths @ diameters) - 1)

    @cached_property
    def measures(self) -> list[tuple[Measures, Measures]]:
        """Of both scans: over the whole common field, and then without each tile."""

        def measure(result: VesselResult, region: Any) -> Measures:
            return reduce(
                lambda left, problem: problem.emptied(left), result.problems, result.measure(region)
            )

        return [
            (
                measure(self.first, self.common[0] & (self.tiles[0] != tile)),
                measure(self.second, self.common[1] & (self.tiles[1] != tile)),
            )
            for tile in np.union1d(-1, self.tiles[0][self.footprint])
        ]

    def changes(self) -> list[tuple[str, str, str, Change]]:
        """Each measure's name, its column's ending, its label and its change. Diameters have `diameter`."""
        values = np.array([[[value for _, value in each.rows()] for each in pair] for pair in self.measures])
        blur, noise = np.ones((2, values.shape[-1])) if self.effects is None else self.effects
        return [
            (name, ending, label, Change.of(values[..., index], 100 * abs(blur[index] - 1), noise[index]))
            for index, (name, ending, label) in enumerate(self.measures[0][0].names())
            if name not in SETTINGS and not name.startswith("diameter")
        ]

    @property
    def problems(self) -> list[str]:
        own = [
            f"{result.name}: {problem}" for result in (self.first, self.second) for problem in result.problems
        ]
        return own + [TOO_FEW] * math.isnan(self.diameter.percent)

    def row(self) -> dict[str, Any]:
        """The pair's line of `measures.csv`."""
        middle = np.multiply(self.first.mask.shape, self.first.vessels.sides)[None] / 2
        shift = zip(AXES[middle.size], (self.warp(middle) - middle)[0].tolist(), strict=True)
        extent = next(iter(self.measures[0][0].columns().items()))
        row = {
            "name": self.second.name,
            "first": self.first.name,
            **self.diameter.columns("diameter", f"_{self.unit}"),
            "blur_allowance_percent": self.allowance,
            "matched_segments": int(self.forth.matched.sum()),
        }
        for name, matches in (("lost", self.forth), ("gained", self.back)):
            length = self._lengths(name)[matches.gone].sum() / (1000 if self.unit == "um" else 1)
            known = not math.isnan(self.diameter.percent)
            row[f"{name}_segments"] = int(matches.gone.sum()) if known else math.nan
            row[f"{name}_length_{'mm' if self.unit == 'um' else 'px'}"] = float(length) if known else math.nan
        for name, ending, _, change in self.changes():
            row |= change.columns(name, ending)
        return row | {
            extent[0].replace("measured", "common"): extent[1],
            **{f"shift_{axis}_{self.unit}": value for axis, value in shift},
            "rotation_deg": self.warp.degrees,
            "likeness": self.likeness,
            "signal_quality_first_db": self.first.signal_quality,
            "signal_quality_second_db": self.second.signal_quality,
            "interval_of": "this pair alone",
            "problem": " ".join(self.problems) or None,
        }

    def segments(self) -> dict[str, list[Any]]:
        """The columns of `segments.csv`: the matched segments, numbered and placed as in the first scan."""
        forth, unit = self.forth, self.unit
        ratios, margins = (
            forth.diameters[1] / forth.diameters[0],
            np.exp(margin(forth.errors, PARTS).clip(max=9)),
        )
        percents = (100 * (ratios * factor - 1) for factor in (1, 1 / margins, margins))
        columns = {
            f"length_{unit}": self._lengths("lost"),
            **Change(*forth.diameters, *percents).columns("diameter", f"_{unit}"),
        }
        return self._table(forth, forth.matched, columns, forth.middles)

    def lost_and_gained(self) -> dict[str, list[Any]]:
        """The columns of `lost_and_gained.csv`. Each is numbered in its own scan, and placed in the first."""
        tables = [
            self._table(
                matches,
                matches.gone,
                {
                    "change": np.full(len(middles), name),
                    f"length_{self.unit}": self._lengths(name),
                    f"diameter_{self.unit}": matches.diameters[0],
                },
                middles,
            )
            for name, matches, middles in (
                ("lost", self.forth, self.forth.middles),
                ("gained", self.back, self.warp.back(self.back.middles)),
            )
        ]
        return {name: values + tables[1][name] for name, values in tables[0].items()}

    def _lengths(self, change: str) -> np.ndarray:
        """Of the whole segments that may be "lost", or "gained"."""
        result, matches = (self.first, self.forth) if change == "lost" else (self.second, self.back)
        lines = result.vessels.centrelines
        return np.bincount(lines.branch, lines.lengths)[matches.numbers]

    def _table(
        self, matches: Matches, chosen: np.ndarray, columns: dict, middles: np.ndarray
    ) -> dict[str, list[Any]]:
        places = zip(AXES[middles.shape[1]], (middles / self.first.vessels.sides - 0.5).T, strict=True)
        named = {
            "name": np.full(len(chosen), self.second.name),
            "segment": matches.numbers + 1,
            **columns,
            **dict(places),
        }
        return {name: values[chosen].tolist() for name, values in named.items()}


def compare_results(
    first: VesselResult, second: VesselResult, *, segment: Segment | None = None, checked: bool = True
) -> Comparison:
    """Register two measured scans and match their segments. If `checked`, different places are refused.

    `segment` is what made their masks, if they were not given.
    """
    views = (Scan.of_image(each.image, _flat(np.array(each.vessels.sides))) for each in (first, second))
    warp, likeness = register_images(*views)
    _check_place(first, second, likeness if checked else 1, warp)
    one, other = Scan.of(first), Scan.of(second)
    if one.values.ndim == 3:
        warp, likeness = register_volumes(one, other, warp)
        _check_place(first, second, likeness if checked else 1, warp)
    here, targets = _common(one, other, warp)
    there, sources = _common(other, one, warp.back)
    # Each lost its rim along its own axes, and a turn makes those differ.
    here, there = here & _footprint(there)[targets], there & _footprint(here)[sources]
    tiles, share = _tiles(_footprint(here)), max(_footprint(here).mean(), _footprint(there).mean())
    if share < (LEAST_OVERLAP if checked else 1e-9):
        raise OctaError(
            f"{first.name} and {second.name} share only {share:.0%} of their field, too little to compare"
        )
    forth = match_segments(first.vessels, one, other, second.mask, warp)
    back = match_segments(second.vessels, other, one, first.mask, warp.back)
    common, effects = (here, there), None
    if segment and first.mask.any() and second.mask.any():
        effects = quality_effects((first, second), (one, other), common, segment)
    return Comparison(first, second, likeness, warp, forth, back, common, (tiles, tiles[sources]), effects)


def _check_place(first: VesselResult, second: VesselResult, likeness: float, warp: Warp) -> None:
    if likeness < LEAST_LIKENESS or not np.allclose(np.linalg.svd(warp.matrix)[1], 1, atol=0.25):
        raise OctaError(
            f"{first.name} and {second.name} do not show the same place: at their best fit the likeness is "
            f"{likeness:.2f}, and one place has {LEAST_LIKENESS} or more; check the files, their spacing, "
            "and that neither is mirrored"
        )


def _flat(points: np.ndarray) -> np.ndarray:
    """Positions or sides as seen from above."""
    return points[..., [0, -1]]


def _footprint(region: np.ndarray | Tissue) -> np.ndarray:
    return region.thickness > 0 if isinstance(region, Tissue) else region


def _common(own: Scan, other: Scan, forth: Callable) -> tuple[Any, tuple[np.ndarray, ...]]:
    """The part of one scan that the other holds too, and the other's pixel or A-line for each of its own."""
    points = (np.moveaxis(np.indices(_footprint(own.valid).shape), 0, -1) + 0.5) * _flat(own.sides)
    if isinstance(own.valid, Tissue):
        points = np.insert(points, 1, (own.valid.top + own.valid.bottom) / 2 * own.sides[1], axis=-1)
    there, rim = forth(points), RIM * max(_flat(own.sides).min(), _flat(other.sides).min())
    index = pixels_at(_flat(there), tuple(_flat(other.sides)), _footprint(other.valid).shape)
    inside = ((_flat(there) >= 0) & (_flat(there) < _flat(other.extent))).all(axis=-1) & _footprint(
        other.valid
    )[index]
    inside &= _clear_of_rim(inside & _footprint(own.valid), rim / _flat(own.sides))
    if isinstance(own.valid, Tissue) and isinstance(other.valid, Tissue):
        sunk = there[..., 1] - points[..., 1]
        top, bottom = (
            np.rint((bound[index] * other.sides[1] - sunk) / own.sides[1])
            for bound in (other.valid.top, other.valid.bottom)
        )
        bottom = np.minimum(bottom, own.valid.bottom) - np.rint(rim / own.sides[1] / 2)
        return own.valid.between(top, bottom) & inside, index
    return own.valid & inside, index


def _clear_of_rim(field: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Lost B-scans within the field have no rim, since vessels are followed across them."""
    window = 2 * np.rint(pixels).astype(int) + 1
    return ndimage.minimum_filter(ndimage.grey_closing(field, window), window, mode="constant")


def _tiles(common: np.ndarray) -> np.ndarray:
    """The common field in parts of about equal area. The outermost ones reach to the scan's edge."""
    rows, columns = (
        np.minimum(TILES * np.cumsum(common.sum(axis=axis)) // max(common.sum(), 1), TILES - 1)
        for axis in (1, 0)
    )
    return rows[:, None] * TILES + columns
