"""Tell depth from the other axes by the tails: flow rises at once at a vessel, and fades slowly below it."""

import numpy as np
from scipy import ndimage

from octa_monai.io import Volume

SMALLEST_SIDE, LARGEST_BLOCK = 24, (96, 96, 256)
LAG = 3  # voxels, which is more than a grain of speckle
LEAST_SKEW, LEAD = 0.4, 3  # of the changes along depth; and how many times those along the other axes


def tails_cross_the_planes(volume: Volume) -> bool:
    """Whether the first axis is plainly depth, as in a stack of en-face planes."""
    if min(volume.shape) < SMALLEST_SIDE:
        return False
    planes, *rest = (
        slice(max((size - most) // 2, 0), (size + most) // 2)
        for size, most in zip(volume.shape, LARGEST_BLOCK, strict=True)
    )
    block = np.stack([volume.bscan(index)[tuple(rest)] for index in range(len(volume))[planes]])
    block = ndimage.uniform_filter(np.nan_to_num(block - np.fmin.reduce(block, axis=None)), LAG)
    if not block.any() or (first := _skew(block)) < LEAST_SKEW:
        return False
    return all(first > LEAD * abs(_skew(np.moveaxis(block, axis, 0))) for axis in (1, 2))


def _skew(block: np.ndarray) -> float:
    """Of the changes along the first axis, without those of whole planes, such as a motion stripe's."""
    block = block / (block.mean(axis=(1, 2), keepdims=True) + 0.1 * block.mean())
    changes = block[LAG:] - block[:-LAG]
    changes -= changes.mean(axis=(1, 2), keepdims=True)
    return float(np.mean(changes * changes * changes) / (changes.std() ** 3 + 1e-12))
