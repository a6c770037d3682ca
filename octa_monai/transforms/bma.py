"""SOAD's rule for finding bulk motion artefacts (BMA)."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform


class SelectBMA(Transform):
    """Marks the B-scans whose mean is `deviations` standard deviations or more above the mean of all."""

    def __init__(self, deviations: float = 1.5) -> None:
        self.deviations = deviations

    def __call__(self, data: Any) -> np.ndarray:
        """`data` has a B-scan, or its mean, at each index of the first axis."""
        means = np.asarray(data).reshape(len(data), -1).mean(1, dtype=float)
        return (means >= means.mean() + self.deviations * means.std()) & (np.ptp(means) > 0)


class SelectBMAd(MapTransform):
    """Dictionary twin of `SelectBMA`: adds the marks under `<key>_corrupted`."""

    def __init__(self, keys: KeysCollection, deviations: float = 1.5) -> None:
        super().__init__(keys)
        self.select = SelectBMA(deviations)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{f"{key}_corrupted": self.select(data[key]) for key in self.key_iterator(data)}}
