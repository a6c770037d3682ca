"""Tell a folder of B-scans from a folder of en-face images. Both are numbered pictures of one size."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from octa_monai.vessels.intensity import normalise

LAYERED, UNLAYERED = 3.0, 2.0
RELATED = 0.25


def folder_kind(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> str | None:
    """ "volume", "study", or None where pairs of neighbouring pictures do not make it plain.

    B-scans resemble their neighbours and vary far more with depth than across; en-face images do neither.
    """
    if any(first.shape != second.shape for first, second in pairs):
        return "study"
    pairs = [(np.nan_to_num(normalise(first)), np.nan_to_num(normalise(second))) for first, second in pairs]
    layering = np.median([_layering(picture) for pair in pairs for picture in pair])
    related = np.median([_resemblance(*pair) for pair in pairs]) > RELATED
    if related:
        return "volume" if layering > LAYERED else None
    return "study" if layering < UNLAYERED else None


def _layering(picture: np.ndarray) -> float:
    down, across = (np.mean(ndimage.gaussian_filter(picture, 6, order) ** 2) for order in ((1, 0), (0, 1)))
    return float(down / max(across, 1e-12))


def _resemblance(*pair: np.ndarray) -> float:
    first, second = (ndimage.gaussian_filter(one, 1.5) - ndimage.gaussian_filter(one, 6) for one in pair)
    return float(np.vdot(first, second) / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-12))
