"""`octa reconstruct` with ICENet: choose or fit the model, run it, and deliver the result."""

import logging
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from octa_monai.angiography.classical import smoothed_omag
from octa_monai.angiography.notes import announce
from octa_monai.api.delivery import companion, describe, discard_model, fit_once, staged
from octa_monai.bundle import PRESETS, config_files, run_config
from octa_monai.engines import distributed
from octa_monai.engines.level_check import LevelError
from octa_monai.engines.reconstructed import AngiogramSink
from octa_monai.engines.repeat_batches import TooLittleData
from octa_monai.engines.repeat_inference import residue_share
from octa_monai.engines.repeat_scan import RepeatScan
from octa_monai.errors import OctaError, check_choice
from octa_monai.io import open_volume, write_record
from octa_monai.io.atomic import PathLike
from octa_monai.io.models import SHIPPED, Model, load_model

log = logging.getLogger(__name__)

# A fit sees each pixel of these positions many times; more would only take longer to register.
_FIT = {"positions": 64, "label_frames": 28}
_FEWEST_PIXELS = 200_000
_LARGEST_RESIDUE = 0.05


class Reconstructor:
    """Makes the angiogram of one scan after another, with the options of `reconstruct`."""

    def __init__(
        self,
        *,
        model: Any,
        preset: str | None,
        fit: bool,
        fitting: dict[str, Any],
        device: str | None,
        progress: bool,
        report: bool,
        checked: bool,
        overwrite: bool,
    ) -> None:
        check_choice("--preset", preset or "fast", PRESETS)
        self.given = None if model is None else load_model(model, task="icenet")
        self.inputs = [model, fitting["start"]]
        if self.given and preset not in (None, self.given.preset):
            raise OctaError(f"--preset is {preset}, but the model is of the preset {self.given.preset}")
        if preset == "paper" and not (self.given or fit):
            raise OctaError("the preset paper has no shipped weights; give --model, or leave out --no-fit")
        unused = [name for name, value in fitting.items() if value is not None and name != "seed"]
        if unused and (self.given or not fit):
            raise OctaError(
                f"--{unused[0].replace('_', '-')} is for fitting, which --model and --no-fit skip"
            )
        self.preset, self.fit, self.fitting = preset or "fast", fit, fitting
        self.checked, self.overwrite, self.report = checked, overwrite, report
        self.running = {"device_name": device, "progress": progress}
        distributed.join(distributed.choose_device(device))

    def __call__(self, scan: RepeatScan, output: PathLike | None) -> Any:
        fits = self.given is None and self.fit
        also = [companion(Path(output), ".model")] if output is not None and fits else []
        inputs = [scan.stored, *self.inputs]
        with (
            staged(output, overwrite=self.overwrite, inputs=inputs, dtype=np.float32, also=also) as result,
            TemporaryDirectory() as scratch,
        ):
            fitted = self._fit(scan, result) if fits else None
            model = self.given or fitted or load_model(SHIPPED / "icenet")
            plain = Path(scratch) / "omag.npy" if output is not None and self.report else None
            sink, record = self._run(scan, model, None if output is None else result, plain)
            if "fallback" in record:
                discard_model(result)
            record["settings"] |= {
                "fitted_to_input": fitted is not None,
                "checked": self.checked,
                **self.fitting,
            }
            if distributed.rank() == 0:
                announce(record)
            if output is None:
                return distributed.on_first_rank(lambda: sink.array)
            distributed.on_first_rank(_describe, result, plain, scan, record)
        return Path(output)

    def _fit(self, scan: RepeatScan, result: Path) -> Model | None:
        """The model fitted to `scan`, or None where the shipped weights have to do."""
        try:
            if self.preset == "fast" and self.fitting["start"] is None:
                _check_worth_fitting(scan)
            options = self.fitting | self.running | (_FIT if self.preset == "fast" else {})
            files = config_files("icenet", "train", self.preset)
            return fit_once(
                result,
                lambda folder: run_config(
                    files, dataset_dir=scan, output_dir=folder, overwrite=True, **options
                ),
                identity=(scan.describe(), zlib.crc32(scan.stored[0].tobytes()), self.preset, self.fitting),
            )
        except TooLittleData as reason:
            if self.preset == "paper" or self.fitting["start"] is not None:
                raise OctaError(f"{reason}; give a --model trained on longer acquisitions") from None
            log.warning("Using the shipped weights, which have seen only simulated scans: %s", reason)
            return None

    def _run(
        self, scan: RepeatScan, model: Model, path: Path | None, omag_path: Path | None
    ) -> tuple[AngiogramSink, dict[str, Any]]:
        sink = AngiogramSink(scan, path, omag_path=omag_path, checked=self.checked)
        files = config_files("icenet", "inference", "paper")  # the model says which preset it is
        try:
            run_config(files, dataset_dir=scan, model=model, sinks=[sink], **self.running)
        except LevelError as error:
            if self.given:
                raise
            log.warning("Falling back to smoothed OMAG: %s", str(error).partition(";")[0])
            sink = AngiogramSink(scan, path, omag_path=omag_path, checked=False)
            distributed.on_first_rank(sink.fill_with, smoothed_omag)
            return sink, sink.record("smoothed-omag") | {"fallback": str(error).partition(";")[0]}
        record = sink.record("icenet", model)
        record["methods"] = (
            f"The angiogram was reconstructed from {scan.repeats} repeated B-scans at each position with "
            f"ICENet (preset {model.preset}), and is compared with OMAG of the same repeats."
        )
        return sink, record


def _check_worth_fitting(scan: RepeatScan) -> None:
    if len(scan) * np.prod(scan.stored.shape[2:]) < _FEWEST_PIXELS:
        raise TooLittleData(f"a fit needs positions with {_FEWEST_PIXELS:,} pixels in all")
    share = residue_share(scan, load_model(SHIPPED / "icenet").network)
    if share > _LARGEST_RESIDUE:
        raise TooLittleData(
            f"about {share:.0%} of this scan's OMAG is left by shifts of a fraction of a pixel, "
            "and a fit would learn it as flow"
        )


def _describe(result: Path, plain: Path | None, scan: RepeatScan, record: dict[str, Any]) -> None:
    if plain is None:
        write_record(result, record)
    else:
        describe(result, raw=open_volume(plain, spacing=scan.stored.spacing), record=record)
