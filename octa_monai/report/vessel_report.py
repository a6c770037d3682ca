"""The pages of `octa vessels`: one for an image, and one for a study."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from PIL import Image, ImageDraw
from skimage.segmentation import find_boundaries

from octa_monai.report.page import write_page
from octa_monai.report.pictures import LONGEST_SIDE, data_uri, fit_window, scale_bar_length
from octa_monai.vessels.grid import stretch_to
from octa_monai.vessels.morphometry import Measures
from octa_monai.vessels.result import VesselResult

COLOURS = {
    "vessel": (0, 210, 110),
    "left_out": (229, 72, 77),
    "non_perfused": (35, 60, 140),
    "junction": (255, 255, 255),
}
THIN, THICK = np.array([70, 200, 255]), np.array([255, 170, 30])
HEADLINES = ("Vessel area density", "Vessel length density", "Mean diameter", "Branch points")
HISTOGRAM_BINS = 30


def write_vessel_report(path: Path, result: VesselResult) -> None:
    measures = result.measures
    height, width = np.multiply(result.mask.shape, measures.spacing or 1).tolist()
    zoom = LONGEST_SIDE / max(height, width)
    shape = (max(round(height * zoom), 1), max(round(width * zoom), 1))
    grey, mask, left_out, far = (
        stretch_to(plane, shape)
        for plane in (
            fit_window([result.image]).grey(result.image),
            result.mask,
            np.isnan(result.image),
            measures.non_perfused,
        )
    )
    outlined = _painted(grey, vessel=find_boundaries(mask, mode="inner"), left_out=left_out)
    outlined[mask] = 0.6 * outlined[mask] + 0.4 * np.array(COLOURS["vessel"])
    network = _painted(mask * np.uint8(70), non_perfused=far, left_out=left_out)
    bar = scale_bar_length(width)
    write_page(
        path,
        "vessel_report.html",
        name=result.name,
        record=result.record,
        shape=result.mask.shape,
        spacing=measures.spacing,
        rows=measures.rows(),
        headlines=[row for row in measures.rows() if row[0].startswith(HEADLINES)],
        left_out=100 * float(np.isnan(result.image).mean()),
        pictures=[
            data_uri(picture) for picture in (grey, outlined, _with_centrelines(network, measures, zoom))
        ],
        aspect=width / height,
        bar=measures.spacing and (bar, bar / width),
        histogram=_histogram(measures),
        colours=COLOURS | {"thin": tuple(THIN.tolist()), "thick": tuple(THICK.tolist())},
    )


def write_study_report(
    path: Path, summaries: list[tuple[str, str, dict[str, float]]], *, unlike: bool
) -> None:
    """A table of (name, origin of the mask, values by label) that links to each image's own page.

    `unlike` says that the masks are from different models.
    """
    labels = list(dict.fromkeys(label for _, _, values in summaries for label in values))
    links = [quote(name, errors="surrogateescape") for name, _, _ in summaries]
    mixed = len(labels) > len(summaries[0][2])
    write_page(
        path,
        "vessel_study.html",
        labels=labels,
        entries=list(zip(links, summaries, strict=True)),
        mixed=mixed,
        unlike=unlike,
    )


def _painted(grey: np.ndarray, **regions: np.ndarray) -> np.ndarray:
    picture = np.dstack([grey] * 3)
    for name, region in regions.items():
        picture[region] = COLOURS[name]
    return picture


def _with_centrelines(picture: np.ndarray, measures: Measures, zoom: float) -> np.ndarray:
    lines, canvas = measures.centrelines, Image.fromarray(picture)
    pen = ImageDraw.Draw(canvas)
    thickness = np.clip(lines.diameters / measures.values["diameter_p90"], 0, 1)[:, None] ** 2
    colours = np.nan_to_num(THIN + (THICK - THIN) * thickness).astype(int)
    ends = np.c_[lines.starts[:, ::-1], lines.stops[:, ::-1]] * zoom
    counted = measures.counted > 0
    for piece, colour in zip(ends[counted].tolist(), colours[counted].tolist(), strict=True):
        pen.line(piece, tuple(colour), width=2)
    for row, column in (lines.junctions * zoom).tolist():
        pen.ellipse((column - 3, row - 3, column + 3, row + 3), COLOURS["junction"])
    return np.asarray(canvas)


def _histogram(measures: Measures) -> dict[str, Any] | None:
    """The share of the length at each diameter, as bar heights from 0 to 1."""
    if not measures.counted.any():
        return None
    diameters = measures.centrelines.diameters
    # Diameters cluster at whole pixels, so narrower bars would show only the grid.
    pixel = min(measures.spacing or (1,))
    step = pixel * np.ceil(diameters.max() / pixel / HISTOGRAM_BINS)
    lengths = np.bincount(np.rint(diameters / step).astype(int), measures.counted)
    return {
        "heights": (lengths / lengths.max()).tolist(),
        "end": float(step * (len(lengths) - 1)),
        "peak": float(100 * lengths.max() / lengths.sum()),
    }
