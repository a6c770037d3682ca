"""Layer surfaces from other programs: a depth index for each B-scan and A-line."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from octa_monai.errors import OctaError
from octa_monai.io.layout import by
from octa_monai.io.opening import open_stored
from octa_monai.io.volume import as_float

# What may split a table's cells, by its ending. Otherwise white space does.
DELIMITERS = {".csv": ";,", ".tsv": "\t", ".txt": ";,"}


def read_surfaces(sources: Sequence[Any], shape: tuple[int, int, int]) -> list[np.ndarray]:
    """The (B-scan, A-line) surfaces of a volume of `shape`, in order; NaN where one is not known.

    Each source is a table, an image or an array, and holds one surface or a stack of them.
    """
    surfaces = []
    for source in sources:
        label = str(source) if isinstance(source, str | os.PathLike) else "the surface"
        stack = _as_stack(_read(source), (shape[0], shape[2]), label)
        known = stack[np.isfinite(stack)]
        if not known.size or known.min() < 0 or known.max() > shape[1]:
            found = f"runs from {known.min():g} to {known.max():g}" if known.size else "holds no numbers"
            raise OctaError(
                f"{label} {found}, but depths are counted in voxels from 0 to {shape[1]}, NaN if unknown"
            )
        surfaces += list(stack)
    return surfaces


def _read_table(path: Path) -> np.ndarray:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    if not any(lines):
        raise ValueError("it is empty")
    last_row = next(filter(None, reversed(lines)))
    delimiter = next((mark for mark in DELIMITERS[path.suffix.lower()] if mark in last_row), None)
    number: Any = lambda cell: float(cell.strip() or "nan")  # noqa: E731 (NumPy 1's types allow no function)
    return np.loadtxt(lines, delimiter=delimiter, quotechar='"', converters=number, ndmin=2)


def _read(source: Any) -> np.ndarray:
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in DELIMITERS:
        try:
            return _read_table(Path(source))
        except ValueError as error:
            raise OctaError(f"{source} must hold only numbers, a row for each B-scan: {error}") from None
    stored = open_stored(source)
    return as_float(stored.read_all(stored.axes))


def _as_stack(values: np.ndarray, grid: tuple[int, int], label: str) -> np.ndarray:
    if values.ndim <= 3 and values.shape[-2:] == grid:
        return values.reshape(-1, *grid)
    if values.ndim == 3 and values.shape[:2] == grid:
        return np.moveaxis(values, 2, 0)
    raise OctaError(
        f"{label} is {by(values.shape)}, but a surface of this volume is {by(grid)} (B-scan, A-line)"
    )
