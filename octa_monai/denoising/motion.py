"""Find the B-scans that bulk motion has brightened or blanked, whole or in part."""

import numpy as np
from scipy import ndimage

# A departure counts once it passes both limits: in robust standard deviations, and as a share of the level.
_WHOLE = (4.5, 0.07)
_PART = (8.0, 0.15)
_EDGE = (0.2, 0.8)  # the least jump at either end of a run, as a share of its height; and with less proof
_LONG_WINDOW, _SHORT_WINDOW, _LONG_RUN = 41, 11, 5


def a_line_profile(bscan: np.ndarray) -> np.ndarray:
    """The brightness of each A-line of a B-scan whose floor is 0. The root keeps vessels from dominating."""
    return np.sqrt(np.maximum(bscan, 0)).mean(0)


def detect_motion(profiles: np.ndarray) -> np.ndarray:
    """Flag rows of (B-scan, A-line) `profiles` that break from their neighbours.

    Motion changes the tissue between the vessels, so each row is judged by its darker A-lines: all
    of them, and each quarter. The baseline is a running median of the rows not yet flagged, so it
    follows slow changes and steps of brightness, and survives many corrupted rows.
    """
    flagged = np.zeros(len(profiles), bool)
    if len(profiles) < 4 or not profiles.any():
        return flagged
    levels = _tissue_levels(profiles)
    deviations, shares = np.array([_WHOLE] + [_PART] * (levels.shape[1] - 1)).T
    for window in (_LONG_WINDOW, _LONG_WINDOW, _SHORT_WINDOW, _SHORT_WINDOW, _SHORT_WINDOW):
        baseline = _baseline(levels, ~flagged, window)
        unit = baseline + 0.1 * levels.mean() + 1e-20
        change = (levels - baseline) / unit
        limit = np.maximum(deviations * _spread(levels / unit.mean(0), change, ~flagged), shares)
        flagged = _motion_runs(levels, baseline, limit * unit)
        if flagged.mean() > 0.6:  # no majority is left to say what normal is
            return np.zeros_like(flagged)
    return _trimmed(flagged, change / limit)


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


def _tissue_levels(profiles: np.ndarray) -> np.ndarray:
    """(B-scan, part): the lower quartile of the whole row, then of overlapping quarters of it."""
    edges = np.linspace(0, profiles.shape[1], 9).astype(int)
    parts = [
        profiles[:, start:stop] for start, stop in zip(edges, edges[2:], strict=False) if stop - start >= 8
    ]
    return np.stack([np.quantile(part, 0.25, axis=1) for part in (profiles, *parts)], 1)


def _baseline(levels: np.ndarray, sound: np.ndarray, window: int) -> np.ndarray:
    kept = np.flatnonzero(sound)
    size = min(window, len(kept) | 1)
    medians = ndimage.median_filter(levels[kept], (size, 1), mode="mirror")
    # A flagged row is judged by the sound rows on both sides of it: a level between theirs is normal.
    rows = np.arange(len(levels))
    before = medians[np.maximum(np.searchsorted(kept, rows, "right") - 1, 0)]
    after = medians[np.minimum(np.searchsorted(kept, rows), len(kept) - 1)]
    return levels.clip(np.minimum(before, after), np.maximum(before, after))


def _spread(levels: np.ndarray, change: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """A robust standard deviation. A median often equals one of its rows, so steps between rows count too."""
    # The divisors are what these quantiles come to for Gaussian noise of spread 1.
    steps = np.quantile(np.abs(np.diff(levels[sound], axis=0)), 0.3, axis=0) / 0.545
    return np.maximum(np.quantile(np.abs(change[sound]), 0.5, axis=0) / 0.6745, steps)


def _motion_runs(levels: np.ndarray, baseline: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Rows that leave the baseline by over the limit in some part, in runs that look like motion."""
    flagged = np.zeros(len(levels), bool)
    for part, (level, normal, limit) in enumerate(zip(levels.T, baseline.T, limits.T, strict=True)):
        for sign in (1, -1):
            departure = sign * (level - normal)
            # The rows beside a run must not be ones that motion has spoilt in another way.
            column = np.where(flagged | (departure < -limit), normal, level)
            for run in runs_of((departure > limit) & ~flagged):
                flagged[run] = _is_motion(column, run, sign, part=part > 0, limit=limit[run].min())
    return flagged


def _is_motion(levels: np.ndarray, run: slice, sign: int, *, part: bool, limit: float) -> bool:
    ends = ((run.start, run.start - 1), (run.stop - 1, run.stop))
    inner = [row for row, beside in ends if 0 <= beside < len(levels)]
    outer = [beside for _, beside in ends if 0 <= beside < len(levels)]
    length = run.stop - run.start
    if not outer:
        return False
    if len(outer) == 1 and sign < 0:
        return length == 1 and not part and _drops_out(levels[::-1] if run.start else levels, limit)
    if part and length > (3 if len(outer) == 2 else 1):
        return False  # one part that stays bright is a vessel along the B-scans
    if length > 12 and (4 * levels[outer] < np.median(levels[run])).all():
        return False  # a long bright stretch amid near black is the tissue itself
    # Motion starts and stops at once. A vessel along the B-scans swells, and a step has only one edge.
    jumps = sign * (levels[inner] - levels[outer])
    height = np.median(sign * (levels[run] - levels[outer].mean()))
    edge = _EDGE[part or len(outer) == 1]
    return bool(jumps.min() > edge * max(height, limit) and jumps.max() > max(0.6 * height, 0.8 * limit))


def _trimmed(flagged: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """A long run is bridged badly or not at all, so each of its rows needs more proof."""
    bright, dark, kept = excess.max(1), -excess[:, 0], flagged.copy()
    for run in runs_of(flagged):
        if run.stop - run.start > 3 and bright[run].max() > 10:
            # A vessel beside a strong stripe borrows that stripe's abrupt edge.
            kept[run] = (np.abs(excess[run]).max(1) > min(4, 0.3 * bright[run].max())) | (dark[run] > 1)
    return kept & ~((np.abs(excess) < 2).all(1) & too_long_to_bridge(kept, _LONG_RUN))


def _drops_out(levels: np.ndarray, limit: float) -> bool:
    """Whether a dark first row is a lone dropout. A fade, or two dark ends, is where the tissue stops."""
    fall = levels[1] - levels[0]
    return bool(fall > limit and max(abs(levels[2] - levels[1]), levels[-2] - levels[-1]) < fall / 5)
