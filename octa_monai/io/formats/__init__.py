"""One module a format. Each has `load(path, key) -> Stored`.

Those that write also have `DTYPES`, and `create(path, layout)`: a context manager that yields
something to `write` the voxels' little-endian bytes to, in stored order.
"""

from pathlib import Path
from typing import Any

from octa_monai.errors import OctaError
from octa_monai.io.layout import Layout, by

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


def choose_array(path: Path, shapes: dict[str, tuple[int, ...]], key: str | None) -> str:
    """The array that `key` names, else a container's only volume, else its only image."""
    if key in shapes:
        return str(key)
    ranks = {name: sum(size > 1 for size in shape) for name, shape in shapes.items()}
    likely = [name for name in ranks if ranks[name] >= 3] or [name for name in ranks if ranks[name] == 2]
    if key is None and len(likely) == 1:
        return likely[0]
    if not likely:
        raise OctaError(f"{path} holds no volume or image as a plain numeric array")
    listing = ", ".join(f"{name} ({by(shapes[name])})" for name in likely[:12])
    problem = "holds several arrays" if key is None else f"has no array {key!r}"
    raise OctaError(f"{path} {problem}; pick one with --key: {listing}")
