"""The page of `octa vessels --dimensions 3`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from octa_monai import __version__
from octa_monai.report.line_views import Canvas, coloured
from octa_monai.report.page import write_page
from octa_monai.report.pictures import data_uri, fit_window
from octa_monai.report.vessel_report import COLOURS
from octa_monai.vessels.certainty import LEAST_CERTAINTY
from octa_monai.vessels.volume_result import Layer, VolumeResult

HEADLINES = ("Vessel volume density", "Vessel length density", "Mean diameter", "Mean distance")
CHARTS = (*HEADLINES, "Branch point density", "Mean angle")
CERTAINTY = "Certainty of the capillaries (%)"
PLOT = (440, 150)  # a chart's width and height
PLANE_DEPTHS = 8  # voxels of depth in the view from above


def network_methods(record: Mapping[str, Any], *, unit: str) -> list[str]:
    """What was done to one volume, going by its record."""
    found = "Vessels were segmented in the volume by a 3D U-Net that was trained on simulated volumes"
    origin = "the tissue's surface" if record["depth_below"] == "surface" else "the top of the volume"
    gap = f"{record['settings']['gap']:.4g} {unit}"
    return [
        f"{found} (SHA-256 {record['model']['sha256'][:12]})."
        if "model" in record
        else "A 3D vessel mask was supplied.",
        f"The mask was measured with octa-monai {__version__}.",
        "Lengths were taken along the pruned 3D skeleton. Diameters were taken at right angles to the beam, "
        "so that tails do not add to them, and weighted by length.",
        f"Depths and angles refer to {origin}.",
        f"Tissue more than {gap} from any vessel of the mask counts as non-perfused.",
        *["B-scans that could not be recovered were left out."] * bool(record["unrecovered"]),
    ]


def write_network_report(path: Path, result: VolumeResult) -> None:
    parts = result.parts
    tables = {group: _table(result, group) for group in ("main", "classes")}
    if result.suspects:
        tables["main"].append((CERTAINTY, *(result.certainty_percent(part.roi) for part in parts)))
    write_page(
        path,
        "network_report.html",
        name=result.name,
        record=result.record,
        shape=result.mask.shape,
        spacing=result.vessels.spacing,
        problems=dict.fromkeys(problem for part in parts for problem in part.problems),
        headings=["Measure", *(part.roi or "Value" for part in parts)],
        tables=tables,
        headlines=[] if result.regions else _headlines(tables["main"]),
        sections=_sections(result),
        charts=_charts(result),
        plot=PLOT,
        faint=any(layer.faint for layer in result.layers),
        least_certainty=100 * LEAST_CERTAINTY,
        views=_views(result),
    )


def _headlines(rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    return [row for row in rows if row[0].startswith(HEADLINES) and np.isfinite(row[1])]


def _table(result: VolumeResult, group: str) -> list[tuple[Any, ...]]:
    columns = [dict(part.measures.rows(group)) for part in result.parts]
    return [(label, *(column[label] for column in columns)) for label in columns[0]]


def _sections(result: VolumeResult) -> list[dict[str, Any]]:
    """The middle B-scan, and a thin slab that has half of the vessels' length above it."""
    mask, valid, volume = result.mask, result.vessels.valid, result.volume
    (sound,) = np.nonzero(valid.thickness.any(axis=1))
    row, depths = int(sound[len(sound) // 2]), result.vessels.samples[1]
    depth = int(np.median(depths)) if depths.size else mask.shape[1] // 2
    slab = slice(depth, min(depth + PLANE_DEPTHS, depth + mask.shape[1] // 8 + 1, mask.shape[1]))
    plane = np.stack([np.fmax.reduce(volume.bscan(index)[slab]) for index in range(len(volume))])
    side, unit = result.vessels.sides[1], "µm" if result.vessels.spacing else "voxels"
    extent, sections = np.multiply(mask.shape, result.vessels.sides), []
    for image, marked, axes, caption in (
        (volume.bscan(row), mask[row], [1, 2], f"B-scan {row}, counted from 0."),
        (
            plane,
            mask[:, slab].any(axis=1),
            [0, 2],
            f"From above, {slab.start * side:.0f} to {slab.stop * side:.0f} {unit} below the volume's top.",
        ),
    ):
        canvas, grey = (
            Canvas(extent[axes], scaled=bool(result.vessels.spacing)),
            fit_window([image]).grey(image),
        )
        tinted = np.dstack([grey] * 3)
        tinted[marked] = 0.55 * tinted[marked] + 0.45 * np.array(COLOURS["vessel"])
        plain = data_uri(np.asarray(canvas.enlarged(grey)))
        sections.append(canvas.figure(canvas.enlarged(tinted), plain=plain, caption=caption))
    return sections


def _charts(result: VolumeResult) -> list[dict[str, Any]]:
    rows = [dict(layer.measures.rows()) | {CERTAINTY: layer.certainty_percent} for layer in result.layers]
    labels = [label for label in rows[0] if label.startswith(CHARTS)] + [CERTAINTY] * bool(result.suspects)
    columns = {label: [row[label] for row in rows] for label in labels}
    return [_chart(label, result.layers, each) for label, each in columns.items() if np.isfinite(each).any()]


def _chart(label: str, layers: list[Layer], values: list[float]) -> dict[str, Any]:
    """A stepped line for each region, with a gap at each layer that has no number."""
    depths = _ticks(max(layer.bottom for layer in layers))
    heights = _ticks(max(filter(np.isfinite, values), default=0) or 1)
    paths, joined = dict.fromkeys((layer.roi for layer in layers), ""), False
    for layer, value in zip(layers, values, strict=True):
        if known := np.isfinite(value):
            left, right = (PLOT[0] * depth / depths[-1] for depth in (layer.top, layer.bottom))
            move = "L" if joined and paths[layer.roi] else "M"
            paths[layer.roi] += f"{move}{left:.1f} {PLOT[1] * (1 - value / heights[-1]):.1f}H{right:.1f}"
        joined = known
    return {"label": label, "paths": list(paths.values()), "depths": depths, "heights": heights}


def _ticks(highest: float) -> list[float]:
    """Round values from 0 to past it."""
    return list(map(float, MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(0, highest)))


def _views(result: VolumeResult) -> dict[str, dict[str, Any]]:
    vessels, lines = result.vessels, result.vessels.centrelines
    (shown,) = np.nonzero(np.max([part.measures.counted for part in result.parts], axis=0))
    ends, widths = np.stack([lines.starts, lines.stops], axis=1)[shown], lines.diameters[shown]
    extent, depths = np.multiply(result.mask.shape, vessels.sides), vessels.depths[shown]
    by_diameter = coloured(widths, 0, round(np.percentile(np.r_[widths, 1], 99.9)), "turbo")
    by_depth = coloured(depths, 0, round(depths.max(initial=1)), "turbo_r")
    views = {}
    for name, axes, order, (colours, key) in (
        ("diameter", [0, 2], np.argsort(-depths), by_diameter),
        ("depth", [0, 2], np.argsort(-depths), by_depth),
        ("side", [1, 2], np.argsort(widths), by_diameter),
    ):
        canvas = Canvas(extent[axes], scaled=bool(vessels.spacing))
        # At half their width, so that a dense bed can be seen into.
        views[name] = canvas.figure(
            canvas.lines(ends[order][..., axes], widths[order] / 2, colours[order]), key=key
        )
    return views
