"""The twin of `octa vessels`."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from octa_monai.api.en_face import Depths, make_en_face
from octa_monai.api.vessel_study import find_study, study_masks
from octa_monai.errors import OctaError, check_choice
from octa_monai.io import Volume, atomic_path, check_output, open_volume, write_record, write_volume
from octa_monai.io.atomic import PathLike
from octa_monai.io.masks import as_mask, check_polarity, read_mask
from octa_monai.io.study import find_masks
from octa_monai.io.tables import write_table
from octa_monai.report.vessel_report import write_study_report, write_vessel_report
from octa_monai.vessels.morphometry import measure
from octa_monai.vessels.result import VesselResult

if TYPE_CHECKING:
    from octa_monai.api.segment import Segmenter

log = logging.getLogger(__name__)


def measure_vessels(
    source: Any,
    output: PathLike | None = None,
    *,
    model: Any = None,
    mask: Any = None,
    mode: str = "max",
    gap: float | None = None,
    folder: str | None = None,
    device: str | None = None,
    unchecked: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> VesselResult | list[dict[str, Any]]:
    """Segment and measure an en-face image or a volume; for a study, return the rows of its table.

    Args:
        output: a folder for `mask.tif`, `image.tif`, `measures.csv` and `report.html`.
        model: "capillaries", "retina" or a segmenter's folder; by default each image's look decides.
        mask: a mask to measure instead; for a study, a folder of masks named like the images.
        mode: "max" or "mean", for projecting a volume.
        gap: tissue further than this from every vessel is non-perfused; um, or pixels without a spacing.
        folder: "volume" or "study", where a folder of pictures could be either.
        unchecked: accept a mask that seems to be inverted.
        options: the slab, as for `project`, and those of `octa_monai.io.open_volume`.
    """
    check_choice("--mode", mode, ("max", "mean"))
    depths = Depths.take_from(options)
    analysis = _Analysis(model, device, depths, mode, gap, unchecked, options)
    if output is not None:
        check_output(
            output, overwrite=overwrite, inputs=[source, mask, model, depths.structure, *depths.sources]
        )
        if Path(output).is_file():
            raise OctaError(f"--output must be a folder, but {output} is a file")
    entries = find_study(source, folder)
    if entries is not None:
        if depths.sources or depths.structure is not None:
            raise OctaError(
                "--surfaces and --structure belong to one volume; project each, then measure the folder"
            )
        return _study(
            analysis, entries, study_masks(entries, Path(source), mask, use_corrected=model is None), output
        )
    if model is not None and mask is not None:
        raise OctaError("--mask is measured as it is, so --model would do nothing; give one of them")
    volume = open_volume(source, **options)
    result = analysis.run(volume.name, volume, _own_mask(volume, mask))
    log.info("\n".join(f"{label:<36}{value:.4g}" for label, value in result.measures.rows()))
    with _delivery(output) as target:
        if target is not None:
            _write(target, result)
    return result


@dataclass
class _Analysis:
    """The settings that every image of a run shares."""

    model: Any
    device: str | None
    depths: Depths
    mode: str
    gap: float | None
    unchecked: bool
    reading: dict[str, Any]

    @cached_property
    def segmenter(self) -> "Segmenter":
        from octa_monai.api.segment import Segmenter  # a given mask needs no PyTorch

        return Segmenter(self.model, device=self.device)

    def run(self, name: str, volume: Volume, given: Any) -> VesselResult:
        view = make_en_face(volume, self.depths, mode=self.mode)
        image = view.trusted()
        valid = np.isfinite(image)
        if not valid.any():
            raise OctaError(f"{name} has no pixel to measure: all are missing or unrecovered")
        projection = {} if view.depth is None else {"mode": self.mode, **self.depths.settings()}
        record = {
            "command": "vessels",
            "input": volume.path and volume.path.name,
            "unrecovered": view.unrecovered,
        }
        mask, origin = self._mask(image, view.spacing, given)
        measures = measure(mask, spacing=view.spacing, valid=valid, gap=self.gap)
        settings = {**projection, "gap": measures.values["non_perfused_beyond"], **self.reading}
        return VesselResult(name, image, mask & valid, measures, record | origin | {"settings": settings})

    def _mask(self, image: np.ndarray, spacing: Any, given: Any) -> tuple[np.ndarray, dict[str, Any]]:
        """The mask, and what the record says of its origin."""
        if given is not None:
            mask = read_mask(given, image.shape)
            if not self.unchecked:
                check_polarity(mask, image, given)
            return mask, {"mask": "given"}
        if self.model is None and (brighter := as_mask(image)) is not None:
            log.info("The image has two values, so the brighter is taken as its vessel mask")
            return brighter, {"mask": "input"}
        mask, model = self.segmenter(image, spacing)
        if self.model is None:
            log.info("Segmented with --model %s, going by the look of the image", model["name"])
        return mask, {"mask": "segmenter", "model": model}


def _own_mask(volume: Volume, mask: Any) -> Any:
    """Given a folder of masks, the one named after the volume; otherwise the folder is a mask's slices."""
    if volume.path and isinstance(mask, str | os.PathLike) and Path(mask).is_dir():
        former = Path(mask, "mask.tif")
        found = find_masks({volume.name: volume.path}, Path(mask))
        return found.get(volume.name, former if former.is_file() else mask)
    return mask


def _study(
    analysis: _Analysis, entries: dict[str, Path], masks: dict[str, Path], output: PathLike | None
) -> list[dict[str, Any]]:
    for entry in entries.values():  # A bad file is named before any work is done.
        open_volume(entry, **analysis.reading)
    rows, summaries = [], []
    with _delivery(output) as target:
        for number, (name, entry) in enumerate(entries.items(), start=1):
            log.info("[%d/%d] %s", number, len(entries), name)
            result = analysis.run(name, open_volume(entry, **analysis.reading), masks.get(name))
            rows.append(result.row())
            summaries.append((name, result.model or result.record["mask"], dict(result.measures.rows())))
            if target is not None:
                _write(target / name, result)
        unlike = len({row["model"] for row in rows} - {None}) > 1
        if unlike:
            log.warning(
                "The images got different models, whose numbers do not compare; give one with --model"
            )
        if target is not None:
            write_table(target / "measures.csv", rows)
            write_study_report(target / "report.html", summaries, unlike=unlike)
    return rows


@contextmanager
def _delivery(output: PathLike | None) -> Iterator[Path | None]:
    """Where to build the output folder, if there is to be one."""
    if output is None:
        yield None
        return
    with atomic_path(output) as target:
        yield target
    log.info("Wrote %s", Path(output, "report.html"))


def _write(folder: Path, result: VesselResult) -> None:
    folder.mkdir(parents=True)
    for name, pixels in (("mask.tif", result.mask * np.uint8(255)), ("image.tif", result.image)):
        write_volume(folder / name, pixels, spacing=result.measures.spacing)
        write_record(folder / name, result.record)
    write_table(folder / "measures.csv", [result.row()])
    write_vessel_report(folder / "report.html", result)
