"""One step of one scan: a call of a twin, and the stamp by which a rerun knows its result."""

import json
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import octa_monai
from octa_monai.api.run.options import TWINS
from octa_monai.errors import OctaError
from octa_monai.io import atomic_path, open_volume, write_record
from octa_monai.io.companions import structure_path
from octa_monai.io.record import own_record
from octa_monai.report.mask_preview import mask_preview
from octa_monai.studies.request import MADE_FROM, Request, is_whole
from octa_monai.studies.workers import overheard

log = logging.getLogger(__name__)
PREVIEW, WARNINGS = ".preview.json", "warnings"


class _OptionsAcceptedError(Exception):
    pass


class _NoScan:
    """A twin checks its options before it opens its source, and opening this one ends the call."""

    @property
    def stored(self) -> None:
        raise _OptionsAcceptedError


@dataclass(frozen=True)
class Step:
    """`name` is the command, and `reading` says how to open its `source`."""

    name: str
    source: Path
    output: Path
    options: dict[str, Any]
    reading: dict[str, Any]

    @property
    def result(self) -> Path:
        """The file whose record says how the output was made."""
        return self.output / "mask.tif" if self.name == "vessels" else self.output

    @property
    def request(self) -> Request:
        # Numbers from two versions must not meet in one table.
        return Request(self.name, self.options | {"version": octa_monai.__version__}, self.reading)

    def why_unfinished(self) -> str | None:
        """Empty if there is no result yet, and None if there is nothing to do."""
        parts = [PREVIEW, "measures.csv", "report.html"] if self.name == "vessels" else []
        is_there = is_whole(self.result) and all((self.output / part).exists() for part in parts)
        if not (is_there and MADE_FROM in own_record(self.result)):
            return ""
        return self.request.difference(self.result, self.request.stamp(self.source))

    def check_options(self, device: str | None) -> None:
        try:
            with suppress(_OptionsAcceptedError), overheard():
                getattr(octa_monai, TWINS[self.name])(_NoScan(), **self.options, device=device)
        except OctaError as error:
            raise OctaError(f"the settings under [{self.name}] are wrong: {error}") from None

    def run(self, *, device: str | None, progress: bool) -> list[str]:
        """Gives the twin's warnings. The stamp comes last, so a step that was cut short is done again."""
        stamp = self.request.stamp(self.source)  # a damaged file fails here, before PyTorch is loaded
        twin, running = getattr(octa_monai, TWINS[self.name]), {"device": device, "overwrite": True}
        running |= {"folder": "volume"} if self.name == "vessels" else {"progress": progress}
        with overheard() as heard:
            twin(self.source, self.output, **self.options | self.reading | running)
        if self.name == "vessels":
            _write_preview(self.output)
        warned = [record for record in heard if record.levelno >= logging.WARNING]
        of_the_scan = [record.getMessage() for record in warned if record.name != "octa_monai.devices"]
        write_record(self.result, own_record(self.result) | stamp | {WARNINGS: of_the_scan})
        return [record.getMessage() for record in warned]


def check_options(steps: Iterable[Step], device: str | None) -> None:
    """Before any work, or a mistake would fail once for each scan, and perhaps only after hours."""
    steps = list(steps)
    yet_to_make = [structure_path(step.output) for step in steps if step.name == "reconstruct"]
    steps = [
        replace(
            step, options={name: value for name, value in step.options.items() if value not in yet_to_make}
        )
        for step in steps
    ]
    for step in {(step.name, repr(step.options)): step for step in steps}.values():
        step.check_options(device)


def run_steps(key: str, steps: Sequence[Step], *, again: bool, device: str | None, progress: bool) -> None:
    """A step is spared if those before it, done again, gave what it was made from."""
    for step in steps:
        if again or step.why_unfinished() is not None:
            if len(steps) > 1:
                log.info("%s: %s", key, step.name)
            for warning in step.run(device=device, progress=progress):
                log.warning("%s: %s", key, warning.removeprefix(f"{key.rpartition('/')[2]}: "))


def _write_preview(folder: Path) -> None:
    mask, image = open_volume(folder / "mask.tif"), open_volume(folder / "image.tif")
    with atomic_path(folder / PREVIEW) as temporary:
        temporary.write_text(json.dumps(mask_preview(image, mask)))
