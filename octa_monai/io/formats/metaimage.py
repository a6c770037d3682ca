"""MHA and MHD. ITK interprets the header; the voxels are streamed, and their length and checksum tested."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from octa_monai.errors import OctaError
from octa_monai.io.binary import compressed_planes, plain_planes
from octa_monai.io.formats import REALS, fastest_first, sizes_fastest_first
from octa_monai.io.formats.itk_parser import describe
from octa_monai.io.formats.text_header import data_file, read_fields, stated_shape, words
from octa_monai.io.isolated import isolated
from octa_monai.io.layout import Layout
from octa_monai.io.stored import Stored, Take
from octa_monai.io.units import geometry

DTYPES = REALS
REPEATS_FIRST = True
TYPE_NAMES = ("UCHAR", "CHAR", "USHORT", "SHORT", "UINT", "INT", "ULONG_LONG", "LONG_LONG", "FLOAT", "DOUBLE")


def _is_set(fields: dict[str, str], *names: str) -> bool:
    return any(fields.get(name, "").lower().startswith(("t", "1")) for name in names)


def _voxels(file: Path, offset: int, fields: dict[str, str], shape: tuple[int, ...], dtype: np.dtype) -> Take:
    dtype = dtype.newbyteorder(
        ">" if _is_set(fields, "binarydatabyteordermsb", "elementbyteordermsb") else "<"
    )
    stated = int(fields.get("headersize", 0))
    offset = stated if stated > 0 else offset
    if "binarydata" in fields and not _is_set(fields, "binarydata"):
        raise OctaError(f"{file} holds its voxels as text; save it as binary")
    if _is_set(fields, "compresseddata"):
        return compressed_planes(file, "zlib", shape, dtype, offset=offset)
    if stated == -1:  # the voxels are the file's last bytes
        offset = max(offset, file.stat().st_size - prod(shape) * dtype.itemsize)
    return plain_planes(file, offset, shape, dtype)


def load(path: Path, key: str | None) -> Stored:
    fields, offset = read_fields(path, "=", last="elementdatafile")
    shape = stated_shape(path, fields, "dimsize")
    name = fields.get("elementdatafile", "LOCAL")
    file, offset = (path, offset) if name.upper() == "LOCAL" else (data_file(path, name), 0)
    header = isolated(describe, path, "Meta")
    axes = fastest_first(shape)
    if header.components > 1:
        shape, axes["axes"] = (*shape, header.components), axes["axes"] + "C"
    return Stored(
        shape=shape,
        dtype=header.dtype,
        take=_voxels(file, offset, fields, shape, header.dtype),
        format="MetaImage",
        **axes,
        **geometry(header.affine, None),
    )


@contextmanager
def create(path: Path, layout: Layout) -> Iterator[IO[bytes]]:
    affine, sizes = layout.affine(), sizes_fastest_first(layout)
    steps = np.eye(len(sizes))
    steps[:3, :3] = affine[:3, :3]
    spacing = np.linalg.norm(steps, axis=0)
    fields = {
        "ObjectType": "Image",
        "NDims": len(sizes),
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": False,
        "TransformMatrix": words((steps / spacing).T.flat),
        "Offset": words([*affine[:3, 3], 0][: len(sizes)]),
        "ElementSpacing": words(spacing),
        "DimSize": words(sizes),
        "ElementType": "MET_" + TYPE_NAMES[DTYPES.index(layout.dtype.name)],
        "ElementDataFile": "LOCAL",
    }
    with path.open("wb") as file:
        file.write("".join(f"{name} = {value}\n" for name, value in fields.items()).encode())
        yield file
