"""An angiogram from however many repeats a position has."""

import math
from collections.abc import Callable

import numpy as np
import torch
from monai.inferers import Inferer, SimpleInferer
from torch import Tensor

# The longest series that the `fast` network is trained on.
MOST_REPEATS = 16


class RepeatInferer(Inferer):
    """Runs a network on any number of repeats, in any unit.

    Too few for it are mirrored in time, and of too many it sees windows, whose results are averaged.

    Args:
        repeats: how many a network takes that does not say so itself; by default any number.
        tiling: the inferer that runs the network on each window.
    """

    def __init__(self, repeats: int | None = None, tiling: Inferer | None = None) -> None:
        self.repeats, self.tiling = repeats, tiling or SimpleInferer()

    def __call__(  # type: ignore[override]
        self,
        inputs: Tensor,
        network: Callable[..., Tensor],
        adjacent: Tensor | None = None,
        *more: Tensor,
    ) -> Tensor:
        count = inputs.shape[1]
        size = getattr(network, "repeats", self.repeats or min(count, MOST_REPEATS))
        if count < size:
            inputs, count = inputs[:, np.pad(np.arange(count), (0, size - count), mode="reflect")], size
        unit = inputs.mean(dim=[1, 2, 3], keepdim=True).clamp(min=torch.finfo(inputs.dtype).tiny)
        windows = math.ceil((count - 1) / (size - 1))  # enough to hold every pair of adjacent repeats
        starts = np.linspace(0, count - size, windows).round().astype(int)
        beside = (adjacent / unit, *more) if adjacent is not None else ()
        flows = (self.tiling(inputs[:, start : start + size] / unit, network, *beside) for start in starts)
        return sum(flows) * (unit / windows)
