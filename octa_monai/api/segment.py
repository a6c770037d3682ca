"""The vessel mask of an en-face image, by the segmenter's packaged config."""

from pathlib import Path

import numpy as np
import torch

from octa_monai import vessels
from octa_monai.bundle import run_config
from octa_monai.io.models import Model
from octa_monai.vessels.grid import PixelSize
from octa_monai.vessels.segmentation import THRESHOLD, load_segmenter

CONFIGS = Path(vessels.__file__).with_name("configs")


class Segmenter:
    """Loads a model once, for any number of images."""

    def __init__(self, model: str | Path | Model | None = None, *, device: str | None = None) -> None:
        self.model, self.device = load_segmenter(model), device

    def __call__(self, image: np.ndarray, spacing: PixelSize | None) -> np.ndarray:
        (evaluator,) = run_config(
            [CONFIGS / "inference.json"],
            "evaluator",
            images=[{"image": torch.from_numpy(image)[None, None]}],
            spacing=spacing,
            network=self.model.network,
            device_name=self.device,
        )
        return evaluator.state.output["pred"][0, 0].cpu().numpy() > THRESHOLD
