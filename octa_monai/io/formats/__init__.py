"""One module a format. Each has `load(path, key) -> Stored`.

Those that write also have `DTYPES`, and `create(path, layout)`: a context manager that yields
something to `write` the voxels' little-endian bytes to, in stored order.
"""

from typing import Any

from octa_monai.io.layout import Layout

INTEGERS = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")
REALS = (*INTEGERS, "float32", "float64")
COMPLEX = ("complex64", "complex128")


def fastest_first(shape: tuple[int, ...]) -> dict[str, Any]:
    """The axes of NIfTI, NRRD, MetaImage and DICOM, whose headers count x, y, z and then time."""
    return {"axes": "CTZYX"[-len(shape) :], "axes_from": "the format, whose x is the A-line and z the B-scan"}


def sizes_fastest_first(layout: Layout) -> list[int]:
    """The sizes for such a header. An image is one slice, so that it keeps its place in space."""
    sizes = [layout.size(axis) for axis in reversed(layout.spatial_axes)]
    return [*sizes, layout.size("T")] if layout.size("T") > 1 else sizes
