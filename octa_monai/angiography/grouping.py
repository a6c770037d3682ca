"""What the frames' own speckle says about which of them were taken at one position."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from octa_monai.angiography.speckle_match import Speckle


def adjacent_correlations(frames: Sequence[np.ndarray]) -> np.ndarray:
    """The speckle correlation of each frame with the next, whatever the shift between them."""
    return np.array([first.match(second).correlation for first, second in pairwise(map(Speckle, frames))])


def middle(values: np.ndarray) -> float:
    """The lower median. NumPy's own takes as long to import as OMAG of a small scan takes to run."""
    return float(np.sort(values)[(len(values) - 1) // 2])


def find_period(correlations: np.ndarray, *, first: int = 0) -> int | None:
    """The number of frames at a position, if the correlation drops after every so many and nowhere else.

    Args:
        correlations: those of consecutive frames.
        first: the index of the first of those frames in the scan.

    >>> find_period(np.array([0.8, 0.7, 0.1, 0.8, 0.8, 0.0, 0.7, 0.8]))
    3
    """
    later = first + 1 + np.arange(len(correlations))
    for period in range(2, len(correlations)):
        between = np.sort(correlations[later % period == 0])
        # Quartiles, so that a ruined frame here and there does not decide.
        highest = between[-1 - len(between) // 4]
        slots = [np.sort(correlations[later % period == slot]) for slot in range(1, period)]
        lowest = min(slot[len(slot) // 4] for slot in slots)
        if highest < (0.87 if len(between) >= 3 else 0.5) * lowest - 0.02:
            return period
    return None


def brightest_window(frame: np.ndarray, size: int) -> tuple[slice, slice]:
    """A square in the middle of a frame, at the depth where there is most signal."""
    profile = np.abs(frame[:, ::4]).mean(axis=1)
    top = int(np.convolve(profile, np.ones(min(size, len(profile))), "valid").argmax())
    left = max((frame.shape[1] - size) // 2, 0)
    return slice(top, top + size), slice(left, left + size)
