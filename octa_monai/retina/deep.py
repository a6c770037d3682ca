"""The mask of the deep plexus.

Without tails it is an even bed with no large vessel, and on coarse pixels the segmenter takes such a bed for
noise. But a volume shows how bright a capillary is: in the superficial plexus, which the segmenter can read.
"""

import numpy as np
from scipy import ndimage

from octa_monai.vessels.grid import PixelSize, fill_from_nearest

# Of a superficial capillary's: a wall is where the signal has halved, and tails were a fifth of that signal.
LEAST_BRIGHTNESS = 0.4
# Sigmas in um: of the grain, of a mesh of the bed, and of a region with one strength of signal.
GRAIN, MESH, REGION = 8, 45, 400
ASSUMED_SPACING = (12.0, 12.0)  # between those of the usual scans of 3 and 6 mm
SPECK_UM2 = 900


def deep_mask(
    deep: np.ndarray, superficial: np.ndarray, superficial_mask: np.ndarray, spacing: PixelSize | None
) -> np.ndarray:
    """What is brighter than the bed around it, and bright enough to be a capillary. NaN is never vessel."""
    sides = np.array(spacing or ASSUMED_SPACING)
    black = min(np.nanmin(deep), np.nanmin(superficial))
    flow, above = (
        ndimage.gaussian_filter(fill_from_nearest(image - black), GRAIN / sides)
        for image in (deep, superficial)
    )
    capillary = usual = np.median(above[superficial_mask])
    for _ in range(3):  # each round leaves out more of the larger vessels
        counted = superficial_mask & (above < 1.5 * capillary)
        weight, total = (ndimage.gaussian_filter(counted * part, REGION / sides) for part in (1.0, above))
        capillary = (total + 0.001 * usual) / (weight + 0.001)  # far from any, the usual one holds
    least = np.maximum(ndimage.gaussian_filter(flow, MESH / sides), LEAST_BRIGHTNESS * capillary)
    bright = np.isfinite(deep) & (flow > least)
    pieces, _ = ndimage.label(bright, np.ones((3, 3)))
    return bright & (np.bincount(pieces.ravel()) * sides.prod() > SPECK_UM2)[pieces]
