"""NRRD. ITK interprets the header; the voxels are streamed, which ITK cannot do for this format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from octa_monai.errors import OctaError
from octa_monai.io.binary import compressed_planes, plain_planes
from octa_monai.io.formats import COMPLEX, REALS, fastest_first, sizes_fastest_first
from octa_monai.io.formats.itk_parser import describe
from octa_monai.io.formats.text_header import data_file, read_fields, stated_shape, words
from octa_monai.io.isolated import isolated
from octa_monai.io.layout import Layout
from octa_monai.io.stored import Stored, Take
from octa_monai.io.units import geometry

DTYPES = (*REALS, *COMPLEX)
REPEATS_FIRST = True
CODECS = {"gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "bzip2": "bzip2"}
TYPE_NAMES = {"float32": "float", "float64": "double", "complex64": "float", "complex128": "double"}
SPATIAL_KINDS = ("domain", "space", "???", "none")


def _voxels(file: Path, offset: int, fields: dict[str, str], shape: tuple[int, ...], dtype: np.dtype) -> Take:
    encoding, skip = fields["encoding"].lower(), int(fields.get("byteskip", 0))
    dtype = dtype.newbyteorder(">" if fields.get("endian", "").lower() == "big" else "<")
    if encoding not in ("raw", *CODECS) or int(fields.get("lineskip", 0)):
        raise OctaError(f"{file} has {encoding} encoding or a line skip; save it as raw, gzip or bzip2")
    if encoding in CODECS:
        return compressed_planes(file, CODECS[encoding], shape, dtype, offset=offset, skip=skip)
    if skip == -1:  # the voxels are the file's last bytes
        skip = max(0, file.stat().st_size - offset - prod(shape) * dtype.itemsize)
    return plain_planes(file, offset + skip, shape, dtype)


def _axes(kinds: list[str]) -> str:
    """For kinds listed slowest first, of which at most one is not spatial."""
    spatial = list("TZYX"[-sum(kind in SPATIAL_KINDS for kind in kinds) :])
    other = {"list": "T", "time": "T"}
    return "".join(spatial.pop(0) if kind in SPATIAL_KINDS else other.get(kind, "C") for kind in kinds)


def load(path: Path, key: str | None) -> Stored:
    fields, offset = read_fields(path, ":", last="")
    shape = stated_shape(path, fields, "sizes")
    file, offset = (data_file(path, fields["datafile"]), 0) if "datafile" in fields else (path, offset)
    header = isolated(describe, path, "Nrrd")
    dtype, kinds = header.dtype, fields.get("kinds", "").lower().split()[::-1] or ["domain"] * len(shape)
    if kinds[-1] == "complex" and dtype.kind == "f":
        shape, kinds, dtype = shape[:-1], kinds[:-1], np.result_type(dtype, np.complex64)
    unit = re.search(r'"([^"]+)"', fields.get("spaceunits", fields.get("units", "")))
    return Stored(
        shape=shape,
        dtype=dtype,
        take=_voxels(file, offset, fields, shape, dtype),
        format="NRRD",
        axes=_axes(kinds),
        axes_from=fastest_first(shape)["axes_from"],
        **geometry(header.affine, unit[1] if unit else None),
    )


@contextmanager
def create(path: Path, layout: Layout) -> Iterator[IO[bytes]]:
    affine, sizes = layout.affine(), sizes_fastest_first(layout)
    kinds, directions = ["domain"] * 3, [f"({words(column, ',')})" for column in affine[:3, :3].T]
    if layout.size("T") > 1:
        kinds, directions = [*kinds, "list"], [*directions, "none"]
    if layout.dtype.kind == "c":
        sizes, kinds, directions = [2, *sizes], ["complex", *kinds], ["none", *directions]
    lines = [
        "NRRD0004",
        f"type: {TYPE_NAMES.get(layout.dtype.name, layout.dtype.name)}",
        f"dimension: {len(sizes)}",
        "space: left-posterior-superior",
        f"sizes: {words(sizes)}",
        f"kinds: {' '.join(kinds)}",
        f"space directions: {' '.join(directions)}",
        *(['space units: "mm" "mm" "mm"'] if layout.has_unit else []),
        f"space origin: ({words(affine[:3, 3], ',')})",
        "endian: little",
        "encoding: raw",
    ]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode())
        yield file
