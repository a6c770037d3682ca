"""HDF5, and MATLAB v7.3, which is HDF5 with the axes reversed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from octa_monai.errors import OctaError
from octa_monai.io.binary import plain_planes
from octa_monai.io.formats import choose_array
from octa_monai.io.isolated import isolated
from octa_monai.io.layout import check_size
from octa_monai.io.stored import Stored, Take, cut, reverse_axes
from octa_monai.io.units import known, to_micrometres

CHUNK_CACHE_BYTES = 2**26


@dataclass(frozen=True)
class Dataset:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int | None  # where the voxels lie in one piece, if they do
    sizes: list[float]


def _is_numeric(item: Any) -> bool:
    if not isinstance(item, h5py.Dataset) or item.attrs.get("MATLAB_class") == b"char":
        return False
    return item.dtype.kind in "buifc" or item.dtype.names == ("real", "imag")


def _describe(path: Path, key: str | None) -> Dataset:
    arrays = {}

    def note(name: str, item: Any) -> None:
        if _is_numeric(item) and item.shape:
            arrays[name] = item.shape

    with h5py.File(path, "r", locking=False) as file:
        file.visititems(note)
        name = choose_array(path, arrays, key and key.strip("/"))
        data = file[name]
        if data.external or data.is_virtual:
            raise OctaError(f"{path}: {name} takes its voxels from other files; save it as one file")
        whole = data.id.get_storage_size() == data.nbytes and data.dtype.names is None
        native = whole and data.id.get_type() == h5py.h5t.py_create(data.dtype, logical=True)
        # The attribute that Fiji's HDF5 plugin reads and writes.
        sizes = np.ravel(data.attrs.get("element_size_um", [])).tolist()
        return Dataset(name, data.shape, data.dtype, data.id.get_offset() if native else None, sizes)


def _take_chunks(path: Path, dataset: Dataset, dtype: np.dtype) -> Take:
    data = h5py.File(path, "r", locking=False, rdcc_nbytes=CHUNK_CACHE_BYTES)[dataset.name]

    def take(axis: int, start: int, stop: int) -> np.ndarray:
        values = data[cut(axis, start, stop)]
        if values.dtype.names is None:
            return values
        return values.astype([(part, np.finfo(dtype).dtype) for part in values.dtype.names]).view(dtype)

    return take


def load(path: Path, key: str | None, *, matlab: bool = False) -> Stored:
    dataset = isolated(_describe, path, key)
    shape, dtype = dataset.shape, dataset.dtype
    check_size(path, shape)
    if dtype.names:
        dtype = np.result_type(dtype["real"], np.complex64)
    if dataset.offset is None:
        take = _take_chunks(path, dataset, dtype)
    else:
        take = plain_planes(path, dataset.offset, shape, dtype, exact=False)
    if matlab:
        return Stored(
            shape=shape[::-1], dtype=dtype, take=reverse_axes(take, len(shape)), format="MATLAB v7.3"
        )
    sizes = zip("XYZ", reversed(dataset.sizes), strict=False)
    return Stored(
        shape=shape,
        dtype=dtype,
        take=take,
        format=f"HDF5, array {dataset.name}",
        spacing=known({axis: to_micrometres(size, "um") for axis, size in sizes}),
        spacing_from="the attribute element_size_um",
    )
