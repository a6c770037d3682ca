"""The vessel mask of an en-face image, by the segmenter or a classical threshold."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from octa_monai import devices, vessels
from octa_monai.engines.distributed import choose_device
from octa_monai.models.folders import Model
from octa_monai.vessels.grid import PixelSize
from octa_monai.vessels.problems import EVEN_BED, LARGE_VESSELS_ONLY, NO_VESSELS, Problem
from octa_monai.vessels.segmentation import (
    CAPILLARIES,
    RETINA,
    THRESHOLD,
    load_segmenter,
    vessel_probability,
)
from octa_monai.vessels.thresholds import THRESHOLDS
from octa_monai.vessels.trust import image_problem, misses_the_bed

CONFIGS = Path(vessels.__file__).with_name("configs")


class Segmentation(NamedTuple):
    """A mask, what a record says of its origin, and why it does not give every number."""

    mask: np.ndarray
    origin: dict[str, Any]
    problems: list[Problem]


class Segmenter:
    """Loads a model once, for any number of images.

    If `checked`, the default model judges each image first, so that our models and the classical methods
    pass and refuse the same ones. A lab's own model may read images that ours cannot, and judges for itself.
    """

    def __init__(
        self, method: str, model: str | Path | Model | None, *, device: str | None, checked: bool
    ) -> None:
        self.method, self.model, self.device, self.checked = method, load_segmenter(model), device, checked
        shipped = {load_segmenter(folder).sha256: folder.name for folder in (RETINA, CAPILLARIES)}
        self.name, self.ran_on = shipped.get(self.model.sha256, "own"), ""

    def __call__(self, image: np.ndarray, spacing: PixelSize | None, known: Problem | None) -> Segmentation:
        """`known` is a problem that the volume behind the image has shown. With any the mask is empty."""

        def by_default(picture: np.ndarray) -> np.ndarray:
            return self._probability(picture, spacing, load_segmenter())

        own = self.name == "own"
        seen = by_default(image) if self.checked and not own else None
        if seen is not None and (problem := known or image_problem(image, seen, by_default)):
            return Segmentation(np.zeros(image.shape, bool), self._origin(), [problem])
        if self.method in THRESHOLDS:
            return Segmentation(THRESHOLDS[self.method](image), self._origin(), [])
        if seen is None or self.name != CAPILLARIES.name:
            seen = self._probability(image, spacing, self.model)
        mask = seen > THRESHOLD
        if self.checked and self.name == CAPILLARIES.name and misses_the_bed(image, mask):
            return Segmentation(np.zeros(image.shape, bool), self._origin(), [EVEN_BED])
        applies = {
            LARGE_VESSELS_ONLY: self.name == RETINA.name,
            NO_VESSELS: own and self.checked and not mask.any(),
        }
        return Segmentation(mask, self._origin(), [problem for problem, holds in applies.items() if holds])

    def _origin(self) -> dict[str, Any]:
        if self.method in THRESHOLDS:
            return {"mask": self.method}
        model = {"name": self.name, "sha256": self.model.sha256, "device": self.ran_on or None}
        return {"mask": "segmenter", "model": model}

    def _probability(self, image: np.ndarray, spacing: PixelSize | None, model: Model) -> np.ndarray:
        device = choose_device(self.device)
        if not self.ran_on:
            devices.announce(device)
        probability = vessel_probability(image, spacing=spacing, model=model, device=device)
        self.ran_on = devices.describe(next(model.network.parameters()).device)
        return probability
