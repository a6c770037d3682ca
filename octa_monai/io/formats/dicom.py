"""DICOM through ITK: one multi-frame file, or a series with a file for each B-scan."""

from collections import Counter
from functools import cache
from math import prod
from pathlib import Path

import numpy as np

from octa_monai.errors import OctaError
from octa_monai.io.binary import plain_planes
from octa_monai.io.formats import fastest_first
from octa_monai.io.formats.dicom_header import describe_dicom
from octa_monai.io.formats.itk_parser import Header, decode
from octa_monai.io.formats.picture import grey
from octa_monai.io.isolated import isolated
from octa_monai.io.layout import by, check_size
from octa_monai.io.numbering import in_order
from octa_monai.io.planes import Planes
from octa_monai.io.stored import Stored, Take, reading, take_from
from octa_monai.io.units import geometry

UNEVEN_STEP = 0.25


def _header(path: Path) -> Header:
    with reading(path):
        header = isolated(describe_dicom, path.absolute())
    check_size(path, header.shape)
    return header


def _take(path: Path, header: Header) -> Take:
    """Plain pixels are streamed. ITK decodes any others whole, when they are first asked for."""
    if header.offset is None:

        @cache
        def whole() -> Take:
            pixels = isolated(decode, path, "GDCM")
            return take_from((grey(pixels, path) if header.components > 1 else pixels).reshape(header.shape))

        return lambda *cut: whole()(*cut)
    planes = plain_planes(path, header.offset, header.shape, header.dtype.newbyteorder("<"), exact=False)
    spare = header.spare_bits
    # Bits above the stored ones may hold an overlay. The two shifts clear them, or extend the sign.
    return (lambda *cut: planes(*cut) << spare >> spare) if spare else planes


def _slice(path: Path, header: Header) -> np.ndarray:
    with reading(path):
        return _take(path, header)(0, 0, 1)


def is_single(path: Path) -> bool:
    return prod(_header(path).shape[:-2]) == 1


def load(path: Path, key: str | None) -> Stored:
    header = _header(path)
    return Stored(
        shape=header.shape,
        dtype=header.dtype,
        take=_take(path, header),
        format="DICOM",
        **fastest_first(header.shape),
        **geometry(header.affine, "mm"),
    )


def _check_alike(folder: Path, headers: dict[Path, Header]) -> None:
    series = Counter(header.series for header in headers.values())
    if len(series) > 1:
        raise OctaError(
            f"{folder} holds {len(series)} DICOM series; give each a folder, or pick one with a pattern "
            "like --key 'flow*'"
        )
    first, expected = next(iter(headers.items()))
    for path, header in headers.items():
        if header.shape != (1, *expected.shape[-2:]):
            raise OctaError(f"{path} is {by(header.shape)}, but {first.name} is 1x{by(expected.shape[-2:])}")


def _ordered(folder: Path, headers: dict[Path, Header]) -> tuple[list[Path], np.ndarray]:
    """The files by position, or by instance number where positions repeat, and the volume's affine."""
    normal = next(iter(headers.values())).affine[:3, 2]
    normal = normal / np.linalg.norm(normal)
    heights = {path: float(header.affine[:3, 3] @ normal) for path, header in headers.items()}
    if len(set(heights.values())) < len(heights) or len(heights) == 1:
        if not all(header.instance.isdecimal() for header in headers.values()):
            raise OctaError(f"the files in {folder} have neither distinct positions nor instance numbers")
        files = in_order(folder, [(int(header.instance), path) for path, header in headers.items()])
        return files, headers[files[0]].affine
    files = sorted(heights, key=heights.__getitem__)
    steps = np.diff([heights[path] for path in files])
    if steps.max() > steps.min() * (1 + UNEVEN_STEP):
        worst = int(steps.argmax())
        raise OctaError(
            f"{folder} has a gap: {files[worst].name} and {files[worst + 1].name} lie "
            f"{steps.max() * 1000:g} um apart, and others {steps.min() * 1000:g} um"
        )
    affine = headers[files[0]].affine.copy()
    affine[:3, 2] = normal * steps.mean()
    return files, affine


def load_series(folder: Path, paths: list[Path]) -> Stored:
    headers = {path: _header(path) for path in paths}
    _check_alike(folder, headers)
    files, affine = _ordered(folder, headers)
    shape = (len(files), *headers[files[0]].shape[-2:])
    # Each slice has its own rescale slope, and so its own type.
    dtype = np.result_type(*{header.dtype for header in headers.values()})

    def read(start: int, stop: int) -> np.ndarray:
        return np.concatenate([_slice(path, headers[path]) for path in files[start:stop]], dtype=dtype)

    return Stored(
        shape=shape,
        dtype=dtype,
        take=Planes(shape, dtype, read),
        format="DICOM series",
        **fastest_first(shape),
        **geometry(affine, "mm"),
    )
