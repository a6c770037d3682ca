"""The likeliest division of a sequence of B-scans into sound and ruined ones.

A B-scan is the log brightness of a few strips side by side. Their mean is its level, the rest its pattern.

- Sound B-scans flicker about a level that drifts, and their pattern drifts too, by amounts measured in the
  volume. Now and then the change is rougher.
- A ruined B-scan is much brighter or darker than that level, whole or in part. It is ruined anew, or goes on
  from the one before, steadily or with a strength that wavers. The sound level drifts on unseen, however
  long the run.
- Rarely the scanner's gain steps. That changes the level for good, and leaves the contrast as it was.

A cost is minus the natural logarithm of a probability, and a size is a change of log brightness. The Viterbi
algorithm finds the cheapest division, with a Kalman filter of the level along each path.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

_FREEDOM = 4  # of the Student's t that all changes follow
_LEAST_SIZE = 0.02  # no scanner holds its brightness steadier
_ROUGH_COST, _ROUGH_SIZE = 4.0, 0.12
_LARGEST_DRIFT = 0.25
_RUN_COST = 1.5
_BRIGHT_COST, _BRIGHT_SIZE = 0.75, 0.4
_DARK_COST, _DARK_SIZE = 5.0, 1.0
_PART_COST, _PART_SIZE = 3.0, 0.5
_SPREAD_BELOW, _SPREAD_ABOVE = 0.4, 1.2  # of the logarithm of a ruin's size, about the usual one
_LASTING_SIZE = 0.55  # a smaller ruin seldom goes on unchanged
_WAVER_COST, _WAVER = 2.0, 0.2  # a bright run changes by that share of its size from one B-scan to the next
_UNEVENNESS = 0.2  # of a ruin from strip to strip, as a share of its size
_STANDS_OUT = 4  # where vessels make sound B-scans differ much, a ruin is larger by so many of their changes
_ALL_RUINED_COST = 36.0  # shared out among the B-scans, so that the length of a volume does not matter
_STEP_SHARE = 1 / 3  # a stretch at one end is likelier ruined than at another gain, until it is this long
_STEP_SIZE, _LARGEST_STEP = 0.6, 0.9
_STEP_CONTRAST = 0.08  # clipping and an offset let a gain change the log contrast a little
_BARRED_COST = 1e4

Values = np.ndarray | float


@dataclass(frozen=True)
class Variances:
    """How sound B-scans vary. `drift` and `pattern` add up from one to the next, the latter up to `apart`."""

    flicker: float
    drift: float
    pattern: float
    apart: float
    contrast: float

    @classmethod
    def measure(cls, strips: np.ndarray, contrasts: np.ndarray, *, quantile: float) -> Self:
        """From that `quantile` of the changes between two or more B-scans, scaled as for a Gaussian."""
        gaussian = stats.chi2.ppf(quantile, [1, max(strips.shape[1] - 1, 1), 1])

        def at(lag: int) -> np.ndarray:
            change = strips[lag:] - strips[:-lag]
            squares = [change.mean(1) ** 2, _squares(change), (contrasts[lag:] - contrasts[:-lag]) ** 2]
            return np.quantile(squares, quantile, axis=1) / gaussian + _LEAST_SIZE**2

        (near, pattern, contrast), (further, _, _) = at(1), at(min(4, len(strips) - 1))
        drift = np.clip((further - near) / 3, near / 30, near)
        return cls((near - drift) / 2, drift, pattern, max(at(len(strips) // 2)[1], pattern), contrast)


@dataclass(frozen=True)
class _Change:
    """How far a B-scan is from what each path predicts: in level, and in pattern as a sum of squares.

    `level` and `pattern` are the variances to expect of those.
    """

    rise: np.ndarray
    squares: Values
    level: Values
    pattern: Values
    strips: int

    def cost(self, level: Values = 0.0, pattern: Values = 0.0) -> np.ndarray:
        """Up to a constant, with those variances added."""
        level, pattern = self.level + level, self.pattern + pattern
        distance = self.rise**2 / level + self.squares / pattern
        volume = np.log(level) + (self.strips - 1) * np.log(pattern)
        return (volume + (_FREEDOM + self.strips) * np.log1p(distance / _FREEDOM)) / 2


def divide(
    strips: np.ndarray, contrasts: np.ndarray, usual: Variances, *, barred: np.ndarray
) -> tuple[np.ndarray, float]:
    """Which B-scans are ruined in the cheapest division, and its cost.

    Args:
        strips: (B-scan, strip) log brightness.
        contrasts: the log contrast of each B-scan.
        barred: the B-scans that cannot be sound.
    """
    count, levels = len(strips), strips.mean(1)
    places = np.arange(count)
    step_cost = _RUN_COST + _BRIGHT_COST + _STEP_SHARE * _ALL_RUINED_COST
    # Path i has B-scan i as its last sound one. Until that is reached, all B-scans on it are ruined.
    # The first sound B-scan has only the volume's median to resemble.
    offsets = strips - np.median(strips, 0)
    costs = _Change(offsets.mean(1), _squares(offsets), _STEP_SIZE**2, usual.apart, strips.shape[1]).cost()
    before = np.full(count, -1)
    level, doubt = levels.copy(), np.full(count, usual.flicker)
    for index in range(count):
        gaps, following = np.maximum(np.abs(index - places), 1), np.inf
        squares, pattern = _squares(strips[index] - strips), np.minimum(usual.pattern * gaps, usual.apart)
        variance = doubt + usual.drift * gaps + usual.flicker
        change = _Change(levels[index] - level, squares, variance, pattern, strips.shape[1])
        if index:
            # A run that keeps the pattern hands it on.
            views = change, replace(change, squares=squares[index - 1], pattern=usual.pattern)
            sound = np.min([_sound_cost(view, usual) for view in views], 0)
            unlike = (contrasts[index] - contrasts) ** 2 / (usual.contrast + _STEP_CONTRAST**2)
            step = step_cost + unlike / 2 + np.min([view.cost(_STEP_SIZE**2) for view in views], 0)
            step += _beyond(change.rise, _LARGEST_STEP)
            totals, following = (costs + np.minimum(sound, step))[:index], sound[index - 1]
            best = int(totals.argmin())
            if totals[best] <= costs[index]:
                gain = 1 - usual.flicker / variance[best] if sound[best] <= step[best] else 1
                level[index], doubt[index] = level[best] + gain * change.rise[best], gain * usual.flicker
                costs[index], before[index] = totals[best], best
        so_far = np.where(places < index, gaps - 1, index)
        jolt = np.abs(levels[index, None] - levels[index - 1])
        onward = _Change(jolt, squares[index - 1], 2 * usual.flicker, usual.pattern, strips.shape[1])
        ruin = _ruin_cost(change, onward, usual, so_far, own=_squares(strips[index]), following=following)
        costs += np.where(places == index, _BARRED_COST * barred[index], ruin + _ALL_RUINED_COST / count)
    ruined, last = np.ones(count, bool), int(costs.argmin())
    while last >= 0:
        ruined[last], last = False, before[last]
    return ruined, float(costs.min())


def _sound_cost(change: _Change, usual: Variances) -> np.ndarray:
    rough = _ROUGH_COST + change.cost(_ROUGH_SIZE**2, (_ROUGH_SIZE / 2) ** 2)
    largest = _LARGEST_DRIFT + np.sqrt(usual.drift + 2 * usual.flicker)
    return np.minimum(change.cost(), rough) + _beyond(change.rise, largest)


def _beyond(rise: np.ndarray, largest: float) -> np.ndarray:
    """The tails of Student's t are so long that they would pass a ruin as drift, or as a step of gain."""
    return (np.maximum(np.abs(rise) - largest, 0) / _ROUGH_SIZE) ** 2 / 2


def _ruin_cost(
    change: _Change, onward: _Change, usual: Variances, so_far: np.ndarray, *, own: Values, following: float
) -> np.ndarray:
    """The cost of a ruined B-scan on each path, after `so_far` others.

    `onward` is its change from the B-scan before, `own` the sum of squares of its own pattern, and
    `following` its cost if it went on from that one as a sound B-scan does.
    """
    size, bright = np.abs(change.rise) + 1e-6, change.rise > 0
    expected = np.where(bright, _BRIGHT_SIZE, _DARK_SIZE) ** 2 + _STANDS_OUT**2 * (
        usual.drift + usual.flicker
    )
    unusual = np.log(size / np.sqrt(expected)) / np.where(size**2 < expected, _SPREAD_BELOW, _SPREAD_ABOVE)
    # A whole B-scan that is ruined keeps its pattern, or loses it.
    kept = replace(change, rise=0 * size, level=(_SPREAD_BELOW * size) ** 2)
    lost = replace(kept, squares=own, pattern=_ROUGH_SIZE**2)
    whole = np.where(bright, _BRIGHT_COST, _DARK_COST) + unusual**2 / 2
    whole += np.minimum(kept.cost(0.0, (_UNEVENNESS * size) ** 2), lost.cost())
    spread = _PART_SIZE**2 + _STANDS_OUT**2 * usual.pattern / 2  # a strip's variance is half its change's
    anew = np.minimum(whole, _PART_COST + change.cost(spread, spread))
    # Without these two, a run could explain sound B-scans as cheaply as the sound model does.
    too_like_sound = 2 * _too_small(size, _LASTING_SIZE)
    too_steady = np.minimum((so_far - 1) / 2, _too_small(onward.rise + 1e-6, _BRIGHT_SIZE))
    wavering = np.where(bright, _WAVER_COST + onward.cost((_WAVER * size) ** 2), np.inf)
    later = np.minimum(anew + too_steady, np.minimum(following, wavering) + too_like_sound)
    return np.where(so_far == 0, _RUN_COST + anew, later)


def _too_small(size: Values, usual: float) -> np.ndarray:
    return np.minimum(np.log(size / usual) / _SPREAD_BELOW, 0) ** 2 / 2


def _squares(strips: np.ndarray) -> np.ndarray:
    """The sum of squares of a pattern."""
    return strips.var(-1) * strips.shape[-1]
