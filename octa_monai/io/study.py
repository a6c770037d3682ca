"""The images and volumes of a vessel study, and the masks that belong to them."""

import logging
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from natsort import natsorted

from octa_monai.errors import OctaError
from octa_monai.io.corrections import DATASTORE, EN_FACE, MASKS
from octa_monai.io.discovery import (
    AUTHORS_FOLDER,
    find_volumes,
    is_slice,
    is_slice_folder,
    members,
    readable_files,
)
from octa_monai.io.names import stem, subfolder

IMAGE_FOLDERS = ("image", "images")
LABEL_APP = (DATASTORE,)
MASK_FOLDERS = ("mask", "masks", "label", "labels")
MASK_ENDINGS = ("_mask", "_label")


def without_companions(entries: Collection[Path]) -> list[Path]:
    """Less the masks, and the pictures of results: `x_mask.tif` and `x.tif.png` belong to `x.tif`."""
    masks = {stem(entry) + ending for entry in entries for ending in MASK_ENDINGS}
    names = {entry.name for entry in entries}
    return [
        entry
        for entry in natsorted(entries, key=lambda entry: entry.name.lower())
        if entry.name.lower() not in MASK_FOLDERS
        and stem(entry) not in masks
        and not (entry.suffix == ".png" and stem(entry) in names)
    ]


def study_entries(folder: Path) -> dict[str, Path]:
    """By name: the en-face images and volumes in a folder or in its folder of images, less their masks."""
    inner = subfolder(folder, IMAGE_FOLDERS)
    # MONAI Label's copies go stale, so they stand in only where the originals are gone.
    if not (inner or readable_files(folder) or members(folder) or subfolder(folder, AUTHORS_FOLDER)):
        inner = subfolder(folder, LABEL_APP)
    if inner:
        folder = inner
        logging.getLogger(__name__).info("Taking the images in %s", folder)
    volumes = find_volumes(folder) if subfolder(folder, AUTHORS_FOLDER) else members(folder)
    found = {*readable_files(folder), *volumes}
    stems = Counter(map(stem, found))
    entries = [entry for entry in without_companions(found) if stem(entry) + EN_FACE not in stems]
    if not entries:
        raise OctaError(f"{folder} holds no image or volume")
    return {stem(entry) if stems[stem(entry)] == 1 else entry.name: entry for entry in entries}


def slice_candidates(folder: Path) -> list[Path]:
    """The folder's single images, if it could be one volume's B-scans."""
    return [file for file in readable_files(folder) if is_slice(file)] if is_slice_folder(folder) else []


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
