"""Whether what a denoiser removed holds structure, and how to put that back.

Speckle ends after a few voxels of depth. A capillary and the tail that it casts go on, so they leave a slow
course along depth in what was removed, even where they lie in one B-scan alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal

_BLUR, _GAP = 2.5, 1.5  # in speckles: the Gaussian that gives the slow course, and the reach of one speckle
_STRIP = 16  # A-lines; strips are independent samples, which give the standard error
_NEIGHBOUR = 0.25  # the weight of an adjacent A-line or B-scan in what is restored
# The test sees only what outlasts a speckle, which is mostly tail. The capillary itself is as short as one.
_ALL_RESTORED_FROM = 0.1

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Verdict:
    """What the test found.

    Attributes:
        speckle_depth: the width of a speckle along depth, in voxels.
        structure: the share of the removed slow course that speckle cannot explain, less two standard errors.
        restored: the share of that course to put back.
    """

    speckle_depth: float = 1.0
    structure: float = 0.0
    restored: float = 0.0


def judge_removed(pairs: Sequence[Pair]) -> Verdict:
    """`pairs` are (raw, estimate) B-scans with their floor at 0."""
    removed = [_removed(raw, estimate) for raw, estimate in pairs]
    speckle = _speckle_depth([part for part, _ in removed])
    gap, sums = np.ceil(_GAP * speckle), []
    if len(pairs[0][0]) < 4 * gap:
        return Verdict(speckle)
    for part, weights in removed:
        # Past the gap a voxel shares no speckle with those that predict it.
        foretold, course = (weights * _slow(part, weights, speckle, gap=hole) for hole in (gap, 0))
        columns = np.stack([(foretold * part).sum(0), (course**2).sum(0)])
        sums.append(np.add.reduceat(columns, np.arange(0, part.shape[1], _STRIP), axis=1))
    shared, energy = np.hstack(sums).astype(float)
    share = shared.sum() / (energy.sum() + 1e-30)
    error = np.linalg.norm(shared - share * energy) / (energy.sum() + 1e-30)
    structure = float(np.clip(share - 2 * error, 0, 1))
    return Verdict(speckle, structure, min(structure / _ALL_RESTORED_FROM, 1.0))


def slow_course(raw: np.ndarray, estimate: np.ndarray, verdict: Verdict) -> np.ndarray:
    """The slow course of what was removed from one B-scan, as `restore` takes it."""
    return _slow(*_removed(raw, estimate), verdict.speckle_depth)


def restore(
    estimate: np.ndarray, course: np.ndarray, beside: Sequence[np.ndarray], verdict: Verdict
) -> np.ndarray:
    """`estimate` with its `slow_course` put back, smoothed a little with the courses `beside` it."""
    course = (course + _NEIGHBOUR * sum(beside)) / (1 + _NEIGHBOUR * len(beside))
    taps = np.array([_NEIGHBOUR, 1, _NEIGHBOUR])
    course = ndimage.convolve1d(course, taps / taps.sum(), axis=1, mode="nearest")
    return np.maximum(estimate + verdict.restored * _weights(estimate) * course, 0)


def _weights(estimate: np.ndarray) -> np.ndarray:
    """Where along depth lost signal belongs: in the tissue, and not in the empty space above it."""
    return np.sqrt(estimate + np.float32(1e-4 * estimate.mean() + 1e-20))


def _removed(raw: np.ndarray, estimate: np.ndarray) -> Pair:
    """What was removed, less the flicker that a whole row shares; and the `_weights`."""
    removed, weights = raw - estimate, _weights(estimate)
    return removed - weights * (removed.sum(1) / weights.sum(1))[:, None], weights


def _speckle_depth(removed: Sequence[np.ndarray]) -> float:
    """The full width at half maximum of the correlation along depth."""
    depth = len(removed[0])
    power = sum((np.abs(np.fft.rfft(part, 2 * depth, axis=0)) ** 2).sum(1) for part in removed)
    covariance = np.fft.irfft(power)[: depth + 1]  # it ends on 0
    if covariance[0] <= 0:
        return 1.0
    lag = int(np.argmax(covariance < covariance[0] / 2))
    above, below = covariance[lag - 1 : lag + 1]
    return max(float(2 * (lag - (covariance[0] / 2 - below) / (above - below))), 1.0)


def _slow(removed: np.ndarray, weights: np.ndarray, speckle: float, *, gap: float = 0) -> np.ndarray:
    """A Gaussian mean along depth of `removed` over that of `weights`, without the voxels within `gap`."""
    reach = int(np.ceil(3 * _BLUR * speckle))
    lags = np.arange(-reach, reach + 1)[:, None]
    kernel = (np.exp(-0.5 * (lags / (_BLUR * speckle)) ** 2) * (np.abs(lags) >= gap)).astype(np.float32)
    total, weight = (signal.fftconvolve(values, kernel, "same", axes=0) for values in (removed, weights))
    return (total / weight).astype(np.float32, copy=False)
