"""En-face angiograms with a known mask: cortex-like trees over a capillary bed, at any pixel size."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

# Rows of (row, column, radius, brightness) along centrelines, less than a pixel apart.
Centrelines = np.ndarray
STEP = 0.7


def simulate_en_face(rng: Generator, *, size: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """A noisy (size, size) image in arbitrary units, and its vessel mask.

    Capillaries are 1.5 to 7 pixels wide and trunks up to 70. One image in twelve holds only noise.
    """
    capillary = _log_uniform(rng, 0.75, 3.5)
    flow, mask = np.zeros((size, size)), np.zeros((size, size), bool)
    if rng.random() > 1 / 12:
        roundness = rng.uniform(0.1, 1)
        for layer in _trees(rng, size, capillary) + _capillary_bed(rng, size, capillary):
            brightness, inside = _render(layer, size, roundness)
            flow, mask = np.maximum(flow, brightness), mask | inside
        flow = np.maximum(flow, _deep_haze(rng, size, capillary))
    return _acquire(rng, flow, capillary).astype(np.float32), mask


def simulate_noise(rng: Generator, *, size: int) -> np.ndarray:
    """An image of nothing: white or grainy noise of any skew, bounded, thresholded, striped or shaded."""
    noise = ndimage.gaussian_filter(rng.standard_normal((size, size)), rng.uniform(-0.6, 1.3, 2).clip(0))
    stripes, shade = rng.uniform(-1, 1, 2).clip(0)
    noise = noise / noise.std() + stripes * rng.standard_normal((size, 1))
    noise += shade * _smooth_noise(rng, noise.shape, size / 4)
    skew = rng.uniform(-0.4, 1)
    forms = [
        noise,
        np.tanh(0.8 * noise),
        np.sign(skew) * np.exp(skew * noise),
        noise.clip(rng.uniform(-1, 2)),
    ]
    return forms[rng.integers(len(forms))]


def simulate_tubes(rng: Generator, *, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A flow phantom and its mask: a few straight tubes, mostly along a scan axis."""
    rows, columns = np.indices((size, size)) - rng.uniform(0, 1)
    flow, mask = np.zeros((size, size)), np.zeros((size, size), bool)
    for _ in range(rng.choice([1, 1, 2, 2, 3])):
        angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
        row, column = rng.uniform(0.05, 0.95, 2) * size
        across = (rows - row) * np.cos(angle) + (columns - column) * np.sin(angle)
        along = (columns - column) * np.cos(angle) - (rows - row) * np.sin(angle)
        # Anything thinner that follows a B-scan is a motion stripe.
        radius = _log_uniform(rng, 2.5 if angle == 0 else 1.3, 16)
        inside = (np.abs(across) <= radius) & (along < rng.choice([size, size, rng.uniform(10, size / 2)]))
        profile = 1 - rng.uniform(-0.5, 0.5, 1).clip(0) * (across / radius) ** 2
        flow, mask = np.maximum(flow, inside * profile * rng.uniform(0.7, 1)), mask | inside
    image = ndimage.gaussian_filter(flow, rng.uniform(0, 1.5, 2)) + rng.uniform(0, 0.2)
    grain = rng.uniform(0.1, 0.8)
    speckle, floor = (
        _log_uniform(rng, 0.003, most) * _smooth_noise(rng, flow.shape, grain) for most in (0.3, 0.2)
    )
    return image * np.exp(speckle) + floor, mask


def add_deep_glow(rng: Generator, image: np.ndarray) -> np.ndarray:
    """An image from 0 to 1 as if projected together with a bright mottled layer, such as the choroid."""
    mottle = sum(rng.uniform(0.3, 1) * _smooth_noise(rng, image.shape, size) for size in (0.5, 0.8, 2, 5, 25))
    glow = rng.uniform(0.3, 0.7) + rng.uniform(0.06, 0.16) * mottle
    veiled = (
        np.maximum(rng.uniform(0.65, 1) * image, glow)
        if rng.random() < 0.5
        else glow + rng.uniform(0.3, 0.6) * (image - 0.2)
    )
    return np.clip(veiled, 0, 1).astype(np.float32)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _smooth_noise(rng: Generator, shape: tuple[int, ...], sigma: float) -> np.ndarray:
    spectrum = ndimage.fourier_gaussian(np.fft.fftn(rng.standard_normal(shape)), sigma)
    noise = np.fft.ifftn(spectrum).real
    return noise / np.sqrt(np.mean(noise**2))


def _vessel(
    rng: Generator, start: np.ndarray, heading: float, length: float, radius: float, brightness: float
) -> Centrelines:
    count = max(int(length / STEP), 8)
    sway, swell, flicker = (_smooth_noise(rng, (count,), (3 * radius + 3) / STEP) for _ in range(3))
    angle = (
        heading
        + rng.uniform(0.1, 0.7) * sway / max(radius / 4, 1)
        + rng.normal(0, 0.7) * np.linspace(0, 1, count)
    )
    points = start[:2] + STEP * np.cumsum(np.c_[np.sin(angle), np.cos(angle)], axis=0)
    radii = radius * np.linspace(1, 0.8, count) * (1 + 0.07 * swell)
    return np.c_[points, radii, brightness * np.exp(0.15 * flicker)]


def _trees(rng: Generator, size: int, capillary: float) -> list[Centrelines]:
    """A layer for each trunk, and one for each generation of its branches."""
    layers = []
    for _ in range(rng.integers(0, 4)):
        radius, heading = (
            _log_uniform(rng, 1.5 * capillary, min(14 * capillary, 35)),
            rng.uniform(0, 2 * np.pi),
        )
        start = rng.uniform(0, size, 2) - size * np.array([np.sin(heading), np.cos(heading)])
        generation = _vessel(rng, start, heading, 2 * size, radius, _log_uniform(rng, 0.6, 1.5))
        layers.append(generation)
        for length in (0.6 * size, 0.3 * size):
            forks = generation[rng.integers(len(generation), size=rng.integers(2, 7))]
            branches = [
                _vessel(
                    rng,
                    fork,
                    rng.uniform(0, 2 * np.pi),
                    length * rng.uniform(0.4, 1.4),
                    max(fork[2] * rng.uniform(0.25, 0.7), capillary),
                    fork[3] * rng.uniform(0.65, 1),
                )
                for fork in forks
            ]
            generation = np.concatenate(branches)
            layers.append(generation)
    return layers


def _capillary_bed(rng: Generator, size: int, capillary: float) -> list[Centrelines]:
    """Two layers, from a thin slab's few capillaries to a deep one's mesh if the pixels can resolve it."""
    cover = rng.uniform(0, np.interp(capillary, (0.75, 1.2), (0.2, 0.45)))
    count, level = int(cover * size**2 / (60 * capillary**2)), rng.uniform(0.25, 0.9)
    return [_loose_vessels(rng, size, count, capillary, level) for _ in range(2 if count else 0)]


def _loose_vessels(rng: Generator, size: int, count: int, radius: float, level: float) -> Centrelines:
    vessels = [
        _vessel(
            rng,
            rng.uniform(0, size, 2),
            rng.uniform(0, 2 * np.pi),
            radius * rng.uniform(6, 54),
            radius * rng.uniform(0.8, 1.3),
            level * rng.uniform(0.6, 1.3),
        )
        for _ in range(count)
    ]
    return np.concatenate(vessels)


def _deep_haze(rng: Generator, size: int, capillary: float) -> np.ndarray:
    """Dim vessels out of focus, which nobody would outline."""
    deep = _loose_vessels(rng, size, int(300 / capillary**2), capillary, rng.uniform(0, 0.16))
    return ndimage.gaussian_filter(_render(deep, size, 1)[0], capillary)


def _render(layer: Centrelines, size: int, roundness: float) -> tuple[np.ndarray, np.ndarray]:
    """The brightness and the mask of a layer; each pixel takes after its nearest centreline point."""
    margin = int(layer[:, 2].max()) + 2
    pixels = np.rint(layer[:, :2]).astype(int) + margin
    seen = ((pixels >= 0) & (pixels < size + 2 * margin)).all(axis=1)
    if not seen.any():
        return np.zeros((size, size)), np.zeros((size, size), bool)
    owner = np.full((size + 2 * margin,) * 2, -1)
    owner[tuple(pixels[seen].T)] = np.flatnonzero(seen)
    nearest = ndimage.distance_transform_edt(owner < 0, return_distances=False, return_indices=True)
    row, column, radius, brightness = layer.T[:, owner[tuple(nearest)][margin:-margin, margin:-margin]]
    distance = np.hypot(row - np.arange(size)[:, None], column - np.arange(size))
    profile = np.clip(radius + 0.5 - distance, 0, 1) * (
        1 - 0.5 * roundness * np.minimum(distance / radius, 1) ** 2
    )
    return brightness * profile, distance <= radius


def _acquire(rng: Generator, flow: np.ndarray, capillary: float) -> np.ndarray:
    """Blur, a noise floor, speckle, uneven light, motion stripes and a display curve."""
    size = len(flow)
    grain = rng.uniform(0.2, 0.4 + 0.3 * capillary)
    image = ndimage.gaussian_filter(flow, rng.uniform(0.3, 0.4 + 0.4 * capillary, 2))
    floor = _log_uniform(rng, 0.03, 0.5) * np.exp(0.2 * _smooth_noise(rng, flow.shape, 20))
    if rng.random() < 0.5:
        for row in rng.integers(size, size=rng.integers(1, 16)):
            floor[row : row + rng.choice([1, 1, 1, 2, 2, 3, 5])] += _log_uniform(rng, 0.1, 1.2)
    image = np.hypot(image, floor) if rng.random() < 0.5 else image + floor
    speckle = _log_uniform(rng, 0.04, 0.5) * _smooth_noise(rng, flow.shape, grain)
    light = rng.uniform(0, 0.35) * _smooth_noise(rng, flow.shape, 40)
    rows = rng.uniform(0, 0.08) * rng.standard_normal((size, 1))
    image = (image * np.exp(speckle + light + rows)) ** _log_uniform(rng, 0.5, 1.4)
    black = rng.uniform(0, 35) if rng.random() < 0.3 else 0
    return np.clip(image, *np.percentile(image, [black, 100 - _log_uniform(rng, 0.1, 8)]))
