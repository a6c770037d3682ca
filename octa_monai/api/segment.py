"""The vessel mask of an en-face image, by the segmenter's packaged config."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from octa_monai import vessels
from octa_monai.bundle import run_config
from octa_monai.io.models import Model
from octa_monai.vessels.grid import PixelSize
from octa_monai.vessels.segmentation import (
    CAPILLARIES,
    RETINA,
    choose_segmenter,
    load_segmenter,
    to_mask,
)

CONFIGS = Path(vessels.__file__).with_name("configs")


class Segmenter:
    """Loads a model once, for any number of images. Without one, each image gets the shipped one it suits."""

    def __init__(self, model: str | Path | Model | None = None, *, device: str | None = None) -> None:
        self.model, self.device = None if model is None else load_segmenter(model), device

    def __call__(self, image: np.ndarray, spacing: PixelSize | None) -> tuple[np.ndarray, dict[str, Any]]:
        """The mask, and what a record says of the model."""
        model = self.model or load_segmenter(choose_segmenter(image, spacing))
        (evaluator,) = run_config(
            [CONFIGS / "inference.json"],
            "evaluator",
            images=[{"image": torch.from_numpy(image)[None, None]}],
            spacing=spacing,
            network=model.network,
            device_name=self.device,
        )
        names = (path.name for path in (RETINA, CAPILLARIES) if load_segmenter(path).sha256 == model.sha256)
        mask = to_mask(evaluator.state.output["pred"][0, 0].cpu().numpy(), model)
        return mask, {"name": next(names, "own"), "sha256": model.sha256}
