"""PSNR and SSIM from scikit-image, made to leave out missing values."""

import math

import numpy as np
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

SSIM_WINDOW = 11


def psnr(image: np.ndarray, reference: np.ndarray, *, data_range: float) -> float:
    """Peak signal-to-noise ratio in dB; infinite for equal images, NaN with nothing to compare."""
    present = np.isfinite(image) & np.isfinite(reference)
    if not present.any() or data_range <= 0:
        return math.nan
    with np.errstate(divide="ignore"):
        return float(peak_signal_noise_ratio(reference[present], image[present], data_range=data_range))


def ssim(image: np.ndarray, reference: np.ndarray, *, data_range: float) -> float:
    """Structural similarity with the settings of Wang et al. (2004): a Gaussian window of 11, sigma 1.5.

    Windows that hold a missing value are left out. NaN for an image smaller than the window.
    """
    present = np.isfinite(image) & np.isfinite(reference)
    whole = ndimage.minimum_filter(present, SSIM_WINDOW, mode="constant")
    if not whole.any() or data_range <= 0:
        return math.nan
    # In float32 an offset of 1000 would swamp the local variances.
    pair = (np.where(present, values, 0).astype(np.float64) for values in (image, reference))
    _, local = structural_similarity(
        *pair, data_range=data_range, gaussian_weights=True, use_sample_covariance=False, full=True
    )
    return float(local[whole].mean())
