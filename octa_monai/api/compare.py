"""The twin of `octa compare`."""

import inspect
import logging
import math
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from octa_monai.api.measure_vessels import measure_vessels
from octa_monai.api.measure_vessels.segment import Segmenter
from octa_monai.errors import OctaError
from octa_monai.io import Volume, atomic_path, check_output, open_volume, write_record
from octa_monai.io.opening import open_stored
from octa_monai.io.storage.atomic import PathLike
from octa_monai.io.tables import write_table
from octa_monai.report.change_report import change_methods, pair_section, write_change_report
from octa_monai.studies.members import is_folder
from octa_monai.studies.pictures import find_study
from octa_monai.studies.workers import each_outcome, overheard, raise_failures
from octa_monai.vessels.change.comparison import TOO_FEW, Comparison, compare_results
from octa_monai.vessels.result import VesselResult
from octa_monai.vessels.volume_mask import find_tubes
from octa_monai.vessels.volume_result import VolumeResult

log = logging.getLogger(__name__)
READING = inspect.signature(open_stored).parameters.keys() - {"source"}
OF_ONE_SCAN = ("structure", "surfaces", "mask", "roi")
TABLES = ("segments", "lost_and_gained")


def compare(
    first: Any,
    later: Any = None,
    output: PathLike | None = None,
    *,
    dimensions: int | None = None,
    unchecked: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Comparison | list[dict[str, Any]]:
    """Register a later scan to the first, and measure the change; for a series, return its table's rows.

    Args:
        first: an en-face image or a volume. Without `later`, a folder whose first scan by name is the first.
        later: another scan of the same place, or a list of them.
        output: a folder for `measures.csv`, `segments.csv`, `lost_and_gained.csv` and `report.html`.
        dimensions: volumes are compared in 3 by default, and by their projections in 2.
        unchecked: compare even scans that seem unfit, or to be of different places.
        options: those of `measure_vessels` that hold for every scan, such as `spacing` or `slab`.
    """
    if given := [name for name in OF_ONE_SCAN if options.get(name) is not None]:
        raise OctaError(
            f"--{given[0]} belongs to one scan; run `octa project` on each, and compare the results"
        )
    sources = _sources(first, later)
    if output is not None:
        check_output(output, overwrite=overwrite, inputs=[first, *sources, options.get("model")])
        if Path(output).is_file():
            raise OctaError(f"--output must be a folder, but {output} is a file")
    volumes = [
        open_volume(source, **{name: options[name] for name in READING & options.keys()})
        for source in sources
    ]
    names, dimensions = _names(volumes), dimensions or (3 if len(volumes[0]) > 1 else 2)
    _check_alike(volumes, names)
    options |= {"dimensions": dimensions, "unchecked": unchecked}
    start = _measure(names[0], sources[0], options)

    def against_first(name: str, source: Any) -> Comparison:
        scans = start, _measure(name, source, options)
        ready_made = any(scan.record["mask"] == "input" for scan in scans)
        segment = None if ready_made else partial(_segment, options)
        pair = compare_results(*scans, segment=segment, checked=not unchecked)
        _say(pair)
        return pair

    def summary(pair: Comparison) -> dict[str, Any]:
        """All that is kept of a pair, so that a series takes no more memory than two scans."""
        section = pair_section(pair) if output is not None else None
        return {"row": pair.row(), "section": section, **{table: getattr(pair, table)() for table in TABLES}}

    if len(sources) == 2:
        pair = against_first(names[1], sources[1])
        _write(output, start, [summary(pair)], [pair.row()])
        return pair
    works = {
        name: partial(lambda *scan: summary(against_first(*scan)), name, source)
        for name, source in zip(names[1:], sources[1:], strict=True)
    }
    outcomes = list(each_outcome(works))
    rows = [
        each.value["row"] if each.value else {"name": each.name, "first": names[0], "problem": each.error}
        for each in outcomes
    ]
    if done := [each.value for each in outcomes if each.value]:
        _write(output, start, done, rows)
    raise_failures(outcomes, len(works), "comparisons")
    return rows


def _sources(first: Any, later: Any) -> list[Any]:
    later = [] if later is None else list(later) if isinstance(later, list | tuple) else [later]
    sources = (
        list((find_study(first, "study") or {}).values())
        if not later and is_folder(first)
        else [first, *later]
    )
    if len(sources) < 2:
        raise OctaError("there is only one scan to compare; name two or more, or a folder that holds them")
    return sources


def _names(volumes: list[Volume]) -> list[str]:
    """Scans of one name are told apart by their place in the series."""
    counts = Counter(volume.name for volume in volumes)
    return [
        volume.name + f" ({number})" * (counts[volume.name] > 1)
        for number, volume in enumerate(volumes, start=1)
    ]


def _check_alike(volumes: list[Volume], names: list[str]) -> None:
    for volume, name in zip(volumes, names, strict=True):
        if (len(volume) > 1) != (len(volumes[0]) > 1):
            raise OctaError(
                f"of {names[0]} and {name}, one is an image and one a volume; run `octa project` on that"
            )
        if bool(volume.spacing) != bool(volumes[0].spacing):
            raise OctaError(
                f"only one of {names[0]} and {name} has a spacing; add it by --spacing or `octa convert`"
            )


def _measure(name: str, source: Any, options: dict[str, Any]) -> VesselResult:
    with overheard() as records:  # each scan's own table would bury the comparison
        result = measure_vessels(source, folder="volume", **options)
    for record in records:
        if record.levelno > logging.INFO:
            log.log(record.levelno, "%s", record.getMessage())
    return replace(result, name=name)


def _segment(options: dict[str, Any], like: VesselResult, values: np.ndarray) -> np.ndarray:
    """The mask that a result would have if its scan held these values."""
    with overheard():
        if isinstance(like, VolumeResult):
            return find_tubes(values.__getitem__, values.shape, like.vessels.spacing).mask
        segmenter = Segmenter(
            options.get("method", "network"),
            options.get("model"),
            device=options.get("device"),
            checked=False,
        )
        return segmenter(np.where(like.vessels.valid, values, np.nan), like.vessels.spacing, None).mask


def _say(pair: Comparison) -> None:
    row = pair.row()
    if math.isnan(pair.diameter.percent):
        log.warning("%s: %s", row["name"], TOO_FEW)
        return
    log.info(
        "%s against %s: diameters change by %+.1f%% (95%% interval of this pair alone: %+.1f to %+.1f) "
        "on %d segments; %s lost, %s gained",
        row["name"],
        row["first"],
        *pair.diameter[2:],
        row["matched_segments"],
        row["lost_segments"],
        row["gained_segments"],
    )


def _write(
    output: PathLike | None, first: VesselResult, pairs: list[dict[str, Any]], rows: list[dict[str, Any]]
) -> None:
    if output is None:
        return
    record = {
        "command": "compare",
        "inputs": [first.name, *(row["name"] for row in rows)],
        **{name: first.record.get(name) for name in ("mask", "model", "settings")},
        "methods": [*first.record["methods"], *change_methods()],
    }
    with atomic_path(output) as folder:
        folder.mkdir()
        write_table(folder / "measures.csv", rows, columns=pairs[0]["row"])
        write_record(folder / "measures.csv", record)
        for table in TABLES:
            lines = [
                dict(zip(pair[table], line, strict=True))
                for pair in pairs
                for line in zip(*pair[table].values(), strict=True)
            ]
            write_table(folder / f"{table}.csv", lines, columns=pairs[0][table])
        write_change_report(folder / "report.html", record, rows, [pair["section"] for pair in pairs])
    log.info("Wrote %s", Path(output, "report.html"))
