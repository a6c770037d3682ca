"""What the positions on either side tell of a position, and whether they may be believed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, uniform_filter, uniform_filter1d

from octa_monai.networks.repeat_statistics import position_maps, without_hot_pixels

_CHANCE = 0.1  # the correlation that the noise of two small, unrelated B-scans can reach
_LEVEL_RATIO = 1.6  # more than anatomy or a heartbeat changes a B-scan's flow by; motion or a blink does more


@dataclass(frozen=True)
class Outline:
    """A position's `position_maps`, the level of its flow, and its vessel-sized detail as a unit vector."""

    maps: np.ndarray
    level: float
    detail: np.ndarray

    @classmethod
    def of(cls, frames: np.ndarray) -> "Outline":
        """From registered (repeat, depth, A-line) amplitudes."""
        unit = max(frames.mean(), np.finfo(np.float32).tiny)  # squares of any unit must fit in float32
        maps = position_maps(without_hot_pixels(torch.from_numpy(frames / unit)[None]))[0].numpy() * unit
        root = uniform_filter(np.sqrt(maps[0]), 3)
        # Layers and the surface run along a B-scan, and are alike even at positions that share no vessel.
        detail = (uniform_filter1d(root, 3, axis=1) - uniform_filter1d(root, 15, axis=1)).ravel()
        return cls(maps, float(root.mean()) ** 2, detail / (np.linalg.norm(detail) or 1))

    def is_as_bright_as(self, other: "Outline") -> bool:
        """If not, motion has ruined one of the two."""
        low, high = sorted([self.level, other.level])
        return high <= _LEVEL_RATIO * low


def adjacent_inputs(
    outline: Callable[[int], Outline], index: int, *, count: int, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """`adjacent` and `related`, as `FastICENet` takes them, for position `index` of `count`.

    Where none shows this position's vessels, none is used. Otherwise all the sound ones are, since one too
    far to show the same capillaries still tells of the tissue, and its correlation says how far it is.
    """
    own, places = outline(index), [index + step for step in range(-reach, reach + 1) if step]
    adjacent, related = np.zeros((2 * reach, *own.maps.shape), np.float32), np.zeros(2 * reach, np.float32)
    sound = {
        slot: other
        for slot, place in enumerate(places)
        if 0 <= place < count and own.is_as_bright_as(other := outline(place))
    }
    correlations = {slot: float(own.detail @ other.detail) for slot, other in sound.items()}
    if max(correlations.values(), default=0) > _CHANCE:
        for slot, other in sound.items():
            adjacent[slot], related[slot] = other.maps, max(correlations[slot], 0.01)
    return adjacent.reshape(-1, *own.maps.shape[1:]), related


def trembling(own: Outline, adjacent: np.ndarray, related: np.ndarray) -> np.ndarray:
    """The (depth, A-line) flow that the tissue of a position shows beyond that of those beside it.

    It is one chance value a position, which a network would learn by heart if it stayed in the labels.
    """
    others = adjacent[::3][related > 0]
    rows = gaussian_filter1d(np.median([own.maps[0], *others], axis=2), 4, axis=1)[..., None]
    usual = rows[1:].mean(0)
    tissue = np.minimum(uniform_filter(others.mean(0), 7) / np.maximum(usual, np.finfo(np.float32).tiny), 1)
    return (rows[0] - usual) * tissue
