"""The vessel mask of a flow volume, from the shipped 3D network."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from octa_monai.models.folders import SHIPPED, Model, load_model
from octa_monai.networks.tubes import TubeNet, from_cells
from octa_monai.vessels.certainty import SUSPECTED, Suspects
from octa_monai.vessels.grid import Sides

CHUNK_VOXELS, TILE = 20_000_000, 1024  # a block, less its margins; and its most voxels along a B-scan's sides
SAMPLED_BSCANS, SAMPLED_VOXELS = 16, 8_000_000
BINNED_UM = 3.2  # finer voxels are averaged, up to this side, so that the network sees across a trunk
# A capillary may be thinner than a voxel, so the voxels that its axis may well pass through are marked too.
LUMEN, AXIS = 0.5, 0.05
FEWEST_SURE = 5  # a piece of the mask with fewer voxels of lumen is a speck

Read = Callable[[np.ndarray], np.ndarray]


class Tubes(NamedTuple):
    """A (B-scan, depth, A-line) mask, and the places that say how much it may have missed."""

    mask: np.ndarray
    suspects: Suspects


@cache
def tube_model() -> Model:
    return load_model(SHIPPED / "tubes")


def brightness_range(sample: np.ndarray) -> tuple[float, float]:
    """The values that the network sees as 0 and 1."""
    dark, bright = np.percentile(sample, (0.5, 99.9)).tolist()
    return dark, bright if bright > dark else max(float(sample.max()), dark + 1)


@torch.no_grad()
def find_tubes(
    read: Read, shape: tuple[int, ...], spacing: Sides | None, *, chunk_voxels: int = CHUNK_VOXELS
) -> Tubes:
    """The result does not depend on `chunk_voxels`.

    Args:
        read: gives the B-scans of those numbers as float32, without NaN.
    """
    bins = [
        max(min(int(BINNED_UM / side), size // 8), 1)
        for side, size in zip(spacing or [BINNED_UM] * 3, shape, strict=True)
    ]
    rows = np.unique(np.linspace(0, shape[0] - 1, SAMPLED_BSCANS).astype(int))
    dark, bright = brightness_range(_binned(read(rows), [1, *bins[1:]]).numpy())
    mask, sure, suspects = np.zeros(shape, bool), np.zeros(shape, bool), []
    for block, inner in _blocks(shape, bins, chunk_voxels):
        values = _binned(read(np.arange(shape[0])[block[0]])[:, block[1], block[2]], bins)
        logits = from_cells(tube_model().network(values.sub(dark).div_(bright - dark))).float()
        if max(bins) > 1:
            logits = F.interpolate(logits, scale_factor=tuple(map(float, bins)), mode="trilinear")
        own = [
            slice(part.start - whole.start, part.stop - whole.start)
            for part, whole in zip(inner, block, strict=True)
        ]
        lumen, axis = (each[tuple(own)].sigmoid_().numpy() for each in logits[0])
        sure[inner] = lumen > LUMEN
        mask[inner] = sure[inner] | (axis > AXIS)
        suspects.append(_suspects(axis, lumen, [part.start for part in inner], math.prod(shape)))
    _drop_specks(mask, sure, FEWEST_SURE * math.prod(bins))
    return Tubes(mask, Suspects(*(np.concatenate(each) for each in zip(*suspects, strict=True))))


def _binned(values: np.ndarray, bins: list[int]) -> Tensor:
    """As the network's input, which has even sides."""
    extra = [(0, -size % (2 * count)) for size, count in zip(values.shape, bins, strict=True)]
    volume = torch.from_numpy(np.pad(values, extra, "edge"))[None, None]
    return F.avg_pool3d(volume, bins) if max(bins) > 1 else volume


def _blocks(shape: tuple[int, ...], bins: list[int], voxels: int) -> Iterator[tuple[tuple[slice, ...], ...]]:
    """Each block with the margins that make it independent of the cut, and without them."""
    plane = math.prod(min(size, TILE * count) for size, count in zip(shape[1:], bins[1:], strict=True))
    rows = max(voxels // (plane * bins[0] * TubeNet.STRIDE), 1) * TubeNet.STRIDE
    cuts = [
        [
            (
                slice(max(start - margin * count, 0), start + (step + margin) * count),
                slice(start, min(start + step * count, size)),
            )
            for start in range(0, size, step * count)
        ]
        for size, count, step, margin in zip(shape, bins, (rows, TILE, TILE), TubeNet.MARGINS, strict=True)
    ]
    return (tuple(zip(*sides, strict=True)) for sides in product(*cuts))


def _suspects(axis: np.ndarray, lumen: np.ndarray, corner: list[int], size: int) -> Suspects:
    """Those of the block at `corner`, in evenly spread A-lines of a volume of that `size`."""
    steps = np.array([1, 0, 1]) * int(math.sqrt(size / SAMPLED_VOXELS)) + 1
    first = -np.array(corner) % steps
    sample = tuple(slice(start, None, step) for start, step in zip(first, steps, strict=True))
    index = np.nonzero(axis[sample] > SUSPECTED)
    return Suspects(np.transpose(index) * steps + first + corner, axis[sample][index], lumen[sample][index])


def _drop_specks(mask: np.ndarray, sure: np.ndarray, fewest: int) -> None:
    pieces, count = ndimage.label(mask, np.ones((3, 3, 3)))
    kept = np.bincount(pieces[sure], minlength=count + 1) >= fewest
    for bscan, labels in zip(mask, pieces, strict=True):
        bscan &= kept[labels]
