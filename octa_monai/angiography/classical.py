"""Classical flow estimators.

Each takes the registered repeats of one position, (repeat, depth, A-line), as linear amplitude or as the
complex field, and gives a (depth, A-line) angiogram. SciPy is imported late: OMAG is done before it loads.
"""

from collections.abc import Callable

import numpy as np

from octa_monai.angiography.spectrum import centred_frequencies
from octa_monai.errors import OctaError


def omag(frames: np.ndarray) -> np.ndarray:
    """Mean absolute difference of adjacent amplitudes, in the units of the input.

    >>> omag(np.array([1.0, 4.0, 3.0]).reshape(3, 1, 1)).item()
    2.0
    """
    return _mean_step(_amplitude(frames))


def complex_omag(frames: np.ndarray) -> np.ndarray:
    """Mean magnitude of the difference of adjacent fields, which also sees flow that changes only phase."""
    return _mean_step(_field(frames, "complex OMAG"))


def smoothed_omag(frames: np.ndarray, *, sigma: float = 1.5) -> np.ndarray:
    """OMAG under a Gaussian of `sigma` pixels."""
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(omag(frames), sigma)


def speckle_variance(frames: np.ndarray) -> np.ndarray:
    """Variance of the amplitude over the repeats, divided by their count."""
    return _amplitude(frames).var(axis=0)


def decorrelation(frames: np.ndarray, *, noise_floor: float | None = None) -> np.ndarray:
    """1 - 2ab / (a^2 + b^2), averaged over adjacent amplitudes a and b; 0 outside `signal_mask`."""
    return _decorrelation(_amplitude(frames)) * signal_mask(frames, noise_floor)


def split_spectrum(frames: np.ndarray, *, bands: int = 4, noise_floor: float | None = None) -> np.ndarray:
    """Amplitude decorrelation averaged over Gaussian bands of the spectrum (SSADA).

    The bands have independent speckle, so depth resolution is traded for less noise.
    """
    spectra = np.fft.fft(_field(frames, "split-spectrum decorrelation"), axis=1)
    frequency = centred_frequencies(frames, axis=1)
    power = (np.abs(spectra) ** 2).sum(axis=(0, 2)) + np.finfo(np.float32).tiny
    middle = np.average(frequency, weights=power)
    # The width of the flat spectrum that has the same spread.
    width = np.sqrt(12 * np.average((frequency - middle) ** 2, weights=power)) + 1 / len(frequency)
    flow = np.zeros(frames.shape[1:], np.float32)
    for centre in middle + width * ((np.arange(bands) + 0.5) / bands - 0.5):
        window = np.exp(-2 * ((frequency - centre) * bands / width) ** 2).astype(np.float32)
        flow += _decorrelation(np.abs(np.fft.ifft(spectra * window[:, None], axis=1)))
    return flow / bands * signal_mask(frames, noise_floor)


def correlation_mapping(
    frames: np.ndarray, *, window: int = 5, noise_floor: float | None = None
) -> np.ndarray:
    """1 - Pearson's correlation of adjacent amplitudes in a square window; 0 outside `signal_mask`."""
    from scipy.ndimage import uniform_filter

    def local(values: np.ndarray) -> np.ndarray:
        return uniform_filter(values, (1, window, window))

    amplitude = _amplitude(frames).astype(np.float64)
    mean, power = local(amplitude), local(amplitude**2)
    variance = power - mean**2
    spread = np.sqrt(np.where(variance > 1e-12 * power, variance, 0))
    covariance = local(amplitude[1:] * amplitude[:-1]) - mean[1:] * mean[:-1]
    correlation = _ratio(covariance, spread[1:] * spread[:-1]).clip(-1, 1)
    return (1 - correlation).mean(axis=0) * signal_mask(frames, noise_floor)


def eigen_filter(frames: np.ndarray, *, components: int = 1) -> np.ndarray:
    """Mean power left once the strongest temporal components, which static tissue fills, are removed."""
    if len(frames) <= components:
        raise OctaError(
            f"eigen filtering removes {components} components, so {len(frames)} repeats are too few"
        )
    samples = frames.reshape(len(frames), -1).astype(np.result_type(frames, np.float64))
    _, vectors = np.linalg.eigh(samples @ samples.conj().T)
    weak = vectors[:, :-components].conj().T @ samples
    return (np.abs(weak) ** 2).sum(axis=0).reshape(frames.shape[1:]) / len(frames)


def signal_mask(frames: np.ndarray, noise_floor: float | None = None) -> np.ndarray:
    """Where the local amplitude is over 1.5 times the mean amplitude of noise, which decorrelates like blood.

    The floor defaults to that of the darkest twentieth of the B-scan, or to 0 if no part is dark.
    """
    from scipy.ndimage import uniform_filter

    mean = _amplitude(frames).mean(axis=0)
    if noise_floor is None:
        # Padding with zeros is no measurement of noise.
        levels = uniform_filter(mean, 15)[mean > 0]
        dark, bright = np.percentile(levels, [5, 99]) if levels.size else (0, 0)
        noise_floor = dark if bright > 2 * dark else 0
    return uniform_filter(mean, 5) > 1.5 * noise_floor


def _amplitude(frames: np.ndarray) -> np.ndarray:
    if len(frames) < 2:
        raise OctaError(f"an angiogram needs at least 2 repeats at a position, not {len(frames)}")
    return (
        np.abs(frames)
        if np.iscomplexobj(frames)
        else frames.astype(np.result_type(frames, np.float32), copy=False)
    )


def _field(frames: np.ndarray, method: str) -> np.ndarray:
    if not np.iscomplexobj(frames):
        raise OctaError(
            f"{method} needs complex repeats, and these have no phase; use --method omag or decorrelation"
        )
    return frames


def _mean_step(frames: np.ndarray) -> np.ndarray:
    return np.abs(np.diff(frames, axis=0)).mean(axis=0)


def _decorrelation(amplitude: np.ndarray) -> np.ndarray:
    earlier, later = amplitude[:-1], amplitude[1:]
    return (1 - _ratio(2 * earlier * later, earlier**2 + later**2)).mean(axis=0)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """1, which means unchanged, where there is nothing to compare."""
    return np.divide(numerator, denominator, out=np.ones_like(numerator), where=denominator > 0)


METHODS: dict[str, Callable[..., np.ndarray]] = {
    "omag": omag,
    "smoothed-omag": smoothed_omag,
    "complex-omag": complex_omag,
    "speckle-variance": speckle_variance,
    "decorrelation": decorrelation,
    "split-spectrum": split_spectrum,
    "correlation-mapping": correlation_mapping,
    "eigen": eigen_filter,
}
