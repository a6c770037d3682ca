"""The page of `octa compare`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from octa_monai.report.line_views import Canvas, coloured
from octa_monai.report.page import write_page
from octa_monai.report.pictures import fit_window
from octa_monai.vessels.change.comparison import Change, Comparison
from octa_monai.vessels.change.scan import Scan

MAP_PERCENT = 25
COLOURS = {"first": (255, 0, 255), "second": (0, 255, 0), "lost": (0, 0, 0), "gained": (0, 170, 70)}
OUTLINE = (110, 110, 110)


def change_methods() -> list[str]:
    return [
        "Each later scan was registered to the first by a shift, a rotation and a smooth warp.",
        "Each segment's diameter was taken in both scans as the full width at half maximum of its mean "
        "intensity profile, on the scan's own pixels. The other measures were taken over the common field.",
        "The 95% intervals are from a jackknife over parts of that field, widened by what a blur of 0.4 "
        "pixels does to each measure. Those of the masks' measures also span the change that is found when "
        "noise is added to the cleaner scan until it matches the other. They are of one pair of scans alone, "
        "and say nothing of other sessions or subjects.",
    ]


def pair_section(pair: Comparison) -> dict[str, Any]:
    """What the page shows of one pair."""
    first, unit = pair.first, "µm" if pair.unit == "um" else "px"
    canvas = Canvas(np.multiply(first.mask.shape, first.vessels.sides)[[0, -1]], scaled=unit == "µm")
    one, other = _greys(pair)
    changes = [(f"Diameter of the matched segments ({unit})", pair.diameter)]
    changes += [(label, change) for _, _, label, change in pair.changes()]
    return {
        "row": pair.row(),
        "of_volumes": first.mask.ndim == 3,
        "overlay": canvas.figure(canvas.enlarged(np.dstack([one, other, one]))),
        "map": _map(pair, canvas, 255 - one // 4),
        "table": [(label, change.first, change.second, *_in_words(change)) for label, change in changes],
    }


def write_change_report(
    path: Path, record: Mapping[str, Any], rows: list[dict[str, Any]], sections: list[dict[str, Any]]
) -> None:
    write_page(path, "change_report.html", record=record, rows=rows, sections=sections, colours=COLOURS)


def _in_words(change: Change) -> tuple[str | None, str | None]:
    """The change and its interval."""
    if change.first == 0 and not np.isnan(change.second):
        return "up from 0" if change.second else "none", ""
    return (
        None if np.isnan(change.percent) else f"{change.percent:+z.1f}%",
        None if np.isnan(change.high) else f"{change.low:+z.1f} to {change.high:+z.1f}%",
    )


def _greys(pair: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """Both scans, equally bright. Outside the common field both are the first, so nothing seems lost."""
    image, moved = pair.first.image, _moved(pair)
    both = pair.footprint & np.isfinite(image) & np.isfinite(moved)
    window = fit_window([image[both]])
    if both.any() and moved[both].std():
        moved = (moved - moved[both].mean()) * image[both].std() / moved[both].std() + image[both].mean()
    one = window.grey(image)
    return np.where(both, one, one // 3), np.where(both, window.grey(moved), one // 3)


def _moved(pair: Comparison) -> np.ndarray:
    """The second image, or projection, on the pixels of the first."""
    first, second = (np.array(each.vessels.sides) for each in (pair.first, pair.second))
    points = (np.moveaxis(np.indices(pair.first.image.shape), 0, -1) + 0.5) * first[[0, -1]]
    if len(first) == 3:  # the large vessels that rule a projection lie near the surface
        points = np.insert(points, 1, pair.common[0].top * first[1], axis=-1)
    there, scan = pair.warp(points)[..., [0, -1]], Scan.of_image(pair.second.image, second[[0, -1]])
    return np.where(scan.holds(there), scan.at(there), np.nan)


def _map(pair: Comparison, canvas: Canvas, grey: np.ndarray) -> dict[str, Any]:
    forth, picture = pair.forth, canvas.enlarged(grey)
    changes, key = coloured(
        100 * (forth.diameters[1] / forth.diameters[0] - 1), -MAP_PERCENT, MAP_PERCENT, "coolwarm"
    )
    for result, matches, chosen, colours in (
        (pair.first, forth, forth.matched, changes),
        (pair.first, forth, forth.gone, np.tile(COLOURS["lost"], (len(forth.gone), 1))),
        (pair.second, pair.back, pair.back.gone, np.tile(COLOURS["gained"], (len(pair.back.gone), 1))),
    ):
        lines = result.vessels.centrelines
        (pieces,) = np.nonzero(np.isin(lines.branch, matches.numbers[chosen]))
        pieces = pieces[np.argsort(lines.diameters[pieces])]
        ends = np.stack([lines.starts[pieces], lines.stops[pieces]], axis=1)
        ends = ends if result is pair.first else pair.warp.back(ends)
        own = np.searchsorted(matches.numbers, lines.branch[pieces])
        ends, widths = ends[..., [0, -1]], np.maximum(matches.diameters[0, own] / 2, 2 / canvas.zoom)
        canvas.lines(ends, widths + 2 / canvas.zoom, np.tile(OUTLINE, (len(own), 1)), picture)
        canvas.lines(ends, widths, colours[own], picture)
    return canvas.figure(picture, key=key)
