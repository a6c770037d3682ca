"""The twin of `octa project`."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from octa_monai.api.project.en_face import Depths, EnFace, make_en_face
from octa_monai.data.input_kind import check_frames
from octa_monai.errors import OctaError, check_choice
from octa_monai.io import (
    Volume,
    VolumeWriter,
    atomic_path,
    check_output,
    check_volume_output,
    open_volume,
    record_path,
    write_record,
    write_volume,
)
from octa_monai.io.storage.atomic import PathLike
from octa_monai.io.storage.names import ending
from octa_monai.io.writer import en_face_of
from octa_monai.studies.members import find_volumes, is_folder
from octa_monai.studies.partners import check_not_shared
from octa_monai.studies.pictures import kind_of
from octa_monai.studies.request import Request
from octa_monai.studies.walk import each_volume
from octa_monai.vessels.problems import SHEETS
from octa_monai.vessels.projection import float_chunks

MODES = ("max", "mean", "depth")
FIGURES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
log = logging.getLogger(__name__)


def project(
    source: Any,
    output: PathLike | None = None,
    *,
    mode: str = "max",
    cleaned: PathLike | None = None,
    unchecked: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Any:
    """Project a volume along depth. Returns a float32 (B-scan, A-line) image, or uint8 RGB for "depth".

    With `plexus`, `source` may be a study and `output` a folder; then it returns the results' paths.

    Args:
        output: .tif, .nii, .nrrd, .mha or .npy keep the values, the grid and the spacing. .png, .jpg,
            .pdf and .svg are figures with the true aspect ratio and a scale bar, and so is a "depth" .tif.
        mode: "max", "mean", or "depth" for the maximum coloured by its depth.
        cleaned: with `plexus`, a file for the whole flow volume without its tails.
        unchecked: project what looks like repeats, spectra or separate en-face images too, and look for
            neither a blink nor a sheet that swamps the vessels.
        options: the slab (`slab`, `slab_voxels`, `origin`, `structure`, `surfaces`, `layers`, `plexus`,
            `keep_tails`; see `octa_monai.api.project.en_face.Depths`), and those of `open_volume`.
    """
    check_choice("--mode", mode, MODES)
    depths = Depths.take_from(options)
    members = find_volumes(source) if depths.plexus and is_folder(source) else [source]
    if cleaned is not None and (not depths.plexus or depths.keep_tails or len(members) > 1):
        raise OctaError("--cleaned is one volume without its tails, so it needs --plexus and no --keep-tails")
    settings = {"mode": mode, "unchecked": unchecked, **depths.settings()}
    check_not_shared([vars(depths)] * len(members))

    def partners(member: Path) -> dict[str, Any]:
        own = depths.of(open_volume(member, **options))
        return {"structure": own.structure, "surfaces": own.sources}

    def process(member: Any, result: PathLike | None, stamp: dict[str, Any]) -> np.ndarray:
        volume = open_volume(member, **options)
        own = depths.of(volume)
        record = {
            "input": volume.path and volume.path.name,
            "settings": {"mode": mode, **own.settings(), **options},
        }
        return _one(
            volume, own, result, cleaned, mode, record | stamp, unchecked=unchecked, overwrite=overwrite
        )

    request = Request("project", settings, options, partners)
    return each_volume(source, members, output, process, request, overwrite=overwrite)


def _one(
    volume: Volume,
    depths: Depths,
    output: PathLike | None,
    cleaned: PathLike | None,
    mode: str,
    record: dict[str, Any],
    *,
    unchecked: bool,
    overwrite: bool,
) -> np.ndarray:
    inputs = [volume, depths.structure, *depths.sources]
    if len(volume) == 1:
        raise OctaError(f"{volume.name} is one image, but a projection needs a volume of several B-scans")
    if output is not None:
        _check(Path(output), mode, overwrite=overwrite, inputs=inputs)
    if cleaned is not None:
        check_volume_output(cleaned, overwrite=overwrite, inputs=[*inputs, output], dtype=volume.dtype)
    if not unchecked:
        _check_kind(volume)
    view = make_en_face(volume, depths, mode="mean" if mode == "mean" else "max", checked=not unchecked)
    if view.sheet:
        log.warning("%s: %s", volume.name, SHEETS[view.sheet])
    if view.unrecovered:
        log.warning("%d rows come from unrecovered B-scans; the record lists them", len(view.unrecovered))
    record |= {"command": "project", "unrecovered": view.unrecovered}
    if cleaned is not None and view.retina:
        with VolumeWriter(cleaned, like=volume, overwrite=True) as writer:
            for _, chunk in float_chunks(view.retina.without_tails):
                writer.append(chunk)
        write_record(cleaned, record)
    if output is not None:
        keeps_type = mode == "max" and volume.dtype.kind in "iu" and np.isfinite(view.image).all()
        keeps_type = keeps_type and view.tails != "removed"
        _write(Path(output), view, volume, mode, volume.dtype if keeps_type else np.dtype(np.float32))
        record |= {"figure": _is_figure(Path(output), mode), "spacing_um": view.spacing, "sheet": view.sheet}
        write_record(output, record | ({"plexus": view.plexus, "tails": view.tails} if view.plexus else {}))
        log.info("Wrote %s", output)
    if mode != "depth" or view.depth is None:
        return view.image
    from octa_monai.report.projection_figure import depth_colours

    return depth_colours(view.image, view.depth)[0]


def _check_kind(volume: Volume) -> None:
    check_frames(volume)
    if (
        volume.path
        and volume.path.is_dir()
        and volume.stored.format.startswith("slices")
        and not volume.stored.axes_stated
    ):
        picture = np.nan_to_num(volume.bscan(0))
        # Slices of bare noise are unrelated too, but show nothing.
        shows_something = np.diff(picture, axis=1).var() < picture.var()
        if shows_something and kind_of(volume.path) == "study":
            raise OctaError(
                f"{volume.path} looks like a study of en-face images, which need no projection; "
                "if they are B-scans, add --unchecked"
            )


def _is_figure(output: Path, mode: str) -> bool:
    return ending(output) in FIGURES or (mode == "depth" and ending(output) in (".tif", ".tiff"))


def _check(output: Path, mode: str, *, overwrite: bool, inputs: list[Any]) -> None:
    if _is_figure(output, mode):
        for path in (output, record_path(output)):
            check_output(path, overwrite=overwrite, inputs=inputs)
    elif mode == "depth" or not ending(output):
        raise OctaError(f"cannot write a {mode} projection as {output}; end it in .tif {' '.join(FIGURES)}")
    else:
        check_volume_output(output, overwrite=overwrite, inputs=inputs)


def _write(output: Path, view: EnFace, volume: Volume, mode: str, dtype: np.dtype) -> None:
    if not _is_figure(output, mode):
        write_volume(output, view.image, like=en_face_of(volume), dtype=dtype, overwrite=True)
        return
    from octa_monai.report.projection_figure import save_figure  # matplotlib is slow to import

    if view.spacing is None:
        log.warning(
            "The spacing is unknown, so pixels are drawn square and the bar is in pixels; add --spacing"
        )
    with atomic_path(output) as temporary:
        save_figure(
            temporary, view.image, spacing=view.spacing, depth=view.depth if mode == "depth" else None
        )
