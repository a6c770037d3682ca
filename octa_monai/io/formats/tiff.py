"""TIFF: plain, ImageJ, OME and BigTIFF, compressed or not."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile

from octa_monai.errors import OctaError
from octa_monai.io.binary import plain_planes
from octa_monai.io.formats import COMPLEX, REALS
from octa_monai.io.formats.picture import grey
from octa_monai.io.formats.tiff_damage import check_chain, check_lone_image, check_pages, claimed_planes
from octa_monai.io.formats.tiff_metadata import read_axes, read_spacing, writing_options
from octa_monai.io.layout import Layout, by, check_size
from octa_monai.io.planes import Planes
from octa_monai.io.stored import Stored, Take

DTYPES = (*REALS, "float16", *COMPLEX)


@contextmanager
def _quiet() -> Iterator[None]:
    """tifffile logs a fault and reads on. The checks here refuse instead, in one line."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logging.getLogger("tifffile").addFilter(drop)
    try:
        yield
    finally:
        logging.getLogger("tifffile").removeFilter(drop)


def _stack(path: Path, tiff: tifffile.TiffFile) -> Any:
    """The file's one series. Pages that were appended one at a time come as a series each."""
    series = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series
    first = series[0]
    if len(series) == 1:
        return first
    for other in series:
        if (other.keyframe.shape, other.dtype) != (first.keyframe.shape, first.dtype):
            raise OctaError(
                f"{path}: page {other.keyframe.index + 1} is {by(other.keyframe.shape)} {other.dtype}, "
                f"but the first is {by(first.keyframe.shape)} {first.dtype}"
            )
    if first.kind == "ome":
        raise OctaError(f"{path} holds {len(series)} images; pick one with --key 0 to {len(series) - 1}")
    pages = sorted((page for each in series for page in each.pages if page), key=lambda page: page.index)
    return tifffile.TiffPageSeries(
        pages, (len(pages), *first.keyframe.shape), first.dtype, "I" + first.keyframe.axes
    )


def _to_grey(path: Path, pixels: np.ndarray, page: Any) -> np.ndarray:
    if page.axes.endswith("S"):
        return grey(pixels, path)
    # ImageJ's palette is a display setting, and so is any palette in colour: there the index is the value.
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not page.parent.is_imagej:
        colours = page.colormap
        if colours is not None and (colours == colours[0]).all() and pixels.dtype == np.uint8:
            return (colours[0] >> 8 if colours.max() > 255 else colours[0]).astype(np.uint8)[pixels]
    return pixels


def _page_planes(path: Path, tiff: tifffile.TiffFile, series: Any, shape: tuple[int, ...]) -> Take:
    page, pages = series.keyframe, list(series.pages)
    check_pages(path, pages, tiff.filehandle.size)
    each = prod(shape[:-2]) // len(pages)

    def read(start: int, stop: int) -> np.ndarray:
        chosen = pages[start // each : -(-stop // each)]
        tiff.filehandle.open()
        try:
            with _quiet():
                pixels = np.empty((len(chosen), *page.shape), series.dtype)
                for one, out in zip(chosen, pixels, strict=True):
                    one.asarray(out=out)
        finally:
            tiff.filehandle.close()
        return _to_grey(path, pixels, page).reshape(-1, *shape[-2:])[start % each :][: stop - start]

    return Planes(shape, series.dtype, read)


def load(path: Path, key: str | None) -> Stored:
    with _quiet(), tifffile.TiffFile(path, _multifile=False) as tiff:
        check_size(path, tiff.pages.first.shape)
        check_chain(path, tiff)
        parts = set(re.findall('FileName="([^"]*)"', tiff.ome_metadata or ""))
        if len(parts) > 1 and tiff.pages.is_multipage:
            raise OctaError(f"{path} is one part of an OME-TIFF in several files; save them as one stack")
        picked = int(str(key)) if tiff.is_ome and str(key).isdecimal() and len(tiff.series) > 1 else None
        series = _stack(path, tiff) if picked is None else tiff.series[picked]
        page, in_colour = series.keyframe, series.keyframe.axes.endswith("S")
        shape = series.shape[:-1] if in_colour else series.shape
        check_size(path, shape)
        if prod(shape[:-2]) < claimed_planes(tiff):
            raise OctaError(f"{path} is cut off: it has {prod(shape[:-2])} of {claimed_planes(tiff)} pages")
        if len(shape) == 2 and not tiff.pages.is_multipage:
            check_lone_image(path, page)
        if series.dataoffset is None or in_colour or page.photometric == tifffile.PHOTOMETRIC.PALETTE:
            take = _page_planes(path, tiff, series, shape)
        else:
            dtype = series.dtype.newbyteorder(tiff.byteorder)
            take = plain_planes(path, series.dataoffset, shape, dtype, exact=False)
        spacing, spacing_from = read_spacing(tiff, picked or 0)
        return Stored(
            shape=shape,
            dtype=series.dtype,
            take=take,
            format="TIFF",
            axes=read_axes(series.axes[: len(shape)], shape),
            spacing=spacing,
            spacing_from=spacing_from,
        )


def is_single(path: Path) -> bool:
    with _quiet(), tifffile.TiffFile(path) as tiff:
        planar_colours = tiff.pages.first.axes.startswith("S")  # how tifffile saves 3 or 4 B-scans
        return not (tiff.pages.is_multipage or planar_colours) and claimed_planes(tiff) == 1


def read_slice(path: Path) -> np.ndarray:
    with _quiet(), tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        check_size(path, page.shape)
        check_pages(path, [page], tiff.filehandle.size)
        if tiff.pages.is_multipage:
            raise OctaError(f"{path} has {len(tiff.pages)} pages, but a folder's slices have one each")
        return _to_grey(path, page.asarray(), page)


def slice_spacing(path: Path) -> dict[str, float]:
    with _quiet(), tifffile.TiffFile(path) as tiff:
        return read_spacing(tiff, 0)[0]


@contextmanager
def create(path: Path, layout: Layout) -> Iterator[IO[bytes]]:
    """tifffile lays out the pages around an empty, contiguous block, which the voxels then fill."""
    options = writing_options(layout, ome=".ome." in path.name.lower())
    place = tifffile.imwrite(path, dtype=layout.dtype, photometric="minisblack", returnoffset=True, **options)
    assert place is not None
    with path.open("r+b") as file:
        file.seek(place[0])
        yield file
