"""What the values of frames say about their kind: raw spectra, logarithms, or tissue without flow."""

from collections.abc import Iterable

import numpy as np

from octa_monai.angiography.grouping import middle

_FEWEST_SAMPLES = 256  # of a spectrum; spectrometers have 512 or more
_TILE = (4, 32)  # flat, to lie within one layer
SMALLEST_FIELD = 64


def are_spectra(frame: np.ndarray) -> bool:
    """Whether the lines of a real frame, along either axis, are fringes that await their Fourier transform.

    Fringes swing evenly about the usual line, from end to end and many times over. What stands out in a
    line of a picture is bright, or local, or does not come back.
    """
    return any(_are_fringes(lines) for lines in (frame, frame.T) if lines.shape[1] >= _FEWEST_SAMPLES)


def _are_fringes(lines: np.ndarray) -> bool:
    lines, length = lines[:: max(len(lines) // 48, 1)].astype(float), lines.shape[1]
    swings = lines - np.sort(lines, axis=0)[len(lines) // 2]
    spreads = swings.std(axis=1)
    swings = swings[spreads > middle(spreads)]  # the others may have missed the sample
    if len(swings) < 8:
        return False
    levels = swings.mean(axis=1) / swings.std(axis=1)
    scores = _standardised(swings)
    is_even = (np.abs(levels) < 0.5) & (np.abs(_skew(swings)) < 0.5) & (((scores**2) ** 2).mean(axis=1) < 6)
    echoes = np.fft.irfft(np.abs(np.fft.rfft(scores, 2 * length)) ** 2)[:, : length // 16] / length
    return bool(np.mean(is_even & (echoes.min(axis=1) < -0.3)) > 0.25)


def log_contrast(frames: np.ndarray) -> float | None:
    """The speckle contrast of (frame, depth, A-line) values if they are logarithms, and otherwise None.

    Amplitudes have a contrast of 0.52 and a tail of bright values. An offset or a blur lowers the
    contrast too, but only a logarithm turns the tail into a dark one.
    """
    (down, across), (count, depth, width) = _TILE, frames.shape
    whole = frames[:, : depth - depth % down, : width - width % across]
    tiles = (
        whole.reshape(count, depth // down, down, width // across, across)
        .swapaxes(2, 3)
        .reshape(-1, down * across)
    )
    tiles = tiles[:: 1 + len(tiles) // 2000 * 2].astype(float)
    tiles = tiles[(tiles.max(axis=1) < frames.max()) & (tiles.std(axis=1) > 0)]  # clipping fakes both signs
    if len(tiles) < 32:
        return None
    tiles = tiles[tiles.mean(axis=1) >= middle(tiles.mean(axis=1))]
    contrast = middle(tiles.std(axis=1) / tiles.mean(axis=1))
    return contrast if contrast < 0.36 and middle(_skew(tiles)) < -0.2 else None


def vessels_are_dark(bscans: Iterable[np.ndarray]) -> bool:
    """Whether a maximum projection shows the shadows of vessels in even tissue, and nothing bright."""
    from scipy import ndimage

    padded = (np.pad(bscan, ((2, 2), (0, 0)), "symmetric") for bscan in bscans)
    image = np.array([(b[:-4] + b[1:-3] + b[2:-2] + b[3:-1] + b[4:]).max(axis=0) / 5 for b in padded])
    # Where the projection is clipped, the gaps between vessels pass for shadows.
    if not image.min() > 0 or np.mean(image > 0.98 * image.max()) > 0.02:
        return False
    relief = ndimage.gaussian_filter(image / ndimage.median_filter(image, (1, 41)), 1.5)
    darkest, usual, brightest = np.percentile(relief, [0.5, 50, 99.5])
    dark, bright, noise = usual - darkest, brightest - usual, 1.48 * np.median(np.abs(relief - usual))
    return bool(bright < 0.06 and dark > 1.3 * bright and dark > 4 * noise > 0)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=-1, keepdims=True)) / values.std(axis=-1, keepdims=True)


def _skew(values: np.ndarray) -> np.ndarray:
    scores = _standardised(values)
    return (scores * scores * scores).mean(axis=-1)
