"""ImageJ regions: a `.roi` file, or the ROI Manager's `.zip`."""

import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath

import numpy as np
from roifile import ROI_TYPE, ImagejRoi
from skimage.measure import grid_points_in_poly

from octa_monai.errors import OctaError
from octa_monai.io.boxes_drawn import Drawn, kind_of
from octa_monai.io.volume import Volume

OUTLINES = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
MAX_BYTES = 2**20


def read_imagej(path: Path, volume: Volume) -> Iterator[Drawn]:
    for where, name, content in _entries(path):
        roi = ImagejRoi.frombytes(content)
        inside = _inside(roi, where, volume)
        kind = kind_of([name, roi.name], where)
        # ImageJ counts slices from 1, and a stack of B-scans may be labelled as time.
        position = max(roi.position, roi.z_position, roi.t_position)
        if not position and len(volume) > 1:
            raise OctaError(
                f"{where} is tied to no slice; in the ROI Manager, set its Position under Properties"
            )
        position = max(position, 1)
        start, stop = (position - 1, roi.top, roi.left), (position, roi.bottom, roi.right)
        yield Drawn(where, kind, volume.stored.spatial_axes, start, stop, inside)


def _entries(path: Path) -> Iterator[tuple[str, str, bytes]]:
    if path.suffix.lower() == ".roi":
        yield str(path), path.stem, path.read_bytes()
        return
    with zipfile.ZipFile(path) as archive:
        for entry in archive.namelist():
            name = PurePath(entry)
            if name.suffix.lower() == ".roi" and not name.name.startswith("."):
                with archive.open(entry) as file:
                    yield f"{path}, {entry}", name.stem, file.read(MAX_BYTES)


def _inside(roi: ImagejRoi, where: str, volume: Volume) -> np.ndarray | None:
    """The pixels whose centres the outline holds; None for a plain rectangle."""
    shape = roi.bottom - roi.top, roi.right - roi.left
    if (
        roi.composite
        or roi.rounded_rect_arc_size
        or roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL, *OUTLINES)
    ):
        raise OctaError(f"{where} is not a rectangle, oval, polygon or freehand area; redraw it as one")
    if roi.roitype == ROI_TYPE.RECT:
        return None
    if max(shape) > 2 * max(volume.shape[1:]) or volume.stored.spatial_axes[0] != "Z":
        raise OctaError(f"{where} was not drawn on a B-scan of this volume; check --axes")
    if roi.roitype == ROI_TYPE.OVAL:
        rows, columns = ((2 * np.arange(size) + 1) / size - 1 for size in shape)
        return rows[:, None] ** 2 + columns**2 <= 1
    # Vertices lie on pixel corners, half a pixel off the centres.
    return grid_points_in_poly(
        shape, np.asarray(roi.coordinates())[:, ::-1] - (roi.top + 0.5, roi.left + 0.5)
    )
