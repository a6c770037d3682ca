"""What the input of `octa vessels` is: one image or volume, or a study of several."""

import logging
import os
from pathlib import Path
from typing import Any

from octa_monai.engines.sampling import end_to_end
from octa_monai.errors import OctaError, check_choice
from octa_monai.io import open_volume
from octa_monai.io.numbering import pattern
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
    folder = folder or _kind(Path(source))
    if folder is None:
        raise OctaError(
            f"the pictures in {source} may be B-scans of one volume or separate en-face images; "
            "say which with --folder volume or --folder study"
        )
    log.info("Reading %s as a %s", source, folder)
    if folder == "volume":
        return None
    entries = study_entries(Path(source))
    for entry in entries.values():
        if entry.is_dir() and _kind(entry) == "study":
            raise OctaError(
                f"{entry} holds en-face images rather than B-scans; measure that folder by itself"
            )
    return entries


def _kind(folder: Path) -> str | None:
    """Judged by a few neighbours in the longest series of numbered pictures."""
    families: dict[str, list[Path]] = {}
    for file in slice_candidates(folder):
        families.setdefault(pattern(file), []).append(file)
    series = max(families.values(), key=len, default=[])
    if len(series) < 2:
        return "study"
    starts = end_to_end(len(series) - 1, PROBES)
    pairs = [[open_volume(file).bscan(0) for file in series[start : start + 2]] for start in starts]
    return folder_kind([(first, second) for first, second in pairs])


def study_masks(entries: dict[str, Path], source: Path, mask: Any, *, use_corrected: bool) -> dict[str, Path]:
    """The masks in the folder `mask`, or without one those submitted in MONAI Label."""
    if mask is None:
        folder = corrected_masks(source) if use_corrected else None
        masks = find_masks(entries, folder) if folder else {}
    elif not isinstance(mask, str | os.PathLike) or not (masks := find_masks(entries, Path(mask))):
        raise OctaError(
            f"--mask must be a folder of masks named as the images, such as {next(iter(entries))}.tif"
        )
    if masks:
        log.info("%d of %d images have a mask; any others are segmented", len(masks), len(entries))
    return masks
