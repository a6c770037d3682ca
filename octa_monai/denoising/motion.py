"""Find the B-scans that bulk motion has brightened or a blink has darkened, whole or in part."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from octa_monai.denoising.motion_model import Variances, divide
from octa_monai.errors import OctaError

_CELL, _STRIPS, _NARROWEST_STRIP = 4, 8, 4
_FEWEST_BSCANS, _ENOUGH_CELLS = 4, 20_000
_LEAST_RELIEF = 0.15  # noise alone gives less
_FAINTEST_STRIPE = 0.06  # as a share of the brightest vessels
_VESSEL_LAG = 4  # B-scans over which vessels pass through a strip
_PER_VARIANCE = 200  # the offset, in usual brightnesses, for each unit of the variance that they cause
_DIMMING, _PEAK_CHANGES = 3, 3  # anatomy dims by this factor, and vessels by so many usual changes more
_MARGIN_BRIGHTNESS = 1 / 8
_FEW_RUINED, _MOST_RUINED = 1 / 4, 3 / 5  # between these shares, the odds decide
_LEAST_LEAD = np.log(100)  # the odds that the sound B-scans and the ruined ones are not the other way round


class UnclearMotionError(OctaError):
    """The volume does not show which of its B-scans are the sound ones."""


class Look(NamedTuple):
    """All that the detector sees of a B-scan. Vessels move the `strips` little.

    Attributes:
        strips: the brightness of the tissue between the vessels, in a few strips side by side.
        peak: the brightness of its brightest vessels, which motion does not raise as a gain would.
        relief: how much its brightness varies with depth, as a share of the mean. Near 0 with no tissue.
    """

    strips: np.ndarray
    peak: float
    relief: float


def look_at(bscan: np.ndarray) -> Look:
    """`bscan` has its floor at 0."""
    root = np.sqrt(np.maximum(bscan, 0))
    count, width = max(len(root) // _CELL, 1), root.shape[1]
    height, spare = divmod(len(root), count)  # the first `spare` rows of cells are one voxel taller
    taller, rest = np.split(root, [spare * (height + 1)])
    blocks = taller.reshape(spare, height + 1, width), rest.reshape(count - spare, height, width)
    rows = np.vstack([block.mean(1) for block in blocks])
    cells = ndimage.uniform_filter1d(rows, _CELL, axis=1).astype(float)
    parts = np.array_split(cells, np.clip(cells.shape[1] // _NARROWEST_STRIP, 1, _STRIPS), axis=1)
    # A harmonic mean heeds the dark cells most. The offset keeps the empty ones from ruling it.
    offset = cells.mean() / 2 + 1e-12
    strips = np.array([1 / np.mean(1 / (part + offset)) - offset for part in parts]) ** 2
    some = cells[:, :: np.clip(cells.size // _ENOUGH_CELLS, 1, _CELL)]  # they overlap along a row
    return Look(strips, np.quantile(some, 0.99) ** 2, cells.mean(1).std() / (2 * offset))


def detect_motion(looks: Sequence[Look], *, name: str = "the volume", checked: bool = True) -> np.ndarray:
    """Flag the ruined B-scans, by the model of `motion_model`.

    Raises:
        UnclearMotionError: the ruined B-scans could as well be the sound ones, and `checked` is set.
    """
    strips, peaks, reliefs = map(np.array, zip(*looks, strict=True))
    if len(looks) < _FEWEST_BSCANS or not peaks.any():
        return np.zeros(len(looks), bool)
    levels, offset = strips.mean(1), 0.01 * strips.mean()
    contrasts = np.log((peaks + offset) / (levels + offset))
    blank = _blank(levels, reliefs)
    tissue, flagged = _within_margins(levels, contrasts, blank), blank.copy()
    flagged[tissue], clear = _judge(strips[tissue], peaks[tissue] + 1e-20, contrasts[tissue], blank[tissue])
    if checked and not clear:
        raise UnclearMotionError(
            f"cannot tell which B-scans of {name} are sound: {listed(flagged)} differ from the rest as "
            "motion or a blink would, but either part could be the ruined one; list the ruined B-scans in a "
            "text file and add --motion FILE, or add --motion none"
        )
    return flagged


def listed(marks: np.ndarray) -> str:
    """The marked B-scans as `--flag` takes them.

    >>> listed(np.array([1, 0, 1, 1, 1], bool))
    '0,2-4'
    """
    spans = [(run.start, run.stop - 1) for run in runs_of(marks)]
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans) or "none"


def runs_of(marked: np.ndarray) -> list[slice]:
    """The stretches of consecutive true values."""
    return [found[0] for found in ndimage.find_objects(ndimage.label(marked)[0])]


def too_long_to_bridge(flagged: np.ndarray, longest: int) -> np.ndarray:
    """The flagged B-scans in runs over `longest`. At an end, with one side to draw on, the limit is 3."""
    lost = np.zeros_like(flagged)
    for run in runs_of(flagged):
        sides = (run.start > 0) + (run.stop < len(flagged))
        lost[run] = run.stop - run.start > (0, min(longest, 3), longest)[sides]
    return lost


def split_at_steps(means: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    """Number the parts of a volume, starting a new one wherever brightness changes twofold at once."""
    sound, steps = np.flatnonzero(~flagged), np.zeros(len(means), bool)
    levels = np.maximum(means[sound], 0)
    steps[sound[1:]] = np.abs(np.diff(np.log2(levels + 0.05 * levels.mean() + 1e-20))) > 1
    return np.cumsum(steps)


def _brightest(levels: np.ndarray) -> np.ndarray:
    """The brightest B-scans that are more than a stripe, and any brighter still."""
    return levels >= ndimage.minimum_filter1d(levels, 5, mode="mirror").max()


def _blank(levels: np.ndarray, reliefs: np.ndarray) -> np.ndarray:
    """B-scans that show no tissue, where most do, or where the much brighter ones do."""
    bright = _brightest(levels)
    usual = np.maximum(np.median(reliefs), np.median(reliefs[bright]) * (2 * levels < levels[bright].min()))
    return (usual > _LEAST_RELIEF) & (reliefs < usual / 4)


def _within_margins(levels: np.ndarray, contrasts: np.ndarray, blank: np.ndarray) -> slice:
    """A scan may run off the tissue. It is then dim at both ends, where a blink would darken only one."""
    bright = _brightest(levels)
    lit = np.flatnonzero(levels >= _MARGIN_BRIGHTNESS * levels[bright].min())
    first, stop = lit[0], lit[-1] + 1
    if first == 0 or stop == len(levels) or stop - first < _FEWEST_BSCANS:
        return slice(None)
    margins = np.r_[:first, stop : len(levels)]
    # A bright run amid sound B-scans looks the same, but that it is the smaller part and has lost contrast.
    faded = np.median(contrasts[bright]) < np.median(contrasts[margins]) - np.log(2)
    bright_run = faded and 2 * len(margins) > len(levels)
    return slice(None) if bright_run or blank[margins].all() else slice(first, stop)


def _log_brightness(brightness: np.ndarray, peaks: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """With an offset, which bounds what noise or one more vessel can do to the logarithm of a black strip.

    Where the tissue is so dark that passing vessels rule the strips, the offset grows towards the faintest
    stripe that would matter beside them. It is dimmed with the signal, or it would hide a blink.
    """
    usual, peak = (np.median(values[~blank]) or values.mean() for values in (brightness, peaks))
    plain = np.log(brightness[~blank] + 0.2 * usual)
    lag = min(_VESSEL_LAG, len(plain) - 1)
    passing = np.median(np.var(plain[lag:] - plain[: len(plain) - lag], axis=1))
    offset = min(_FAINTEST_STRIPE * peak, _PER_VARIANCE * passing * usual)
    left = _signal_left(brightness + offset / 50, peaks + peak / 100, blank)
    return np.log(brightness + np.maximum(0.2 * usual, offset * left))


def _signal_left(brightness: np.ndarray, peaks: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """For each strip 1, or less if it or its B-scan's brightest vessels are dimmer than anatomy explains."""
    by_anatomy = np.exp(_PEAK_CHANGES * np.quantile(np.abs(np.diff(np.log(peaks))), 0.75))
    vessels = by_anatomy * peaks[:, None] / np.median(peaks[~blank])
    tissue = brightness / (np.quantile(brightness[~blank], 0.1) + 1e-30)
    return np.minimum(_DIMMING * np.minimum(vessels, tissue), 1)


def _judge(
    brightness: np.ndarray, peaks: np.ndarray, contrasts: np.ndarray, blank: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The ruined B-scans, and whether it is clear that they are."""
    if blank.all():
        return blank, False
    strips, ruined = _log_brightness(brightness, peaks, blank), blank
    # At first ruined B-scans are among those measured, so only the smallest changes can be trusted.
    for quantile in (0.15, 0.5):
        if (~ruined).sum() < 2:
            return ruined, False
        usual = Variances.measure(strips[~ruined], contrasts[~ruined], quantile=quantile)
        ruined, cost = divide(strips, contrasts, usual, barred=blank)
        if not ruined.any():
            return ruined, True
    share = ruined[~blank].mean()
    if not _FEW_RUINED <= share <= _MOST_RUINED:
        return ruined, bool(share < _FEW_RUINED)
    _, swapped = divide(strips, contrasts, usual, barred=blank | ~ruined)
    return ruined, swapped > cost + _LEAST_LEAD
