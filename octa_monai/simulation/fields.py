"""Random fields and random settings."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_field(rng: np.random.Generator, shape: Sequence[int], scale: Sequence[float]) -> np.ndarray:
    """A float32 field of about unit spread that changes over `scale` voxels along each axis."""
    knots = [int(size / step) + 4 for size, step in zip(shape, scale, strict=True)]
    field = rng.standard_normal(knots, dtype=np.float32)
    for axis, (size, step) in enumerate(zip(shape, scale, strict=True)):
        position = np.arange(size) / step + 1 + rng.random()
        weights = np.exp(-(((position[:, None] - np.arange(knots[axis])) / 0.85) ** 2), dtype=np.float32)
        weights[weights < 1e-6] = 0
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        field = np.moveaxis(np.tensordot(weights, field, (1, axis)), 0, axis)
    return np.ascontiguousarray(field)


def correlated_noise(rng: np.random.Generator, shape: Sequence[int], grain: Sequence[float]) -> np.ndarray:
    """Unit Gaussian noise, blurred by a Gaussian of `grain` voxels along each axis."""
    noise = rng.standard_normal(tuple(shape), dtype=np.float32)
    for axis, sigma in enumerate(grain):
        if sigma > 0.2:
            # Short enough not to wrap onto itself, which would change the variance.
            half = min(int(3 * sigma + 0.5), (shape[axis] - 1) // 2)
            kernel = np.exp(-0.5 * (np.arange(-half, half + 1) / sigma) ** 2)
            noise = ndimage.correlate1d(noise, kernel / np.linalg.norm(kernel), axis, mode="wrap")
    return noise
