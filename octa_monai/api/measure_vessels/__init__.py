"""The twin of `octa vessels`."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from octa_monai.api.measure_vessels.analysis import VesselAnalysis
from octa_monai.api.measure_vessels.eye import Eye
from octa_monai.api.project.en_face import Depths
from octa_monai.errors import OctaError, check_choice
from octa_monai.io import Volume, check_output, open_volume, write_record, write_volume
from octa_monai.io.storage.atomic import PathLike
from octa_monai.io.tables import write_columns, write_table
from octa_monai.io.writer import en_face_of
from octa_monai.report.page import format_number
from octa_monai.report.vessel_report import (
    StudyLine,
    eye_rows,
    study_lines,
    write_study_report,
    write_vessel_report,
)
from octa_monai.retina.layers import SURFACES
from octa_monai.retina.result import RetinaResult
from octa_monai.studies.masks import own_mask, own_rois, study_masks
from octa_monai.studies.measured import replacing_measures
from octa_monai.studies.partners import check_not_shared, listed
from octa_monai.studies.pictures import find_study
from octa_monai.studies.workers import attempt, each_outcome, raise_failures
from octa_monai.vessels.problems import MIXED_SPACING
from octa_monai.vessels.result import VesselResult

log = logging.getLogger(__name__)
SECTOR_COLUMNS = ("name", "region", "coverage_percent")


def measure_vessels(
    source: Any,
    output: PathLike | None = None,
    *,
    method: str = "network",
    model: Any = None,
    mask: Any = None,
    roi: Any = None,
    dimensions: int = 2,
    mode: str = "max",
    gap: float | None = None,
    large: float | None = None,
    macula: bool = False,
    faz: Any = None,
    eye: str | None = None,
    axial_length: float | None = None,
    assumed_length: float = 23.95,
    eyes: Any = None,
    folder: str | None = None,
    device: str | None = None,
    unchecked: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Any:
    """Segment and measure an en-face image or a volume; returns a `VesselResult`, or a study's rows.

    A number that cannot be trusted is NaN, and the row's "problem" gives the cause and the remedy.

    Args:
        output: a folder for the mask and other pictures, `measures.csv`, `segments.csv` and `report.html`.
        method: "network", or the classical "otsu", "phansalkar" or "frangi".
        model: "capillaries" (the default), "retina" or a segmenter's folder.
        mask: a mask to measure instead; for a study, a folder of masks named like the images.
        roi: the regions to measure in: a mask, a label image or ImageJ ROIs, or a list of those. For a
            study it can be a folder of such files named like the images.
        dimensions: 3 measures a volume itself and not its projection, and gives a `VolumeResult`.
        mode: "max" or "mean", for projecting a volume.
        gap: tissue further than this from every vessel is non-perfused; um, or pixels without a spacing.
        large: the diameter from which a vessel is no capillary, in the same unit.
        macula: measure the foveal avascular zone, and the ETDRS grid that `region_rows()` gives.
        faz: a corrected zone, as a mask or an ImageJ ROI; for a study, a folder of them, named alike.
        eye: "left" or "right", which names the nasal and the temporal sectors.
        axial_length: the eye's, in mm. It corrects the spacing, which holds for the `assumed_length`.
        eyes: a table that gives the `eye` and the `axial_length` for each `name` of a study.
        folder: "volume" or "study", where a folder of pictures could be either.
        unchecked: measure even an image or a mask that seems unfit.
        options: the slab, as for `project`, and those of `octa_monai.io.open_volume`.
    """
    check_choice("--dimensions", str(dimensions), ("2", "3"))
    depths = Depths.take_from(options)
    the_eye = Eye(
        macula=macula, faz=faz, eye=eye, axial_length=axial_length, assumed_length=assumed_length, eyes=eyes
    )
    kind = VesselAnalysis
    if dimensions == 3:
        if the_eye.settings() or eyes is not None:
            raise OctaError(
                "--macula, --faz, --eye, --eyes and --axial-length need a projection, not --dimensions 3"
            )
        from octa_monai.api.measure_vessels.volumes import VolumeAnalysis

        kind = VolumeAnalysis
    analysis = kind(
        method=method,
        model=model,
        device=device,
        depths=depths,
        mode=mode,
        gap=gap,
        large=large,
        unchecked=unchecked,
        reading=options,
        eye=the_eye,
    )
    rois = listed(roi)
    files = [mask, faz, eyes, depths.structure, *depths.sources, *rois]
    for file in files:
        if isinstance(file, str | os.PathLike) and not Path(file).exists():
            raise OctaError(f"{file} does not exist")
    if model is not None and mask is None:
        from octa_monai.vessels.segmentation import load_segmenter

        load_segmenter(model)  # or a wrong one would fail once for each image of a study
    if output is not None:
        check_output(output, overwrite=overwrite, inputs=[source, model, *files])
        if Path(output).is_file():
            raise OctaError(f"--output must be a folder, but {output} is a file")
    entries = find_study(source, folder)
    if entries is not None:
        check_not_shared([{**vars(depths), "mask": mask, "faz": faz}] * len(entries))
        use_corrected = dimensions == 2 and not analysis.names_a_method  # MONAI Label's masks are flat
        masks = study_masks(entries, Path(source), mask, use_corrected=use_corrected)
        return _study(analysis, entries, masks, rois, output)
    if analysis.names_a_method and mask is not None:
        flag = "--method" if model is None else "--model"
        raise OctaError(f"--mask is measured as it is, so {flag} would do nothing; give one of them")
    volume = open_volume(source, **options)
    result = analysis.run(volume.name, volume, own_mask(volume, mask), own_rois(volume.name, rois))
    for part in result.parts:
        shown = [*part.measures.rows(), ("Signal quality (dB)", result.signal_quality)]
        shown = [row for row in shown if not math.isnan(row[1]) or not part.problems] + eye_rows(
            result, part.roi
        )
        lines = [f"{label:<36}{format_number(value)}" for label, value in shown]
        log.info("\n".join(lines if part.roi is None else [f"Region {part.roi}", *lines]))
    _say_problems(result)
    with _delivery(output) as target:
        if target is not None:
            _write(target, result, volume)
    return result


def _study(
    analysis: VesselAnalysis,
    entries: dict[str, Path],
    masks: dict[str, Path],
    rois: list[Any],
    output: PathLike | None,
) -> list[dict[str, Any]]:
    regions = {name: own_rois(name, rois) for name in entries}  # a missing one is named before any work
    opened = (
        attempt(name, partial(open_volume, entry, **analysis.reading)) for name, entry in entries.items()
    )
    facts = [(bool(each.value.spacing), len(each.value) == 1) for each in opened if not each.error]
    spaced, images = any(spaced for spaced, _ in facts), all(flat for _, flat in facts)
    rows: list[dict[str, Any]] = []
    lines: list[StudyLine] = []
    sectors: list[dict[str, Any]] = []
    with _delivery(output) as target:
        works = {
            name: partial(
                _member,
                analysis,
                name,
                entry,
                masks.get(name),
                regions[name],
                spaced,
                target and target / name,
            )
            for name, entry in entries.items()
        }
        outcomes = list(each_outcome(works, images=images))
        failed = {each.name: each.error for each in outcomes if each.error}
        if len(failed) == len(works):
            raise OctaError(f"no image could be measured: {outcomes[0].error}")
        for outcome in outcomes:
            own_rows, own_lines, own_sectors = outcome.value or (
                [{"name": outcome.name, "problem": outcome.error}],
                [],
                [],
            )
            rows += own_rows
            lines += own_lines
            sectors += own_sectors
        if target is not None:
            write_table(target / "measures.csv", rows, columns=sorted(rows, key=len)[-1])
            if analysis.eye.macula or analysis.eye.faz is not None:
                write_table(target / "regions.csv", sectors, columns=SECTOR_COLUMNS)
            write_study_report(target / "report.html", lines, failed)
    raise_failures(outcomes, len(works), "images")
    return rows


def _member(
    analysis: VesselAnalysis,
    name: str,
    entry: Path,
    mask: Path | None,
    rois: list[Any],
    others_are_spaced: bool,
    folder: Path | None,
) -> tuple[list[dict[str, Any]], list[StudyLine], list[dict[str, Any]]]:
    volume = open_volume(entry, **analysis.reading)
    result = analysis.run(
        name, volume, mask, rois, [MIXED_SPACING] * (others_are_spaced and not volume.spacing)
    )
    _say_problems(result)
    if folder is not None:
        _write(folder, result, volume)
    return (
        result.rows(),
        study_lines(result),
        result.region_rows() if isinstance(result, RetinaResult) else [],
    )


def _say_problems(result: VesselResult) -> None:
    for problem in result.every_problem():
        log.warning("%s: %s", result.name, problem)


@contextmanager
def _delivery(output: PathLike | None) -> Iterator[Path | None]:
    """Where to build the output folder, if there is to be one."""
    if output is None:
        yield None
        return
    with replacing_measures(output) as target:
        yield target
    log.info("Wrote %s", Path(output, "report.html"))


def _write(folder: Path, result: VesselResult, volume: Volume) -> None:
    folder.mkdir(parents=True)
    if result.mask.ndim == 3:
        from octa_monai.api.measure_vessels.volume_files import write_volume_files

        return write_volume_files(folder, result, volume)
    vessels, white = result.vessels, np.uint8(255)
    pictures = {
        "mask.tif": vessels.mask * white,
        "image.tif": result.image,
        "skeleton.tif": vessels.skeleton() * white,
        "diameter.tif": vessels.diameters,
    }
    if isinstance(result, RetinaResult):
        pictures |= _write_eye(folder, result)
    for name, pixels in pictures.items():
        write_volume(folder / name, pixels, spacing=vessels.spacing)
        write_record(folder / name, result.record)
    if volume.stored.directions:  # a TIFF has no place in space, so it would not overlay this volume
        write_volume(folder / "mask.nii.gz", pictures["mask.tif"], like=en_face_of(volume))
        write_record(folder / "mask.nii.gz", result.record)
    write_table(folder / "measures.csv", result.rows())
    write_columns(folder / "segments.csv", result.segments())
    write_vessel_report(folder / "report.html", result)


def _write_eye(folder: Path, result: RetinaResult) -> dict[str, np.ndarray]:
    """Write an eye's own tables and surfaces, and return its en-face pictures."""
    if result.plexuses:
        write_volume(folder / "layers.tif", result.plexuses.surfaces)
        write_record(folder / "layers.tif", {"command": "layers", "surfaces": SURFACES})
    if result.faz:
        write_table(folder / "regions.csv", result.region_rows(), columns=SECTOR_COLUMNS)
    masks = {"faz.tif": result.faz and result.faz.zone, "flow_deficits.tif": result.deficits}
    return {name: (mask > 0) * np.uint8(255) for name, mask in masks.items() if mask is not None}
