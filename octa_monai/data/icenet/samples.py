"""One training sample of ICENet, from the user's repeats or from simulated ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import uniform_filter

from octa_monai.data.batches import Batch


class Sample(NamedTuple):
    """The three inputs of `FastICENet`, the label, and how much each of its pixels counts in the loss."""

    image: np.ndarray
    adjacent: np.ndarray
    related: np.ndarray
    label: np.ndarray
    weight: np.ndarray


def vessel_weights(label: np.ndarray, emphasis: float) -> np.ndarray:
    """1 in tissue, and up to 1 + `emphasis` where a (..., depth, A-line) label stands out from what is near.

    The estimate of least error hedges between vessel and tissue, which dims small vessels. Under these
    weights, missing a vessel costs more. The label must be clean, or its noise would be learnt as flow.
    """
    near, around = (uniform_filter(label, (1,) * (label.ndim - 2) + (size, size)) for size in (3, 21))
    return 1 + np.float32(emphasis) * (1 - around / np.maximum(near, 1e-12)).clip(0, 1)


def mirrored(rng: np.random.Generator, sample: Sample, *, upside_down: float = 0.0) -> Sample:
    """Reversed, each half of the time: along the B-scan, in time, and in the order of the positions."""
    across, time, along = rng.choice([1, -1], 3)
    down = -1 if rng.random() < upside_down else 1
    image, adjacent, related, label, weight = sample
    adjacent = adjacent.reshape(-1, 3, *image.shape[1:])[::along].reshape(adjacent.shape)
    image, adjacent, label, weight = (maps[:, ::down, ::across] for maps in (image, adjacent, label, weight))
    return Sample(image[::time], adjacent, related[::along], label, weight)


def as_batch(samples: Sequence[Sample]) -> Batch:
    """Simulated patches and the user's may differ in size, so all are cut to the smallest."""
    height, width = np.min([sample.label.shape[1:] for sample in samples], axis=0)
    batch = {}
    for name, part in zip(Sample._fields, zip(*samples, strict=True), strict=True):
        arrays = part if name == "related" else [maps[:, :height, :width] for maps in part]
        batch[name] = torch.from_numpy(np.stack(arrays))
    return batch
