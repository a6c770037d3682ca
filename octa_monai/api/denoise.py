"""The twin of `octa denoise`."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from octa_monai.api.delivery import describe, staged, uncertainty_path
from octa_monai.api.each_volume import each_volume, has_one_result
from octa_monai.api.model_choice import ModelChoice
from octa_monai.api.train_soad import train_soad
from octa_monai.bundle import config_files, run_config
from octa_monai.denoising.motion import runs_of, too_long_to_bridge
from octa_monai.engines import distributed
from octa_monai.engines.denoised import DenoisedVolume
from octa_monai.engines.flags import BScans
from octa_monai.engines.scans import Scan
from octa_monai.errors import OctaError
from octa_monai.io import Volume, find_volumes, open_volume, write_record
from octa_monai.io.models import Model
from octa_monai.io.names import ending
from octa_monai.networks.plain_average import PlainAverage

log = logging.getLogger(__name__)
_SAFE_MODE = Model(PlainAverage(), {"task": "soad", "preset": "fast"}, sha256="")


def denoise(
    source: Any,
    output: str | Path | None = None,
    *,
    model: str | Path | None = None,
    preset: str | None = None,
    repair_only: bool = False,
    uncertainty: bool = False,
    motion: str | Path | Iterable[int] | None = None,
    flag: BScans = (),
    unflag: BScans = (),
    align: bool = True,
    aligned: bool = False,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    start: str | Path | None = None,
    seed: int | None = None,
    report: bool = True,
    unchecked: bool = False,
    device: str | None = None,
    progress: bool = True,
    overwrite: bool = False,
    **reading: Any,
) -> Any:
    """Remove speckle and motion stripes from a flow volume, or from each volume in a folder.

    Args:
        source: an array, a file, a folder of slices, or a folder of volumes.
        output: where to write. The record, picture, report and fitted model go beside it.
        model: a model folder or the SOAD authors' `ckpt.pth`. Without one, the volume is fitted first,
            as `epochs`, `steps`, `batch_size`, `start` and `seed` say.
        preset: "fast" (the default) or "paper". A model knows its own.
        repair_only: change the flagged B-scans, and leave the rest bit for bit.
        uncertainty: also give each voxel's standard error, in the input's unit.
        motion: "auto", "none", an index file, or a list of B-scans counted from 0.
        flag, unflag: B-scans to add to and take from those, as numbers or text such as "12,40-42".
        align: allow for jumps between B-scans. The result stays on the input's grid unless `aligned`.
        reading: `axes`, `spacing` and the other options of `open_volume`.

    Returns:
        The path written, or a list of them for a folder. With no `output`, an array of the input's
        shape and dtype, or that and the standard errors.
    """
    fitting = {"epochs": epochs, "steps": steps, "batch_size": batch_size, "start": start, "seed": seed}
    job = _Job(
        choice=ModelChoice("soad", model=model, preset=preset, fitting=fitting),
        flags={"motion": motion, "flag": flag, "unflag": unflag},
        result={"repair_only": repair_only, "uncertainty": uncertainty, "aligned": aligned},
        align=align,
        report=report,
        checked=not unchecked,
        device=device,
        progress=progress,
        overwrite=overwrite,
        reading=reading,
    )
    distributed.join(distributed.choose_device(device))
    if not isinstance(source, str | os.PathLike):
        return job.run(source, output)
    sources = find_volumes(source)
    if sources == [Path(source)] or has_one_result(sources, output):
        return job.run(sources[0], output)
    return each_volume(sources, output, job.run, overwrite=overwrite)


@dataclass(frozen=True, kw_only=True)
class _Job:
    choice: ModelChoice
    flags: Mapping[str, Any]
    result: Mapping[str, bool]
    align: bool
    report: bool
    checked: bool
    device: str | None
    progress: bool
    overwrite: bool
    reading: Mapping[str, Any]

    def __post_init__(self) -> None:
        if self.choice.preset == "paper" and (self.result["uncertainty"] or self.result["aligned"]):
            raise OctaError("--uncertainty and --aligned need the preset fast")
        if self.result["aligned"] and (self.result["repair_only"] or not self.align):
            raise OctaError("--aligned moves B-scans, so it cannot go with --repair-only or --no-align")

    def run(self, source: Any, output: str | Path | None) -> Any:
        volume, also = open_volume(source, **self.reading), self.choice.companions(output)
        if output is not None and ending(Path(output)) == ".png":
            raise OctaError("a PNG file holds one image; write a volume as .tif, or as a folder of slices")
        if output is not None and self.result["uncertainty"]:
            also.append(uncertainty_path(Path(output)))
        inputs = [volume, *self.choice.inputs]
        with staged(output, overwrite=self.overwrite, inputs=inputs, dtype=volume.dtype, also=also) as result:
            sink = self._clean(self._survey(volume), result, to_file=output is not None)
            if output is not None:
                distributed.on_first_rank(self._describe, result, sink)
        if output is not None:
            return Path(output)
        if distributed.rank() > 0:
            return None
        arrays = tuple(volume.restore_axes(writer.array) for writer in (sink.writer, sink.errors) if writer)
        return arrays if self.result["uncertainty"] else arrays[0]

    def _survey(self, volume: Volume) -> Scan:
        [[scan]] = run_config(
            config_files("soad", "inference", self.choice.preset),
            "scans",
            run=[],
            dataset_dir=volume,
            flags=self.flags,
            align=self.align if self.choice.preset == "fast" else None,
            checked=self.checked,
            device_name=self.device,
        )
        if distributed.rank() == 0:
            log.info("%d of %d B-scans are flagged: %s", scan.flagged.sum(), len(scan), _listed(scan.flagged))
            if scan.unrecovered.any():
                log.warning("Too long to bridge, and so left as they are: %s", _listed(scan.unrecovered))
        return scan

    def _clean(self, scan: Scan, result: Path, *, to_file: bool) -> DenoisedVolume:
        model, path = self.choice.given or self._fit(scan, result), result if to_file else None
        return self.choice.run_or_fall_back(
            result, lambda: self._infer(scan, model, path), lambda _: self._average(scan, path)
        )

    def _fit(self, scan: Scan, result: Path) -> Model:
        options: dict[str, Any] = {"preset": self.choice.preset, **self.choice.fitting}
        fit = partial(train_soad, scan, device=self.device, progress=self.progress, overwrite=True, **options)
        return self.choice.fit_once(result, fit, data=scan.describe())

    def _average(self, scan: Scan, path: Path | None) -> DenoisedVolume:
        log.warning("The fitted model did not keep the brightness, so a plain average is used in its place")
        # The preset paper neither hides flagged B-scans nor limits their runs; an average needs both.
        lost = too_long_to_bridge(scan.flagged, PlainAverage.window // 2 + 1)
        sink = self._infer(replace(scan, hidden=scan.flagged, unrecovered=lost), _SAFE_MODE, path)
        sink.record["fallback"] = "the fitted model failed the brightness check; this is a plain average"
        return sink

    def _infer(self, scan: Scan, model: Model, path: Path | None) -> DenoisedVolume:
        sink = DenoisedVolume(
            scan,
            path,
            model=model,
            uncertainty_path=path and uncertainty_path(path),
            checked=self.checked and model is not _SAFE_MODE,
            overwrite=True,
            **self.result,
        )
        run_config(
            config_files("soad", "inference", model.preset),
            dataset_dir=scan,
            model_dir=model,
            sinks=[sink],
            repair_only=self.result["repair_only"],
            device_name=self.device,
            progress=self.progress,
        )
        return sink

    def _describe(self, result: Path, sink: DenoisedVolume) -> None:
        choice = self.choice
        settings = {"preset": choice.preset, "fitted_to_input": choice.fits, **choice.fitting, **self.result}
        settings |= {"align": self.align and choice.preset == "fast", "checked": self.checked}
        source = sink.scan.volume.path
        record = {**sink.record, "input": source and source.resolve(), "settings": settings}
        if self.report:
            describe(result, raw=sink.scan.volume, record=record, like=sink.scan.volume)
        else:
            write_record(result, record)


def _listed(marks: np.ndarray) -> str:
    spans = [
        str(run.start) if run.stop - run.start == 1 else f"{run.start}-{run.stop - 1}"
        for run in runs_of(marks)
    ]
    return ",".join(spans) or "none"
