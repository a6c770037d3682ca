"""Vessel masks, as drawing programs save them."""

import os
from typing import Any

import numpy as np

from octa_monai.errors import OctaError
from octa_monai.io.layout import by
from octa_monai.io.volume import open_volume

MOST_LABELS = 8


def read_mask(source: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A boolean en-face mask of `shape`, from an image, a one-slice volume, or a volume to project."""
    volume = open_volume(source)
    label = f"the mask {volume.path}" if volume.path else "the mask"
    if len(volume) == 1:
        values = volume.bscan(0)
    else:
        values = np.stack([np.fmax.reduce(volume.bscan(row)) for row in range(len(volume))])
    if values.shape != tuple(shape):
        hint = "; it seems to be transposed" if values.shape[::-1] == tuple(shape) else ""
        raise OctaError(f"{label} is {by(values.shape)}, but its image is {by(shape)}{hint}")
    return _vessel(np.nan_to_num(values), label)


def _vessel(values: np.ndarray, label: str) -> np.ndarray:
    """Any non-zero label, or the bright half of a two-level picture that JPEG or a soft brush has smeared."""
    levels = np.unique(values)
    if len(levels) > 1 and levels[0] != 0:
        raise OctaError(f"{label} runs from {levels[0]:g} to {levels[-1]:g}, but its background must be 0")
    if len(levels) <= MOST_LABELS:
        return values != 0
    share = values / levels[-1]
    if np.mean(np.abs(share[share > 0.1] - 0.5) < 0.3) > 0.5:
        raise OctaError(
            f"{label} has {len(levels)} grey levels, but a mask is 0 outside vessels and one value inside"
        )
    return share > 0.5


def as_mask(image: np.ndarray) -> np.ndarray | None:
    """An image of two values is a mask already, of the brighter one. Any other gives None."""
    levels = np.unique(image[np.isfinite(image)])
    return image == levels[1] if len(levels) == 2 else None


def check_polarity(mask: np.ndarray, image: np.ndarray, source: Any) -> None:
    """Refuse black vessels on white, which is how some programs save a mask."""
    known = np.isfinite(image)
    inside, outside = image[mask & known], image[~mask & known]
    if inside.size > outside.size > 0 and outside.mean() - inside.mean() > 0.5 * image[known].std() > 0:
        name = source if isinstance(source, str | os.PathLike) else "the mask"
        raise OctaError(
            f"{name} seems inverted: its non-zero pixels are the dark {mask.mean():.0%} of the image"
        )
