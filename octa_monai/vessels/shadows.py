"""Find the tissue that lies in a shadow, as of a floater or a cataract.

A flow image is dark there whether blood flows or not. But a loss of flow leaves the structural volume bright.
"""

import numpy as np
from scipy import ndimage

from octa_monai.io import Volume
from octa_monai.vessels.grid import fill_from_nearest
from octa_monai.vessels.projection import float_chunks

BAND, ALINES = 4, 5  # voxels that are averaged along depth, and sideways
# A shadow dims both the brightest band and the third. A cover glass sways only the one, a lesion the other.
RANKS = (1, 3)
SMOOTHING = 3  # sigma in pixels, which takes out the grain and the shadows of thin vessels
WIDEST_RANGE = 20  # from the noise to usual tissue; an export may have set its noise to 0
# A shadow's core and its rim keep less than these shares of the tissue's log height above the noise.
CORE, RIM = 0.8, 0.9
DIM_FLOW = 0.8  # of the usual; a large vessel darkens the structure too, but is bright itself


def find_shadows(structure: Volume, flow: np.ndarray) -> np.ndarray:
    """The pixels of the en-face image `flow` that too little light has reached."""
    tissue, noise = _levels(structure)
    usual = np.median(tissue, axis=(1, 2), keepdims=True)
    if not usual.min() > noise:
        return np.zeros(flow.shape, bool)
    floor = np.maximum(noise, usual / WIDEST_RANGE)
    height = np.max(np.log(np.maximum(tissue, floor) / floor) / np.log(usual / floor), axis=0)
    level = ndimage.gaussian_filter(fill_from_nearest(flow - np.nanmin(flow)), SMOOTHING)
    dim = level < DIM_FLOW * np.median(level)
    dark = ndimage.binary_propagation(dim & (height < CORE), mask=dim & (height < RIM))
    # Vessels that show through a shadow go with it, or they alone would stand for that tissue.
    return dark | (ndimage.binary_closing(dark, iterations=2 * SMOOTHING) & (height < RIM))


def _levels(structure: Volume) -> tuple[np.ndarray, float]:
    """The brightness of the bands of `RANKS`, as (rank, B-scan, A-line), and that of the noise."""
    tissue, quiet, black = np.zeros((len(RANKS), *structure.shape[::2]), np.float32), [], 0.0
    count = structure.shape[1] // BAND
    for rows, chunk in float_chunks(structure) if count >= max(RANKS) else ():
        bands = chunk[:, : count * BAND].reshape(len(chunk), count, BAND, -1).mean(axis=2)
        bands = ndimage.uniform_filter1d(np.nan_to_num(bands), ALINES, axis=2)
        tissue[:, rows] = np.sort(bands, axis=1)[:, np.negative(RANKS)].swapaxes(0, 1)
        quiet.append(np.percentile(bands[:, :, ::ALINES], 5))
        black = min(black, bands.min())  # decibels can be negative
    return ndimage.gaussian_filter(tissue - black, (0, SMOOTHING, SMOOTHING)), float(
        np.median(quiet or 0) - black
    )
