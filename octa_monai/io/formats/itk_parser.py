"""The calls into ITK. Run them through `isolated`: ITK aborts on some damaged headers.

Only geometry and the two DICOM fields that order a series leave here, so no patient field does.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

SERIES_TAG, INSTANCE_TAG = "0020|000e", "0020|0013"
# ITK gives C names. Its `long` is as wide as the platform's, and so is NumPy's "l".
TYPE_CODES = {
    "char": "b",
    "short": "h",
    "int": "i",
    "long": "l",
    "long_long": "q",
    "float": "f",
    "double": "d",
}


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]  # slowest first, without the components
    components: int
    dtype: np.dtype
    affine: np.ndarray  # of the three fastest axes, to LPS
    series: str
    instance: str
    rescaled: bool
    offset: int | None = None  # where a DICOM file's pixels lie, if they need no decoding
    spare_bits: int = 0


@contextmanager
def _image_io(path: Path, kind: str) -> Iterator[Any]:
    import itk

    try:
        io = getattr(itk, f"{kind}ImageIO").New()
        io.SetFileName(str(path))
        yield io
    except RuntimeError as error:
        # The cause follows the place in ITK's source code.
        raise RuntimeError(
            "ITK says: " + re.split(r"\(0x[0-9a-f]+\): |\[nrrd\] \w+: ", str(error))[-1]
        ) from None


def describe(path: Path, kind: str) -> Header:
    with _image_io(path, kind) as io:
        io.ReadImageInformation()
    count, affine = io.GetNumberOfDimensions(), np.eye(4)
    for axis in range(min(count, 3)):
        direction = io.GetDirection(axis)[:3]
        affine[: len(direction), axis] = np.multiply(direction, io.GetSpacing(axis))
        affine[axis, 3] = io.GetOrigin(axis)
    name = io.GetComponentTypeAsString(io.GetComponentType())
    code = TYPE_CODES[name.removeprefix("unsigned_")]
    tags = io.GetMetaDataDictionary()
    series, instance = (tags[tag].strip() if tags.HasKey(tag) else "" for tag in (SERIES_TAG, INSTANCE_TAG))
    return Header(
        shape=tuple(io.GetDimensions(axis) for axis in reversed(range(count))),
        components=io.GetNumberOfComponents(),
        dtype=np.dtype(code.upper() if name.startswith("unsigned_") else code),
        affine=affine,
        series=series,
        instance=instance,
        rescaled=kind == "GDCM" and (io.GetRescaleSlope(), io.GetRescaleIntercept()) != (1, 0),
    )


def decode(path: Path, kind: str) -> np.ndarray:
    import itk

    with _image_io(path, kind) as io:
        return np.asarray(itk.array_from_image(itk.imread(str(path), imageio=io)))
