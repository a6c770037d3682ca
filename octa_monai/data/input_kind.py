"""Refuse a stack that is plainly not the flow volume that a command needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from octa_monai.angiography.appearance import SMALLEST_FIELD, are_spectra, vessels_are_dark
from octa_monai.angiography.grouping import adjacent_correlations, brightest_window, find_groups, middle
from octa_monai.data.icenet.repeat_checks import SMALLEST_JUDGED, SPECTRA
from octa_monai.data.sampling import end_to_end
from octa_monai.errors import OctaError
from octa_monai.io import Volume
from octa_monai.io.companions import UNCERTAINTY

_RUN = 48  # consecutive frames in which to look for repeats
_MOST_VOLUMES = 16
_COPY = 0.999  # frames that correlate so well are one frame twice


def check_frames(volume: Volume) -> None:
    """For scoring or showing any volume, image or mask: refuse repeats and spectra."""
    _refuse(volume, _not_bscans(volume))


def check_bscans(volume: Volume) -> None:
    """For `denoise`, which takes flow or structure: refuse repeats, spectra and masks."""
    _refuse(volume, _not_bscans(volume) or _mask(volume))


def check_flow(volume: Volume) -> None:
    """For measuring vessels in a volume, an image or a mask: refuse repeats, spectra and structure."""
    _refuse(volume, _not_bscans(volume) or _structure(volume))


def _refuse(volume: Volume, objection: str | None) -> None:
    if objection:
        raise OctaError(f"{volume.stored.label} {objection}; --unchecked skips this check")


def _read(volume: Volume, index: int) -> np.ndarray:
    bscan = volume.bscan(index)
    return np.nan_to_num(bscan) if np.isnan(bscan).any() else bscan


def _not_bscans(volume: Volume) -> str | None:
    if volume.name.endswith(UNCERTAINTY):
        return "is the uncertainty of a denoised volume, not the volume"
    if min(volume.shape[1:]) < SMALLEST_JUDGED:
        return None
    if any(are_spectra(_read(volume, index)) for index in end_to_end(len(volume), 3)):
        return SPECTRA
    if layout := repeat_layout(volume):
        flags = " ".join(f"--{name} {value}" for name, value in layout.items())
        return f"holds repeated structural B-scans, not flow; first run `octa reconstruct {flags}`"
    return None


def repeat_layout(volume: Volume) -> dict[str, Any] | None:
    """The options with which `reconstruct` reads the stack, if it holds repeats."""
    if min(volume.shape[1:]) < SMALLEST_JUDGED:
        return None
    centre = _read(volume, len(volume) // 2)
    # A small window is enough to accept a volume; only whole frames may refuse one.
    return _layout(volume, centre, 80) and _layout(volume, centre, 2048)


def _layout(volume: Volume, centre: np.ndarray, window: int) -> dict[str, Any] | None:
    """How to read the stack as repeats, if frames share their speckle in groups."""
    count, where, floor = len(volume), brightest_window(centre - centre.min(), window), centre.min()

    def correlations(indices: Iterable[int]) -> np.ndarray:
        return adjacent_correlations(_read(volume, index)[where] - floor for index in indices)

    def likeness(*pair: int) -> float:
        return correlations(pair)[0]

    if count < 8:
        return None
    start = max(count - _RUN, 0) // 2
    adjacent = correlations(range(start, min(start + _RUN, count)))
    if found := find_groups(adjacent):
        repeats, last = found
        ends = range(start + last, start + len(adjacent) - repeats + 1, repeats)[:5]
        across = np.array([likeness(end + 1, end + repeats) for end in ends])
        # Short volumes laid end to end break off as regularly, but each drifts from its first frame.
        if 0.5 * middle(adjacent) < np.sort(across)[len(across) // 2] < _COPY:
            return {"repeats": int(repeats)}
    for repeats in range(min(_MOST_VOLUMES, count // 4), 1, -1):
        if count % repeats == 0:
            step = count // repeats
            apart = np.array([likeness(first, first + step) for first in end_to_end(step, 3)])
            if 1.15 * adjacent.max() + 0.15 < middle(apart) < _COPY:
                return {"repeats": repeats, "order": "volume"}
    return None


def _mask(volume: Volume) -> str | None:
    if min(volume.shape[1:]) < SMALLEST_JUDGED:
        return None
    marked = set[float]()
    for index in end_to_end(len(volume), 8):
        bscan = _read(volume, index)
        marked |= {*bscan[bscan != 0][:1].tolist()}
        if len(marked) > 1 or not np.isin(bscan, [0, *marked]).all():
            return None
        if not 0.002 < np.mean(bscan != 0) < 1:
            return None
    return "holds only two values, so it is a mask and has no noise to remove" if marked <= {1, 255} else None


def _structure(volume: Volume) -> str | None:
    if min(len(volume), volume.shape[2]) < SMALLEST_FIELD or volume.shape[1] < SMALLEST_JUDGED:
        return None
    if vessels_are_dark(_read(volume, index) for index in range(len(volume))):
        return "looks like structural OCT, since its vessels are dark shadows; give the flow volume"
    return None
