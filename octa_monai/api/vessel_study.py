"""What the input of `octa vessels` is: one image or volume, or a study of several."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from octa_monai.errors import OctaError, check_choice
from octa_monai.io import open_volume
from octa_monai.io.names import stem
from octa_monai.io.numbering import NUMBER
from octa_monai.io.study import corrected_masks, find_masks, slice_candidates, study_entries
from octa_monai.vessels.folder_kind import folder_kind

log = logging.getLogger(__name__)
PROBES = 5


def find_study(source: Any, folder: str | None) -> dict[str, Path] | None:
    """The study's members by name, or None if `source` is a single image or volume."""
    if folder is not None:
        check_choice("--folder", folder, ("volume", "study"))
    if not (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
        return None
    return study_entries(Path(source)) if (folder or _kind(Path(source))) == "study" else None


def _kind(folder: Path) -> str:
    files = slice_candidates(folder)
    patterns = [NUMBER.sub("#", stem(file).lower()) for file in files]
    series = [
        file
        for file, pattern in zip(files, patterns, strict=True)
        if 2 * patterns.count(pattern) > len(files)
    ]
    if len(series) < 2:
        return "study"
    starts = sorted(set(np.linspace(0, len(series) - 2, PROBES).astype(int)))
    pairs = [[open_volume(file).read_float()[0] for file in series[start : start + 2]] for start in starts]
    kind = folder_kind([(first, second) for first, second in pairs])
    if kind is None:
        raise OctaError(
            f"the {len(series)} pictures in {folder} may be B-scans of one volume or separate en-face images; "
            "say which with --folder volume or --folder study"
        )
    log.info(
        "Reading %s as %s", folder, "one volume's B-scans" if kind == "volume" else "separate en-face images"
    )
    return kind


def study_masks(entries: dict[str, Path], source: Path, mask: Any, *, use_corrected: bool) -> dict[str, Path]:
    """The masks in the folder `mask`, or without one those submitted in MONAI Label."""
    if mask is None:
        folder = corrected_masks(source) if use_corrected else None
        masks = find_masks(entries, folder) if folder else {}
    elif not isinstance(mask, str | os.PathLike) or not (masks := find_masks(entries, Path(mask))):
        raise OctaError(
            f"--mask must be a folder of masks named like the images, such as {next(iter(entries))}.tif"
        )
    if masks:
        log.info("%d of %d images have a mask; any others are segmented", len(masks), len(entries))
    return masks
