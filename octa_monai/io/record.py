"""The JSON record that stands beside each result."""

import json
import os
import platform
from contextlib import suppress
from importlib import metadata
from math import isfinite
from pathlib import Path
from typing import Any

from octa_monai import __version__
from octa_monai.errors import OctaError
from octa_monai.io.atomic import PathLike, atomic_path

LIBRARIES = ("torch", "monai", "numpy")


def record_path(output: PathLike) -> Path:
    """`clean.tif` gives `clean.tif.json`, and the folder `clean` gives `clean.json`."""
    output = Path(output) if Path(output).name not in ("", "..") else Path(output).resolve()
    return output.with_name(output.name + ".json")


def versions() -> dict[str, str]:
    found = {"octa-monai": __version__, "python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def plain(value: Any) -> Any:
    """Strict JSON: arrays become lists, paths text, and NaN or infinity null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, float) and not isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def write_record(output: PathLike, record: dict[str, Any]) -> Path:
    """Write `record`, with the versions in use, beside `output`."""
    path = record_path(output)
    with atomic_path(path) as temporary:
        temporary.write_text(
            json.dumps(plain({**record, "versions": versions()}), indent=2, default=str) + "\n"
        )
    return path


def read_record(path: Path | None) -> dict[str, Any]:
    """The record beside a result of ours, or nothing if there is none."""
    if path is None or not record_path(path).is_file():
        return {}
    try:
        record = json.loads(record_path(path).read_bytes())
    except ValueError:
        raise OctaError(
            f"{record_path(path)} is damaged, so the unrecovered B-scans are unknown; repair or remove it"
        ) from None
    return record if isinstance(record, dict) else {}
