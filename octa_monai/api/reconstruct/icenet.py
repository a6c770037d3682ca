"""`octa reconstruct` with ICENet: choose or fit the model, run it, and deliver the result."""

import logging
import math
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from octa_monai.angiography.classical import smoothed_omag
from octa_monai.angiography.notes import announce
from octa_monai.api.model_choice import ModelChoice
from octa_monai.api.reconstruct.structure import mean_structure
from octa_monai.bundle import Workflow, config_files
from octa_monai.data.icenet.repeat_batches import TooLittleData
from octa_monai.data.icenet.repeat_inference import residue_share
from octa_monai.data.icenet.repeat_scan import RepeatScan
from octa_monai.engines import distributed
from octa_monai.errors import OctaError
from octa_monai.io import open_volume, write_record
from octa_monai.io.companions import structure_path
from octa_monai.io.storage.atomic import PathLike
from octa_monai.models.folders import Model, load_model, shipped
from octa_monai.outputs.delivery import describe, staged
from octa_monai.outputs.level_check import LevelError
from octa_monai.outputs.reconstructed import AngiogramSink

log = logging.getLogger(__name__)

_FEWEST_PIXELS = 200_000
# With fewer pixels than this a fit learns their noise by heart, and more would only take longer to register.
_ENOUGH_PIXELS, _FEWEST_POSITIONS, _LABEL_FRAMES = 12_000_000, 64, 28
_LARGEST_RESIDUE = 0.05

_Made = tuple[AngiogramSink, dict[str, Any]]  # a filled sink and its record


@dataclass(frozen=True, kw_only=True)
class Reconstructor:
    """Makes the angiogram of one scan after another, with the options of `reconstruct`."""

    choice: ModelChoice
    device: str | None
    progress: bool
    report: bool
    with_structure: bool
    checked: bool
    overwrite: bool

    def __post_init__(self) -> None:
        if self.choice.preset == "paper" and not (self.choice.given or self.choice.fits):
            raise OctaError("the preset paper has no shipped weights; give --model, or leave out --no-fit")
        distributed.join(distributed.choose_device(self.device))

    def __call__(self, scan: RepeatScan, output: PathLike | None, stamp: dict[str, Any]) -> Any:
        choice = self.choice
        inputs, also = [scan.stored, *choice.inputs], choice.companions(output)
        if output is not None and self.with_structure:
            also.append(structure_path(Path(output)))
        with (
            staged(output, overwrite=self.overwrite, inputs=inputs, dtype=np.float32, also=also) as result,
            TemporaryDirectory() as scratch,
        ):
            fitted = self._fit(scan, result) if choice.fits else None
            model = choice.given or fitted or load_model(shipped("icenet"))
            path = None if output is None else result
            omag_path = Path(scratch) / "omag.npy" if path and self.report else None
            sink, record = choice.run_or_fall_back(
                result,
                partial(self._infer, scan, model, path, omag_path),
                partial(_smooth, scan, path, omag_path),
            )
            used_fit = fitted is not None and "fallback" not in record
            record["settings"] |= {"fitted_to_input": used_fit, "checked": self.checked}
            record["settings"] |= choice.for_record() | {"save_structure": self.with_structure}
            record |= stamp
            if distributed.rank() == 0:
                announce(record)
            structure = self.with_structure and distributed.on_first_rank(mean_structure, scan, path)
            if output is None:
                flow = distributed.on_first_rank(lambda: sink.array)
                return (flow, structure) if self.with_structure else flow
            distributed.on_first_rank(_describe, result, omag_path, scan, record)
        return Path(output)

    def _fit(self, scan: RepeatScan, result: Path) -> Model | None:
        """The model fitted to `scan`, or None where the shipped weights have to do."""
        preset, fitting = self.choice.preset, self.choice.fitting
        from_shipped = preset == "fast" and "start" not in fitting
        own = self.choice.overlay.entries if self.choice.overlay else {}
        positions = max(_ENOUGH_PIXELS // math.prod(scan.stored.shape[2:]), _FEWEST_POSITIONS)
        ours = {"positions": positions, "label_frames": _LABEL_FRAMES, "repeats_in_use": scan.repeats}
        options = fitting | {name: ours[name] for name in ours if preset == "fast" and name not in own}

        def fit(folder: Path) -> None:
            self._run("train", scans=[scan], output_dir=folder, overwrite=True, **options)

        try:
            if from_shipped:
                _check_worth_fitting(scan)
            return self.choice.fit_once(
                result, fit, data=(scan.describe(), zlib.crc32(scan.stored[0].tobytes()))
            )
        except TooLittleData as reason:
            if not from_shipped:
                raise OctaError(f"{reason}; give a --model trained on longer acquisitions") from None
            log.warning("Using the shipped weights, which have seen only simulated scans: %s", reason)
            return None

    def _infer(self, scan: RepeatScan, model: Model, path: Path | None, omag_path: Path | None) -> _Made:
        places = {"output_paths": [path], "omag_path": omag_path}
        inference = self._run("inference", scans=[scan], model=model, checked=self.checked, **places)
        [sink] = inference["sinks"]
        return sink, sink.record("icenet", model) | {"device": inference["evaluator"].describe_device()}

    def _run(self, workflow: str, **entries: Any) -> Workflow:
        files, overlay = config_files("icenet", workflow, self.choice.preset), self.choice.overlay
        return Workflow(files, overlay, device_name=self.device, progress=self.progress, **entries).run()


def _smooth(scan: RepeatScan, path: Path | None, omag_path: Path | None, error: LevelError) -> _Made:
    log.warning("Falling back to smoothed OMAG: %s", error.finding)
    sink = AngiogramSink(scan, path, omag_path=omag_path, checked=False)
    distributed.on_first_rank(sink.fill_with, smoothed_omag)
    return sink, sink.record("smoothed-omag") | {"fallback": error.finding}


def _check_worth_fitting(scan: RepeatScan) -> None:
    if len(scan) * np.prod(scan.stored.shape[2:]) < _FEWEST_PIXELS:
        raise TooLittleData(f"a fit needs positions with {_FEWEST_PIXELS:,} pixels in all")
    share = residue_share(scan, load_model(shipped("icenet")).network)
    if share > _LARGEST_RESIDUE:
        raise TooLittleData(
            f"about {share:.0%} of this scan's OMAG is left by shifts of a fraction of a pixel, "
            "and a fit would learn it as flow"
        )


def _describe(result: Path, omag_path: Path | None, scan: RepeatScan, record: dict[str, Any]) -> None:
    if omag_path is None:
        write_record(result, record)
    else:
        describe(result, raw=open_volume(omag_path, spacing=scan.stored.spacing), record=record)
