"""Clinical scanners set all but the retina to zero, and a network without biases need not see that."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

_CELL = 8  # pixels; the stride of the compact networks, on whose grid a box must start
_HALF = _CELL // 2
_MOSTLY_FULL = 0.8


class SkipEmpty(Inferer):
    """Runs `inferer` only in boxes around what is above 0, and leaves the rest of the result 0.

    That is for a network whose `keeps_empty` is true; any other is given the whole image.

    Args:
        margin: the empty pixels that are kept around the rest.
    """

    def __init__(self, inferer: Inferer, *, margin: int) -> None:
        self.inferer, self.reach = inferer, -(-margin // _HALF)

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *extras: Tensor) -> Tensor:  # type: ignore[override]
        # A few voxels are enough to tell most full images, and much quicker.
        glance = inputs[:, inputs.shape[1] // 2, ::_CELL, ::_CELL] > 0
        if not getattr(network, "keeps_empty", False) or glance.float().mean() > _MOSTLY_FULL:
            return self.inferer(inputs, network, *extras)
        results = [
            self._one(network, *sample)
            for sample in zip(*(v.split(1) for v in (inputs, *extras)), strict=True)
        ]
        return torch.cat(results)

    def _near(self, images: Tensor) -> np.ndarray:
        """The cells within the margin of any value above 0."""
        filled = F.max_pool2d(images.amax((0, 1))[None], _HALF, ceil_mode=True).cpu()
        near = torch.from_numpy(ndimage.maximum_filter(filled.numpy(), 2 * self.reach + 1))
        return F.max_pool2d(near, 2, ceil_mode=True)[0].numpy() > 0

    def _one(self, network: Callable[..., Tensor], image: Tensor, *extras: Tensor) -> Tensor:
        near = self._near(image)
        if near.mean() > _MOSTLY_FULL:
            return self.inferer(image, network, *extras)
        near[0, 0] |= not near.any()  # a blank image needs one call too, for the number of channels
        result = None
        for rows, columns in _boxes(near):
            place: Any = ..., *(slice(_CELL * side.start, _CELL * side.stop) for side in (rows, columns))
            part = self.inferer(image[place], network, *extras)
            if result is None:
                result = part.new_zeros(*part.shape[:2], *image.shape[2:])
            result[place] = part
        assert result is not None
        return result


def _boxes(marks: np.ndarray) -> list[tuple[slice, ...]]:
    """Rectangles that cover the marks and do not overlap."""
    while True:
        boxes = ndimage.find_objects(ndimage.label(marks)[0])
        if all(marks[box].all() for box in boxes):
            return boxes
        for box in boxes:
            marks[box] = True
