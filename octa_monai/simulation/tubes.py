"""Wandering centre lines, and the soft-edged tubes around them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Tubes:
    """Points along centre lines, in um, with the unit heading, radius and brightness at each."""

    points: np.ndarray
    headings: np.ndarray
    radii: np.ndarray
    values: np.ndarray


def wander(
    rng: np.random.Generator,
    starts: np.ndarray,
    *,
    length: float,
    step: float,
    straightness: float,
    freedom: ArrayLike = (1, 1, 1),
    pull: ArrayLike = (0, 0, 0),
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth random walks through `starts` (count, 3): points and headings, each (count, steps, 3).

    A walk turns by about one radian over the distance `straightness`. `freedom` scales its movement
    along each axis, and `pull` is the heading that it keeps returning to.
    """
    steps = max(2, round(length / step))
    turns = rng.standard_normal((len(starts), steps, 3)) * np.sqrt(step / straightness)
    turns[:, 0] = rng.standard_normal((len(starts), 3))
    headings = np.empty_like(turns)
    free = np.zeros((len(starts), 3))
    for index in range(steps):
        free = _unit(free + turns[:, index])
        headings[:, index] = _unit(free * np.asarray(freedom) + np.asarray(pull))
    path = np.cumsum(headings, axis=1) * step
    return starts[:, None] + path - path[:, steps // 2, None], headings


def paint(canvas: np.ndarray, tubes: Tubes, *, spacing: ArrayLike, blur: ArrayLike, edge: float) -> None:
    """Raise `canvas` to the tubes' profile, which is half its peak at the radius.

    `blur` (um, each axis) widens and dims thin tubes as optics do. An `edge` of 2 gives a Gaussian
    profile, and more gives a flatter top.
    """
    centres = (tubes.points / spacing).astype(np.float32)
    widths = np.hypot(tubes.radii[:, None], blur)
    peaks = (tubes.values * tubes.radii / widths.mean(1)).astype(np.float32)
    widths = (widths / spacing).astype(np.float32)
    reach = np.ceil(widths * 6 ** (1 / edge) - 0.5).astype(int)
    near = ((centres > -reach) & (centres < canvas.shape + reach)).all(1)
    size_class = np.ceil(2 * np.log2(reach.max(1) + 1))
    for size in np.unique(size_class[near]):
        members = np.flatnonzero(near & (size_class == size))
        half = reach[members].max(0)
        for part in np.array_split(members, 1 + len(members) * np.prod(2 * half + 1) // 2**20):
            _stamp(canvas, centres[part], widths[part], peaks[part], half, edge)


def stray_tubes(rng: np.random.Generator, shape: tuple[int, ...], count: int) -> np.ndarray:
    """Thin tubes of peak 0.3 to 1 that run anywhere, sized in voxels and so tied to no anatomy."""
    canvas = np.zeros(shape, np.float32)
    for freedom in ((1, 1, 1), (1, 0.1, 1), (0.1, 0.3, 1), (1, 0.1, 0.3), (0.1, 1, 0.1)):
        starts = rng.random((rng.poisson(count / 5), 3)) * shape
        straightness = np.exp(rng.uniform(3, 8))
        points, headings = wander(
            rng, starts, length=90, step=0.6, straightness=straightness, freedom=freedom
        )
        _paint_thin(rng, canvas, points, headings)
    return canvas


def crossing_tubes(rng: np.random.Generator, shape: tuple[int, ...], count: int) -> np.ndarray:
    """Like `stray_tubes`, but through all the B-scans, in each of which they are only a dot."""
    canvas, starts = np.zeros(shape, np.float32), rng.random((count, 3)) * shape
    starts[:, 0] = shape[0] / 2
    course: dict = {"straightness": 300, "freedom": (0, 0.3, 0.4), "pull": (1, 0, 0)}
    _paint_thin(rng, canvas, *wander(rng, starts, length=1.25 * shape[0], step=0.6, **course))
    return canvas


def _paint_thin(
    rng: np.random.Generator, canvas: np.ndarray, points: np.ndarray, headings: np.ndarray
) -> None:
    count, steps = points.shape[:2]
    radii, values = np.exp(rng.uniform(-0.1, 0.7, count)), rng.uniform(0.3, 1, (count,))
    tubes = Tubes(points.reshape(-1, 3), headings.reshape(-1, 3), radii.repeat(steps), values.repeat(steps))
    paint(canvas, tubes, spacing=(1, 1, 1), blur=(0, 0, 0), edge=2)


def _stamp(
    canvas: np.ndarray,
    centres: np.ndarray,
    widths: np.ndarray,
    peaks: np.ndarray,
    half: np.ndarray,
    edge: float,
) -> None:
    distance, index = np.zeros((len(peaks), 1), np.float32), np.zeros((len(peaks), 1), int)
    for axis, size in enumerate(canvas.shape):
        at = np.rint(centres[:, axis, None]) + np.arange(-half[axis], half[axis] + 1, dtype=np.float32)
        at = at.clip(0, size - 1)
        along = ((at - centres[:, axis, None]) / widths[:, axis, None]) ** 2
        count = distance.shape[1] * at.shape[1]
        distance = (distance[:, :, None] + along[:, None]).reshape(-1, count)
        index = (index[:, :, None] * size + at.astype(int)[:, None]).reshape(-1, count)
    profile = peaks[:, None] * np.exp2(-np.minimum(distance ** np.float32(edge / 2), 60))
    np.maximum.at(canvas.reshape(-1), index.ravel(), profile.ravel())


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt((vectors * vectors).sum(-1, keepdims=True)) + 1e-9)
