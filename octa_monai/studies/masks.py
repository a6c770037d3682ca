"""The masks that belong to the members of a study."""

import logging
from pathlib import Path
from typing import Any

from octa_monai.errors import OctaError
from octa_monai.io import Volume
from octa_monai.io.corrections import EN_FACE, MASKS
from octa_monai.io.discovery import readable_files
from octa_monai.io.storage.names import stem, subfolder, visible
from octa_monai.studies.members import LABEL_APP, MASK_ENDINGS, MASK_FOLDERS, is_folder
from octa_monai.studies.partners import nothing_for

log = logging.getLogger(__name__)


def corrected_masks(folder: Path) -> Path | None:
    """Where MONAI Label keeps the masks submitted for a study, if it has any."""
    final = (subfolder(folder, LABEL_APP) or folder) / "labels" / MASKS
    return final if final.is_dir() and readable_files(final) else None


def mask_folder(folder: Path) -> Path:
    """Where a training folder keeps its masks. Proposals in `labels/original` are never looked at."""
    return corrected_masks(folder) or subfolder(folder, MASK_FOLDERS) or folder


def find_masks(entries: dict[str, Path], folder: Path) -> dict[str, Path]:
    """By name, for the entries that have one: a mask named after it, or `<name>/mask.tif` of a former run."""
    if not folder.is_dir():
        raise OctaError(f"{folder} is not a folder of masks")
    files: dict[str, list[Path]] = {}
    for file in readable_files(folder):
        files.setdefault(stem(file), []).append(file)
    found = {}
    for name, entry in entries.items():
        beside = folder.samefile(entry.parent)
        endings = MASK_ENDINGS if beside else ("", EN_FACE, *MASK_ENDINGS)
        masks = [file for ending in endings for file in files.get(stem(entry) + ending, [])]
        if (former := folder / name / "mask.tif").is_file():
            masks.append(former)
        if len(masks) > 1:
            raise OctaError(f"{entry.name} has two masks, {masks[0]} and {masks[1]}; remove one")
        if masks:
            found[name] = masks[0]
    return found


def own_mask(volume: Volume, mask: Any) -> Any:
    """Given a folder of masks, the one named after the volume; otherwise the folder is a mask's slices."""
    if volume.path and is_folder(mask):
        former = Path(mask, "mask.tif")
        found = find_masks({volume.name: volume.path}, Path(mask))
        return found.get(volume.name, former if former.is_file() else mask)
    return mask


def own_rois(name: str, sources: list[Any]) -> list[Any]:
    """A file holds for every image. Of a folder, the files that are named after this one do."""
    names, found = {name + ending for ending in ("", "_roi", *MASK_ENDINGS)}, []
    for source in sources:
        files = (
            [file for file in visible(Path(source)) if stem(file) in names] if is_folder(source) else [source]
        )
        if not files:
            raise OctaError(f"--roi {source} holds no region for {name}, such as {name}.roi, .zip or .tif")
        found += files
    return found


def study_masks(entries: dict[str, Path], source: Path, mask: Any, *, use_corrected: bool) -> dict[str, Path]:
    """The masks in the folder `mask`, or without one those submitted in MONAI Label."""
    if mask is None:
        folder = corrected_masks(source) if use_corrected else None
        masks = find_masks(entries, folder) if folder else {}
    elif not is_folder(mask) or not (masks := find_masks(entries, Path(mask))):
        raise nothing_for(f"a scan, such as {next(iter(entries))}.tif", "mask", mask)
    if masks:
        log.info("%d of %d images have a mask; any others are segmented", len(masks), len(entries))
    return masks
