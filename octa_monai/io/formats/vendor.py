"""Scanners' own formats, which dedicated converters read."""

from pathlib import Path
from typing import NoReturn

from octa_monai.errors import OctaError


def load(path: Path, key: str | None) -> NoReturn:
    raise OctaError(
        f"{path} is in a scanner vendor's format; save it as TIFF or .npy with eyepy (Heidelberg, Topcon) or "
        "OCT-Converter (those, Zeiss, Optovue, Bioptigen), or state --shape and --dtype if it has no header"
    )
