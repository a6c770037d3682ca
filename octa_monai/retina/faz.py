"""The foveal avascular zone (FAZ): the gap in the vessels at the centre of the macula."""

import math
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.measure import find_contours
from skimage.morphology import reconstruction
from skimage.segmentation import watershed

from octa_monai.retina.problems import CUT_FAZ, NO_FOVEA, OPEN_FAZ
from octa_monai.vessels.grid import PixelSize, fill_from_nearest
from octa_monai.vessels.problems import Problem

SPECK_UM2 = 15_000  # a mark that is smaller, with no vessel within `JOINED_UM`, is grain
JOINED_UM, BEAD_UM2 = 25, 700  # a mark smaller than a bead counts only right beside a larger one
SMALLEST_RADIUS_UM = 70  # of the largest circle in a zone; gaps between capillaries stay below it
CORE = 0.6  # of that radius: what lies so far from every vessel is surely the zone
POCKET_UM = 5  # by how much a space must be wider than its mouth, on each side, to be a space of its own
OPEN_UM = 55  # half the width from which a mouth is no mere break in a faint capillary
SURROUND_UM = 500
LEAST_PROMINENCE, MOST_BRIGHTNESS = 2.5, 0.55  # of a zone, against the gaps and the image around it
# Shadows and patches without flow are mostly smaller than this. So small a zone is believed only where the
# eye was looking: within this share of the way from the field's centre to its edge.
SMALL_ZONE_UM2, FIXATION = 150_000, 0.2
MOST_DOUBT = 0.2  # the share of the zone's area that its open mouths may lead to
OUTLINE_UM = 10  # the sigma that takes the pixels' steps out of the outline
EIGHT = np.ones((3, 3))


def find_faz(image: np.ndarray, mask: np.ndarray, spacing: PixelSize) -> tuple[np.ndarray, Problem | None]:
    """The zone inside the innermost ring of the vessel `mask`, and why its size cannot be trusted.

    `image` has NaN where it was left out. Without a fovea in view the zone is empty.
    """
    nothing, valid = np.zeros(mask.shape, bool), np.isfinite(image)
    walls = _walls(mask, valid, spacing)
    if not walls.any():
        return nothing, NO_FOVEA
    clear, image = ndimage.distance_transform_edt(~walls, spacing), fill_from_nearest(image)
    seed = _seed(image, walls, clear * valid, spacing)
    radius = clear[seed]
    if radius < SMALLEST_RADIUS_UM:
        return nothing, NO_FOVEA
    zone, widest = (
        _basin(clear, seed, level, spacing) for level in (CORE * radius, min(OPEN_UM, CORE * radius))
    )
    around = ~zone & (ndimage.distance_transform_edt(~zone, spacing) < SURROUND_UM)
    black = np.percentile(ndimage.uniform_filter(image, 3), 0.1)
    is_dark = image[zone].mean() - black < MOST_BRIGHTNESS * (image[around].mean() - black)
    if not is_dark or radius < LEAST_PROMINENCE * np.percentile(clear[around], 95):
        return nothing, NO_FOVEA
    rim = ndimage.binary_dilation(np.pad(zone, 1)) & ~np.pad(zone, 1)
    if np.pad(~valid, 1, constant_values=True)[rim].mean() > 0.1:
        return zone, CUT_FAZ
    off_centre = np.hypot(*(2 * np.divide(ndimage.center_of_mass(zone), zone.shape) - 1))
    if zone.sum() * math.prod(spacing) < SMALL_ZONE_UM2 and off_centre > FIXATION:
        return nothing, NO_FOVEA
    return zone, OPEN_FAZ if widest.sum() > (1 + MOST_DOUBT) * zone.sum() else None


def _walls(mask: np.ndarray, valid: np.ndarray, spacing: PixelSize) -> np.ndarray:
    """The mask without its grain. The beads of a faint capillary stay, since they lie close together."""
    pieces, _ = ndimage.label(mask, EIGHT)
    solid = mask & (np.bincount(pieces.ravel()) * math.prod(spacing) >= BEAD_UM2)[pieces]
    near = ndimage.maximum_filter(solid, [round(JOINED_UM / side) + 1 for side in spacing])
    mask = mask & (solid | ndimage.maximum_filter(near, [round(JOINED_UM / side) + 1 for side in spacing]))
    pieces, count = ndimage.label(near | ndimage.maximum_filter(mask & ~solid, 3), EIGHT)
    large = np.bincount(pieces[mask], minlength=count + 1) * math.prod(spacing) >= SPECK_UM2
    return fill_from_nearest(np.where(valid, mask & large[pieces], np.nan)) > 0


def _seed(image: np.ndarray, walls: np.ndarray, clear: np.ndarray, spacing: PixelSize) -> tuple[Any, ...]:
    """The middle of the widest gap where the image is dark and bare, with the field's centre preferred."""
    dark, bright = np.percentile(image, [1, 60])
    lit = np.clip((image - dark) / (bright - dark), 0, 1) if bright > dark else walls * 1.0
    bare = ndimage.gaussian_filter(1 - (lit + walls) / 2, np.divide(120, spacing), mode="constant", cval=0.3)
    rows, columns = (np.linspace(-1, 1, size) for size in image.shape)
    central = np.exp(-(rows[:, None] ** 2 + columns**2) / 0.8)
    return np.unravel_index(np.argmax(clear * bare**2 * central), image.shape)


def _basin(clear: np.ndarray, seed: tuple[Any, ...], level: float, spacing: PixelSize) -> np.ndarray:
    """The core around `seed` that is `level` from every vessel, and all that narrows away from it."""
    cores, _ = ndimage.label(clear >= level, EIGHT)
    core, zone = cores == cores[seed], np.zeros(clear.shape, bool)
    reaches = np.ceil(np.divide(level + 300, spacing)).astype(int)
    window = tuple(
        slice(max(at.min() - reach, 0), at.max() + reach + 1)
        for at, reach in zip(np.nonzero(core), reaches, strict=True)
    )
    core, clear = core[window], clear[window]
    pockets = clear - reconstruction(np.where(core, clear, 0), clear) > POCKET_UM
    basin = watershed(-clear, np.where(core, 1, 2 * pockets), mask=clear > 0) == 1
    pieces, _ = ndimage.label(ndimage.binary_opening(ndimage.binary_fill_holes(basin)) | core)
    zone[window] = np.isin(pieces, pieces[core])
    return zone


def faz_shape(zone: np.ndarray, spacing: PixelSize) -> tuple[float, float, float]:
    """The area in um2, the perimeter in um, and the circularity 4 pi area / perimeter squared.

    >>> disc = np.hypot(*np.ogrid[-400:400:5, -400:400:10]) < 300
    >>> round(faz_shape(disc, (5, 10))[1] / (2 * np.pi), -1)
    300.0
    """
    area = float(zone.sum() * math.prod(spacing))
    sigmas = np.divide(max(OUTLINE_UM, *spacing), spacing)
    smooth = ndimage.gaussian_filter(np.pad(zone, math.ceil(3 * sigmas.max())).astype(float), sigmas)
    outlines = [np.diff(outline, axis=0) * spacing for outline in find_contours(smooth, 0.5)]
    perimeter = float(sum(np.hypot(*steps.T).sum() for steps in outlines))
    return area, perimeter, min(4 * math.pi * area / perimeter**2, 1) if perimeter else math.nan
