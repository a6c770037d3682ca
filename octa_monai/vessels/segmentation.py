"""From an en-face image to its vessel mask."""

from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional as F

from octa_monai.io.models import SHIPPED, Model, load_model
from octa_monai.vessels.grid import PixelSize, fill_from_nearest, square_shape
from octa_monai.vessels.intensity import normalise

THRESHOLD = 0.5
LEAST_CERTAIN_SHARE = 0.05
# Retinal labels mark arterioles and venules only; on any other image they would drop the capillary bed.
RETINA, CAPILLARIES = SHIPPED / "retina", SHIPPED / "capillaries"
RESOLVES_CAPILLARIES = 6.0  # um; about a capillary's width
MOST_RETINAL_COVER = 0.18  # just over the most that it marks of ROSSA's training and validation images
# The network is trained on pixels up to this far from square; resampling them would only blur.
MOST_STRETCH = 1.25


def network_shape(shape: tuple[int, ...], spacing: PixelSize | None) -> tuple[int, int]:
    """The shape at which the network sees an image: that of square pixels, unless they nearly are."""
    return square_shape(shape, spacing if spacing and max(spacing) > MOST_STRETCH * min(spacing) else None)


class EnFaceInferer(Inferer):
    """Vessel probabilities for (batch, 1, row, column) images in any units, with NaN where missing.

    Args:
        spacing: the pixel's sides; unequal ones are made square for the network.
        tile, margin: large images go through in tiles. The margin exceeds what the network can see,
            and both are multiples of its stride, so tiling does not change the result.
    """

    def __init__(self, spacing: PixelSize | None = None, *, tile: int = 1024, margin: int = 112) -> None:
        self.spacing, self.tile, self.margin = spacing, tile, margin

    def __call__(self, inputs: Tensor, network: nn.Module, *args: Any, **kwargs: Any) -> Tensor:  # type: ignore[override]
        size = inputs.shape[2:]
        square = network_shape(size, self.spacing)
        prepared = np.stack([fill_from_nearest(normalise(image)) for image in inputs[:, 0].cpu().numpy()])
        images = torch.from_numpy(prepared[:, None]).to(inputs.device).nan_to_num()
        logits = self._tiled(F.interpolate(images, square, mode="bilinear"), network)
        return F.interpolate(logits.sigmoid(), size, mode="bilinear", antialias=True) * inputs.isfinite()

    def _tiled(self, images: Tensor, network: nn.Module) -> Tensor:
        logits, tile = torch.empty_like(images), self.tile
        for row, column in product(*(range(0, size, tile) for size in images.shape[2:])):
            top, left = max(row - self.margin, 0), max(column - self.margin, 0)
            part = network(images[..., top : row + tile + self.margin, left : column + tile + self.margin])
            part = part[..., row - top :, column - left :]
            logits[..., row : row + tile, column : column + tile] = part[..., :tile, :tile]
        return logits


def load_segmenter(model: str | Path | Model) -> Model:
    """`RETINA` and `CAPILLARIES` are read only once, as choosing between them runs both on each image."""
    return _shipped(model) if model in (RETINA, CAPILLARIES) else load_model(model, task="vessels")


_shipped = cache(load_model)


def choose_segmenter(image: np.ndarray, spacing: PixelSize | None) -> Path:
    """The shipped model for an image. One choice holds for all of it, so that its parts stay comparable."""
    if spacing and max(spacing) < RESOLVES_CAPILLARIES:
        return CAPILLARIES
    marked = find_vessels(image, spacing=spacing, model=RETINA).sum()
    if marked > MOST_RETINAL_COVER * np.isfinite(image).sum():
        return CAPILLARIES
    # The retinal model finds vessels in featureless tissue too, where the other finds none.
    confirmed = find_vessels(image, spacing=spacing, model=CAPILLARIES).sum() > marked / 4
    return RETINA if confirmed else CAPILLARIES


def find_vessels(
    image: np.ndarray, *, spacing: PixelSize | None = None, model: str | Path | Model | None = None
) -> np.ndarray:
    """The vessel mask of one (row, column) image."""
    model = load_segmenter(model or choose_segmenter(image, spacing))
    return to_mask(vessel_probability(image, spacing=spacing, model=model), model)


@torch.no_grad()
def vessel_probability(image: np.ndarray, *, spacing: PixelSize | None = None, model: Model) -> np.ndarray:
    """NaN pixels come back as 0."""
    inputs = torch.from_numpy(np.array(image, np.float32))[None, None]
    return EnFaceInferer(spacing)(inputs, model.network.cpu())[0, 0].numpy()


def to_mask(probability: np.ndarray, model: Model) -> np.ndarray:
    """What is over `THRESHOLD`, less any island too little of which reaches the card's `certainty`."""
    islands, _ = ndimage.label(probability > THRESHOLD, np.ones((3, 3)))
    certain = probability > max(model.card.get("certainty", 0), THRESHOLD)
    areas, sure_areas = (np.bincount(islands.ravel(), weights) for weights in (None, certain.ravel()))
    return (sure_areas > LEAST_CERTAIN_SHARE * areas)[islands]
