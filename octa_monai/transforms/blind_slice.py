"""SOAD's blind-slice masking."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform
from torch import Tensor


class BlindSlice(Transform):
    """Zeroes the centre B-scan of (batch, window, depth, A-line) windows.

    A B-scan that `visible` marks as absent, past an end of the volume, is replaced by the one opposite it
    in the window, or the nearest to that. Edge or mirror padding would show the network its own target.
    """

    def __call__(self, data: Tensor, visible: Tensor | None = None) -> Tensor:
        batch, window = data.shape[:2]
        rows, position = torch.arange(batch, device=data.device), torch.arange(window, device=data.device)
        visible = data.new_ones(batch, window) if visible is None else visible.to(data.device)
        others = visible.bool() & (position != window // 2)
        # (batch, slot, candidate): from the slot's opposite, and out of reach for what may not be shown.
        distance = (position.flip(0)[:, None] - position).abs() + 2 * window * ~others[:, None]
        masked = data[rows[:, None], torch.where(others, position, distance.argmin(2))]
        masked[:, window // 2] = 0
        return masked


class BlindSliced(MapTransform):
    """Dictionary twin of `BlindSlice`, which reads the absent B-scans from the key `visible`."""

    def __init__(self, keys: KeysCollection) -> None:
        super().__init__(keys)
        self.mask = BlindSlice()

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.mask(data[key], data.get("visible")) for key in self.key_iterator(data)}}
