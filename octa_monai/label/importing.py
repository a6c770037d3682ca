"""Copy a study's volumes and en-face images into the form that viewers open."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from octa_monai.api.en_face import make_en_face
from octa_monai.api.motion_flags import known_motion
from octa_monai.errors import OctaError
from octa_monai.io import Volume, VolumeWriter, atomic_path, open_volume, write_record, write_volume
from octa_monai.io.corrections import datastore_folder
from octa_monai.io.discovery import is_slice_folder, readable_files
from octa_monai.io.layout import blocks
from octa_monai.io.names import stem, visible
from octa_monai.io.study import EN_FACE, MASK_ENDINGS

COPY = ".nii.gz"
IMPORTED = "imported.json"

log = logging.getLogger(__name__)


def import_study(studies: Path, **reading: Any) -> Path:
    """Bring the copies in `studies/monai-label` up to date, and return that folder."""
    if not studies.is_dir():
        raise OctaError(f"{studies} is not a folder; put the volumes or en-face images to correct in one")
    folder = datastore_folder(studies)
    imported = json.loads((folder / IMPORTED).read_bytes()) if (folder / IMPORTED).exists() else {}
    for name, source in ({} if folder == studies else _sources(studies)).items():
        state = repr((_stamps(source), sorted(reading.items())))
        if imported.get(name) == state and (folder / f"{name}{COPY}").exists():
            continue
        try:
            import_image(open_volume(source, **reading), folder, name)
        except OctaError as error:
            log.warning("left out %s: %s", source.name, error)
            continue
        imported[name] = state
        with atomic_path(folder / IMPORTED) as temporary:
            temporary.write_text(json.dumps(imported, indent=2))
    if not any(folder.glob(f"*{COPY}")):
        raise OctaError(f"{studies} holds no volume or en-face image that could be read")
    return folder


def import_image(volume: Volume, folder: Path, name: str) -> None:
    """Write a copy as (B-scan, depth, A-line) and, for a volume, its maximum projection as one slice."""
    log.info("importing %s", name)
    copy, view = folder / f"{name}{COPY}", make_en_face(volume)
    en_face = folder / f"{name}{EN_FACE}{COPY}" if len(volume) > 1 else copy
    if len(volume) > 1:
        write_volume(en_face, view.image[None], spacing=view.spacing, overwrite=True)
    whole = volume.dtype.kind in "ui"
    layout: dict[str, Any] = {
        "shape": volume.shape,
        "dtype": volume.dtype if whole else np.float32,
        "spacing": volume.spacing,
    }
    with VolumeWriter(copy, **layout, overwrite=True) as writer:
        for start, stop in blocks(len(volume), 4 * volume.shape[1] * volume.shape[2]):
            writer.append(volume[start:stop] if whole else volume.read_float(start, stop))
    for path in {copy, en_face}:
        write_record(
            path, {"command": "label", "flagged": known_motion(volume) or [], "unrecovered": view.unrecovered}
        )


def _sources(studies: Path) -> dict[str, Path]:
    """By name. Two of one name would share their corrections."""
    found: dict[str, Path] = {}
    folders = [entry for entry in sorted(visible(studies)) if entry.is_dir() and is_slice_folder(entry)]
    sources = [*folders, *readable_files(studies)]
    # Not images of their own: clean.tif.png is the picture of clean.tif, and x_mask.tif the mask of x.tif.
    companions = {
        name for source in sources for name in (source.name, *(stem(source) + end for end in MASK_ENDINGS))
    }
    for source in sources:
        name = stem(source)
        if source.is_file() and name in companions:
            continue
        if rival := next(
            (found[taken] for taken in (name, name.removesuffix(EN_FACE), name + EN_FACE) if taken in found),
            None,
        ):
            raise OctaError(f"{rival} and {source} would share a name in the study; rename one")
        found[name] = source
    return found


def _stamps(source: Path) -> tuple[int, int]:
    files = [file.stat() for file in (readable_files(source) if source.is_dir() else [source])]
    return max(file.st_mtime_ns for file in files), sum(file.st_size for file in files)
