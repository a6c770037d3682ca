"""Which model `denoise` and `reconstruct` run, and what happens when it fails the brightness check."""

import hashlib
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from octa_monai.bundle import PRESETS, Workflow, config_files, read_overlay
from octa_monai.engines import distributed
from octa_monai.engines.counts import as_flag, check_counts
from octa_monai.errors import OctaError, check_choice
from octa_monai.io.companions import MODEL, companion
from octa_monai.io.storage.atomic import PathLike
from octa_monai.models.folders import CARD, WEIGHTS, Model, load_model, shipped
from octa_monai.outputs.level_check import LevelError

Outcome = TypeVar("Outcome")


class ModelChoice:
    """The user's say on the model, checked before any work.

    Attributes:
        given: the model that was named, if one was.
        fits: whether a model is to be fitted to each input.
        fitting: the settings of the fit, less those left at None.
        overlay: the user's own config, if there is one.
        inputs: the models and the config named, which no output may replace.
    """

    def __init__(
        self,
        task: str,
        *,
        model: Any,
        preset: str | None,
        fitting: Mapping[str, Any],
        fit: bool = True,
        config: PathLike | None = None,
    ) -> None:
        check_choice("--preset", preset or "fast", PRESETS)
        self.fitting = {name: value for name, value in fitting.items() if value is not None}
        check_counts(self.fitting)
        self.task, self.overlay, self.network_def = task, read_overlay(config, task), None
        if self.overlay and "network_def" in self.overlay.entries:
            files = config_files(task, "train", preset or "fast")
            self.network_def = Workflow(files, self.overlay, initialize=[])["network_def"]
        self.given = None if model is None else self._load(model, preset=preset)
        self.preset = self.given.preset if self.given else preset or "fast"
        self.fits, self.inputs = fit and model is None, [model, self.fitting.get("start"), config]
        unused = [name for name in self.fitting if name != "seed"]
        if unused and not self.fits:
            skipped_by = "--model" if self.given else "--no-fit"
            raise OctaError(f"{as_flag(unused[0])} is for fitting, which {skipped_by} skips")

    def identity(self) -> dict[str, Any]:
        """Plain values that tell this choice from any other. Models count by their weights."""
        start = self.fitting.get("start")
        hashes = {"model": self.given and self.given.sha256, "start": start and self._load(start).sha256}
        hashes["config"] = self.overlay and self.overlay.sha256
        return {"preset": self.preset, "fit": self.fits, **self.fitting, **hashes}

    def for_record(self) -> dict[str, Any]:
        """The settings of the fit, with the names of files and not the folders that lead to them."""
        start = self.fitting.get("start")
        settings = {**self.fitting, "start": Path(start).name} if start else dict(self.fitting)
        return settings | ({"config": self.overlay.describe()} if self.overlay else {})

    def companions(self, output: PathLike | None) -> list[Path]:
        """What a fit leaves beside `output`."""
        return [companion(Path(output), MODEL)] if self.fits and output is not None else []

    def fit_once(self, result: Path, fit: Callable[[Path], Any], *, data: object) -> Model:
        """Give a staged `result` its model, made by `fit(folder)` unless an interrupted run had finished it.

        `data` holds plain values that tell this input from any other.
        """
        identity = repr((data, self.preset, self.fitting, *([self.overlay.sha256] if self.overlay else [])))
        folder = result.parents[1] / f"fit-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        if not distributed.on_first_rank((folder / CARD).exists):
            fit(folder)
        distributed.on_first_rank(shutil.copytree, folder, companion(result, MODEL))
        return distributed.on_first_rank(self._load, folder)

    @property
    def is_default(self) -> bool:
        """Whether the user has left the whole of the fit to us."""
        trains_otherwise = self.overlay and self.overlay.goes_beyond(config_files(self.task, "inference"))
        is_ours = self.network_def is None and not trains_otherwise and self.fitting.keys() <= {"seed"}
        return self.fits and self.preset == "fast" and is_ours

    def keep_shipped(self, result: Path) -> Model:
        """Give a staged `result` the shipped model in place of a fitted one, for programs that reuse it."""
        folder = shipped(self.task)
        distributed.on_first_rank(_copy_model, folder, companion(result, MODEL))
        return load_model(folder)

    def run_or_fall_back(
        self, result: Path, run: Callable[[], Outcome], fall_back: Callable[[LevelError], Outcome]
    ) -> Outcome:
        """A given model that fails is refused. A fit that fails is dropped, as it did not make `result`."""
        try:
            return run()
        except LevelError as error:
            if self.given:
                raise
            distributed.on_first_rank(lambda: shutil.rmtree(companion(result, MODEL), ignore_errors=True))
            return fall_back(error)

    def _load(self, source: Any, preset: str | None = None) -> Model:
        return load_model(source, task=self.task, preset=preset, network_def=self.network_def)


def _copy_model(source: Path, target: Path) -> None:
    """Without its permissions, since an installed package may be read-only."""
    target.mkdir(parents=True)
    for name in (WEIGHTS, CARD):
        shutil.copyfile(source / name, target / name)
