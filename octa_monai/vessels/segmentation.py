"""From an en-face image to its vessel mask.

MONAI takes longer to import than a usual image takes to measure, so only tiles and GPUs bring it in.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from octa_monai import devices
from octa_monai.models.folders import SHIPPED, Model, load_model
from octa_monai.vessels.grid import PixelSize, bounding_box, fill_from_nearest, square_shape
from octa_monai.vessels.intensity import normalise
from octa_monai.vessels.native_grid import UNCHANGED, from_native, native_sampling, to_native

THRESHOLD = 0.5
# `capillaries` is the default for every image. `retina` marks arterioles and venules only.
RETINA, CAPILLARIES = SHIPPED / "retina", SHIPPED / "capillaries"
# The network is trained on pixels up to this far from square; resampling them would only blur.
MOST_STRETCH = 1.25


def network_shape(shape: tuple[int, ...], spacing: PixelSize | None) -> tuple[int, int]:
    """The shape at which the network sees an image: that of square pixels, unless they nearly are."""
    return square_shape(shape, spacing if spacing and max(spacing) > MOST_STRETCH * min(spacing) else None)


class EnFaceInferer:
    """Vessel probabilities for (batch, 1, row, column) images in any units, with NaN where missing.

    Args:
        spacing: the pixel's sides; unequal ones are made square for the network.
        native_grid: show the network the scanner's own pixels, if the image was enlarged.
        tile, margin: large images go through in tiles. The margin exceeds what the network can see,
            so tiling does not change the result.
    """

    def __init__(
        self,
        spacing: PixelSize | None = None,
        *,
        native_grid: bool = False,
        tile: int = 1024,
        margin: int = 112,
    ) -> None:
        self.spacing, self.native_grid, self.tile, self.margin = spacing, native_grid, tile, margin

    def __call__(self, inputs: Tensor, network: nn.Module) -> Tensor:
        images = inputs[:, 0].cpu().numpy()
        probabilities = np.zeros(images.shape, np.float32)
        for image, probability in zip(images, probabilities, strict=True):
            scan = bounding_box(np.isfinite(image))
            probability[scan] = self._probability(image[scan], network, inputs.device)
        return torch.from_numpy(probabilities[:, None]).to(inputs.device) * inputs.isfinite()

    def _probability(self, image: np.ndarray, network: nn.Module, device: torch.device) -> np.ndarray:
        filled = np.nan_to_num(fill_from_nearest(image))
        sampling = native_sampling(filled) if self.native_grid else UNCHANGED
        known = to_native(1.0 * np.isfinite(image), sampling) > 0.5
        native = fill_from_nearest(normalise(np.where(known, to_native(filled, sampling), np.nan)))
        rows, columns = (
            side * axis.step for side, axis in zip(self.spacing or (1, 1), sampling, strict=True)
        )
        square = network_shape(native.shape, (rows, columns))
        images = torch.from_numpy(np.ascontiguousarray(native))[None, None].to(device).nan_to_num()
        logits = self._logits(F.interpolate(images, square, mode="bilinear"), network)
        probability = F.interpolate(logits.sigmoid(), native.shape, mode="bilinear", antialias=True)
        return from_native(probability[0, 0].detach().cpu().numpy(), sampling, image.shape).clip(0, 1)

    def _logits(self, image: Tensor, network: nn.Module) -> Tensor:
        if max(image.shape) <= self.tile + 2 * self.margin:
            return network(image)
        from octa_monai.inferers.tiles import TileInferer

        return TileInferer(self.tile, margin=self.margin, stride=16)(image, network)


def load_segmenter(model: str | Path | Model | None = None) -> Model:
    """By default `CAPILLARIES`. The shipped ones are read only once."""
    model = model or CAPILLARIES
    return _shipped(model) if model in (RETINA, CAPILLARIES) else load_model(model, task="vessels")


_shipped = cache(load_model)


def wants_native_grid(model: Model) -> bool:
    """A model that was trained on somebody's enlarged images must go on seeing them enlarged."""
    return model.card.get("native_grid") is True


def find_vessels(
    image: np.ndarray, *, spacing: PixelSize | None = None, model: str | Path | Model | None = None
) -> np.ndarray:
    """The vessel mask of one (row, column) image."""
    return vessel_probability(image, spacing=spacing, model=load_segmenter(model)) > THRESHOLD


@torch.no_grad()
def vessel_probability(
    image: np.ndarray, *, spacing: PixelSize | None = None, model: Model, device: torch.device = devices.CPU
) -> np.ndarray:
    """NaN pixels come back as 0. The network is left where it ran: on the CPU if `device` had no room."""
    inputs = torch.from_numpy(np.array(image, np.float32))[None, None].to(device)
    inferer: Any = EnFaceInferer(spacing, native_grid=wants_native_grid(model))
    if device != devices.CPU:
        from octa_monai.inferers.wrappers import BackingOff

        inferer = BackingOff(inferer)
    return inferer(inputs, devices.place(model.network, device))[0, 0].cpu().numpy()
