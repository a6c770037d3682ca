"""One command over every volume of a study."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from octa_monai.errors import OctaError
from octa_monai.io import record_path
from octa_monai.io.atomic import PathLike
from octa_monai.io.names import ending
from octa_monai.io.output import WRITABLE, result_names

log = logging.getLogger(__name__)


def has_one_result(sources: list[Path], output: PathLike | None) -> bool:
    """A study of a lone volume counts as that volume, unless `output` names a folder."""
    return len(sources) == 1 and (output is None or bool(ending(Path(output))))


def each_volume(
    sources: list[Path], folder: PathLike | None, process: Callable[[Path, Path], Any], *, overwrite: bool
) -> list[Path]:
    """Call `process(source, output)` for a study. It skips finished volumes, and outlives a bad one."""
    if folder is None or ending(Path(folder)) in WRITABLE or Path(folder).is_file():
        raise OctaError(f"the input holds {len(sources)} volumes, so --output must name a folder")
    outputs = [Path(folder) / name for name in result_names(sources)]
    if Path(folder).resolve() in {source.resolve().parent for source in sources}:
        raise OctaError(f"the output folder {folder} is the input folder; choose another --output")
    failed = []
    for number, (source, output) in enumerate(zip(sources, outputs, strict=True), start=1):
        if not overwrite and output.exists() and record_path(output).exists():
            log.info("[%d/%d] %s is finished already", number, len(sources), source.name)
            continue
        log.info("[%d/%d] %s", number, len(sources), source.name)
        try:
            process(source, output)
        except (OctaError, OSError) as error:
            log.error("%s failed: %s", source.name, error)
            failed.append(source.name)
    if failed:
        raise OctaError(f"{len(failed)} of {len(sources)} volumes failed: {', '.join(failed)}")
    return outputs
