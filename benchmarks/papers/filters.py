"""The classical rivals of SOAD. Each takes a volume from about 0 to 1, and one strength."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from scipy import ndimage
from skimage.restoration import cycle_spin, denoise_tv_chambolle, denoise_wavelet

# BM4D needs about a kilobyte a voxel, so it goes through slabs of B-scans with a margin.
_SLAB, _MARGIN = 48, 8


def gaussian(volume: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(volume, sigma)


def median_tv(volume: np.ndarray, weight: float) -> np.ndarray:
    return denoise_tv_chambolle(ndimage.median_filter(volume, 3), weight=weight)


def wavelet(volume: np.ndarray, sigma: float) -> np.ndarray:
    """A 3D BayesShrink threshold, averaged over eight shifts."""
    options = {"sigma": sigma, "wavelet": "sym4", "wavelet_levels": 2, "rescale_sigma": False}
    return cycle_spin(volume, denoise_wavelet, max_shifts=1, func_kw=options, workers=1)


def bm3d(volume: np.ndarray, sigma: float) -> np.ndarray:
    from bm3d import bm3d

    return np.stack([bm3d(bscan, sigma) for bscan in volume])


def bm4d(volume: np.ndarray, sigma: float) -> np.ndarray:
    from bm4d import bm4d

    slabs = [
        bm4d(volume[max(start - _MARGIN, 0) : start + _SLAB + _MARGIN], sigma)[min(start, _MARGIN) :][:_SLAB]
        for start in range(0, len(volume), _SLAB)
    ]
    return np.concatenate(slabs)


@dataclass(frozen=True)
class Filter:
    """`run` is tuned over `strengths`, and is left out if the package `needs` is not installed."""

    run: Callable[[np.ndarray, float], np.ndarray]
    strengths: tuple[float, ...]
    needs: str = "skimage"

    @property
    def installed(self) -> bool:
        return find_spec(self.needs) is not None

    def __call__(self, volume: np.ndarray, strength: float) -> np.ndarray:
        """Speckle grows with the signal, so filter the square root, and then restore the mean."""
        volume = np.nan_to_num(volume).clip(min=0)
        peak = np.quantile(volume, 0.999)
        result = self.run(np.sqrt(volume / peak), strength).clip(min=0) ** 2
        return (result * (volume.mean() / result.mean())).astype(np.float32)


_SIGMAS = (0.035, 0.05, 0.07, 0.1, 0.14, 0.2, 0.28, 0.4, 0.56)
FILTERS = {
    "gaussian": Filter(gaussian, (0.4, 0.5, 0.6, 0.7, 0.85, 1, 1.2, 1.5, 2)),
    "median-tv": Filter(median_tv, (0.001, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32)),
    "wavelet": Filter(wavelet, _SIGMAS, "pywt"),
    "bm3d": Filter(bm3d, _SIGMAS, "bm3d"),
    "bm4d": Filter(bm4d, _SIGMAS, "bm4d"),
}
