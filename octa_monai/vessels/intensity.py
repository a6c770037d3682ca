"""The grey scale on which the segmenter sees every image."""

import numpy as np

PERCENTILES = (0.5, 99.5)


def normalise(image: np.ndarray) -> np.ndarray:
    """Map an image's own percentiles to 0 and 1, so that units, offsets and hot pixels do not matter.

    Missing pixels do not count, and stay NaN.
    """
    values = image[np.isfinite(image)].astype(np.float64)
    if not values.size:
        return np.full(image.shape, np.nan, np.float32)
    low, high = np.percentile(values, PERCENTILES)
    span = high - low or values.max() - low or 1.0
    return np.clip((image.astype(np.float64) - low) / span, 0, 1).astype(np.float32)
