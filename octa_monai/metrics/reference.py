"""ICENet's protocol: a volume against a reference, read one B-scan at a time."""

import math
from collections.abc import Mapping

import numpy as np

from octa_monai.io import Volume
from octa_monai.metrics.contrast import defined_mean, reference_regions, region_scores
from octa_monai.metrics.fidelity import psnr, ssim
from octa_monai.metrics.protocols import Scores


def reference_range(reference: Volume) -> float:
    """255 for 8-bit data, by convention; otherwise the reference's highest value less its lowest."""
    if reference.dtype == np.uint8:
        return 255.0
    bscans = (reference.bscan(index) for index in range(len(reference)))
    lows, highs = np.transpose(
        [(np.fmin.reduce(bscan, None), np.fmax.reduce(bscan, None)) for bscan in bscans]
    )
    return float(np.fmax.reduce(highs) - np.fmin.reduce(lows))


def reference_scores(
    volume: Volume, reference: Volume, groups: Mapping[str, np.ndarray], *, data_range: float
) -> dict[str, Scores]:
    """For each group of B-scans: PSNR of its pooled error, and the mean SSIM and CNR of its B-scans."""
    pairs = ((volume.bscan(index), reference.bscan(index)) for index in range(len(volume)))
    table = np.array([_score(image, truth, data_range) for image, truth in pairs])
    return {name: _summarise(table[members]) for name, members in groups.items()}


def _score(image: np.ndarray, reference: np.ndarray, data_range: float) -> tuple[float, ...]:
    return (
        float(np.count_nonzero(np.isfinite(image) & np.isfinite(reference))),
        psnr(image, reference, data_range=data_range),
        ssim(image, reference, data_range=data_range),
        defined_mean(region_scores(image, reference_regions(reference))[:, 0]),
    )


def _summarise(table: np.ndarray) -> Scores:
    pixels, decibels, similarity, contrast = table[table[:, 0] > 0].T
    error = np.average(10 ** (-decibels / 10), weights=pixels) if pixels.size else math.nan
    return {
        "psnr": -10 * math.log10(error) if error else math.inf,
        "ssim": defined_mean(similarity),
        "reference_cnr": defined_mean(contrast),
    }
