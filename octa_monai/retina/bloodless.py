"""Find the outer retina in a flow volume alone.

It is a dark layer between the inner retina's vessels and the brighter choroid, and its floor repeats those
vessels as tails. The gap under a cover glass is dark too, but what lies below that repeats nothing.
"""

import numpy as np
from scipy import ndimage

from octa_monai.io import Volume

SAMPLED_BSCANS, SMALLEST_SIDE = 7, 32
WINDOW = 1 / 12  # of a B-scan's width, over which vessels are averaged into a layer
DARKEST = 0.45  # of the inner retina's flow; between the vessels of a cortex, 0.55 or more is left
LEAST_ECHO = 0.15  # the correlation of the tails with the vessels above them


def bloodless_layer(flow: Volume) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The numbers of a few B-scans, and the layer's top and bottom in their A-lines; None without one."""
    if min(flow.shape[1:]) < SMALLEST_SIDE:
        return None
    rows = np.unique(np.linspace(0, len(flow) - 1, SAMPLED_BSCANS + 2)[1:-1].round().astype(int))
    raw = np.stack([flow.read_float(row, row + 1)[0] for row in rows])
    raw = np.nan_to_num(raw - np.fmin.reduce(raw, axis=None))
    window = max(round(WINDOW * raw.shape[2]), 9)
    smooth = ndimage.uniform_filter(raw, (1, 5, window))
    above, below = np.maximum.accumulate(smooth, 1), np.maximum.accumulate(smooth[:, ::-1], 1)[:, ::-1]
    valley = (np.minimum(above, below) - smooth).argmax(axis=1)[:, None]
    inner, floor, outer = (np.take_along_axis(each, valley, 1) for each in (above, smooth, below))
    if np.mean((floor < DARKEST * inner) & (outer > inner)) < 0.5:
        return None
    depth = np.arange(raw.shape[1])[:, None]
    top = np.where((depth < valley) & (smooth > (inner + floor) / 2), depth, 0).max(axis=1, keepdims=True)
    rise = ((depth > valley) & (smooth > (outer + floor) / 2)).argmax(axis=1)[:, None]
    vessels, tails = (
        _detail(raw.max(axis=1, where=part, initial=0), window)
        for part in (depth <= top, (depth > valley) & (depth < rise))
    )
    if not np.vdot(vessels, tails) > LEAST_ECHO * np.linalg.norm(vessels) * np.linalg.norm(tails):
        return None
    return rows, top[:, 0], np.where(depth > valley, smooth, 0).argmax(axis=1)


def _detail(lines: np.ndarray, window: int) -> np.ndarray:
    return lines - ndimage.uniform_filter1d(lines, window)
