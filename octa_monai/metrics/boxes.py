"""Boxes on B-scans: their label map, and automatic proposals."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from octa_monai.metrics.contrast import BACKGROUND

ROI_COUNT, BACKGROUND_COUNT = 9, 5  # for each B-scan, as in the SOAD paper
BACKGROUND_GRID = (8, 10)

Kind = Literal["roi", "bg"]


class Box(NamedTuple):
    """Depths top:bottom and A-lines left:right of one B-scan, counted from 0 with the ends excluded.

    `inside` marks the pixels of an oval or polygon within those bounds.
    """

    bscan: int
    kind: Kind
    top: int
    left: int
    bottom: int
    right: int
    inside: np.ndarray | None = None

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


def box_map(boxes: Iterable[Box], shape: tuple[int, ...]) -> np.ndarray:
    """One B-scan's boxes as a (layer, depth, A-line) label map: 1 is background, 2, 3, ... the ROIs.

    There is one layer unless boxes overlap.
    """
    layers, label = [np.zeros(shape, np.int32)], BACKGROUND
    for box in boxes:
        layer = next((layer for layer in layers if not layer[box.window].any()), None)
        if layer is None:
            layers.append(layer := np.zeros(shape, np.int32))
        label += box.kind == "roi"
        layer[box.window][... if box.inside is None else box.inside] = (
            label if box.kind == "roi" else BACKGROUND
        )
    return np.stack(layers)


def propose_boxes(guide: np.ndarray, *, bscan: int = 0) -> list[Box]:
    """Up to nine small boxes inside vessels and five large ones on noisy background.

    `guide` is a raw (depth, A-line) B-scan, or better the median of its neighbours, whose noise
    cannot attract the boxes. An image with no contrast, or under 16 pixels a side, gets none.
    """
    present = np.isfinite(guide)
    if min(guide.shape) < 16 or not present.any():
        return []
    guide = np.where(present, guide, guide[present].min()).astype(np.float32)
    side = max(4, min(guide.shape) // 64)
    means = _window_means(guide, side)
    backgrounds = _background_boxes(guide, means, side, bscan)
    if not backgrounds:
        return []
    floor = max(means[box.window].max() for box in backgrounds)
    return _vessel_boxes(means, side, floor, bscan) + backgrounds


def _window_means(image: np.ndarray, side: int) -> np.ndarray:
    """The mean of each whole side x side window, at the index of its top left corner."""
    height, width = (size - side + 1 for size in image.shape)
    rows = np.add.reduce([image[shift : shift + height] for shift in range(side)])
    return np.add.reduce([rows[:, shift : shift + width] for shift in range(side)]) / side**2


def _background_boxes(guide: np.ndarray, means: np.ndarray, side: int, bscan: int) -> list[Box]:
    height, width = (
        max(side + 1, size // count) for size, count in zip(guide.shape, BACKGROUND_GRID, strict=True)
    )
    tiles = [
        Box(bscan, "bg", top, left, top + height, left + width)
        for top in range(0, guide.shape[0] - height + 1, height)
        for left in range(0, guide.shape[1] - width + 1, width)
    ]
    # Padding and thresholded air are darker still, but hold no noise to measure.
    noisy = [tile for tile in tiles if np.mean(guide[tile.window] > guide[tile.window].min()) > 0.25]
    return sorted(noisy, key=lambda tile: means[tile.window].max())[:BACKGROUND_COUNT]


def _vessel_boxes(means: np.ndarray, side: int, floor: float, bscan: int) -> list[Box]:
    """The brightest window of each vertical strip, so that the boxes do not crowd into one vessel."""
    boxes = []
    edges = np.linspace(0, means.shape[1] + side - 1, min(ROI_COUNT, means.shape[1] // side) + 1).astype(int)
    for start, stop in pairwise(edges):
        strip = means[:, start : stop - side + 1]
        top, left = (int(index) for index in np.unravel_index(strip.argmax(), strip.shape))
        if strip[top, left] > floor:
            left += int(start)
            boxes.append(Box(bscan, "roi", top, left, top + side, left + side))
    return boxes
