"""The twin of `octa convert`."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from octa_monai.errors import OctaError
from octa_monai.io import check_volume_output, write_record
from octa_monai.io.atomic import PathLike
from octa_monai.io.opening import open_stored
from octa_monai.io.output import save_stored
from octa_monai.io.record import read_record

# What a record says of the voxels themselves, and so of every copy.
INHERITED = ("flagged", "unrecovered", "figure")


def convert(
    source: Any,
    output: PathLike | None = None,
    *,
    output_axes: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> np.ndarray | Path:
    """Save `source` in the format that the ending of `output` names, with the same voxels and geometry.

    The axis order stays unless `output_axes` gives another. Returns the path written or, with no
    `output`, the array. `reading` is as for `octa_monai.io.open_volume`.
    """
    stored = open_stored(source, **reading)
    axes = (output_axes or stored.axes).upper()
    if sorted(axes) != sorted(stored.axes):
        raise OctaError(
            f"--output-axes is {output_axes}, but must be the letters {stored.axes} in some order"
        )
    if output is None:
        return stored.read_all(axes)
    check_volume_output(output, overwrite=overwrite, inputs=[stored], dtype=stored.dtype)
    inherited = {key: value for key, value in read_record(stored.path).items() if key in INHERITED}
    axes = save_stored(Path(output), stored, axes)
    record = {
        "command": "convert",
        "input": stored.path and stored.path.name,
        "settings": reading,
        "axes": axes,
        "spacing_um": [stored.spacing.get(axis) for axis in "ZYX"],
    }
    write_record(output, record | inherited)
    logging.getLogger(__name__).info("Wrote %s, with axes %s", output, axes)
    return Path(output)
