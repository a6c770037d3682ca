"""CNR, MSR and small-vessel Dice as MONAI metrics, for `monai.handlers.IgniteMetricHandler`."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from monai.metrics import CumulativeIterationMetric

from octa_monai.errors import OctaError, check_choice
from octa_monai.metrics.boxes import box_map, propose_boxes
from octa_monai.metrics.contrast import defined_mean, reference_regions, region_scores
from octa_monai.metrics.overlap import small_vessel_dice


class ImageMetric(CumulativeIterationMetric):
    """One score for each image of a (batch, 1, height, width) prediction; undefined ones are left out."""

    @abstractmethod
    def score(self, image: np.ndarray, y: np.ndarray) -> float:
        """Score a (height, width) image given its (channel, height, width) `y`."""

    def _compute_tensor(self, y_pred: torch.Tensor, y: torch.Tensor | None = None, **_: Any) -> torch.Tensor:
        if y is None or y_pred.ndim != 4 or y_pred.shape[1] != 1 or y.shape[2:] != y_pred.shape[2:]:
            raise OctaError(
                f"{self} needs a (batch, 1, height, width) prediction and a y of that height and width, "
                f"but got {tuple(y_pred.shape)} and {None if y is None else tuple(y.shape)}"
            )
        pairs = zip(y_pred.float().cpu().numpy(), y.float().cpu().numpy(), strict=True)
        return torch.tensor([[self.score(image[0], other)] for image, other in pairs], device=y_pred.device)

    def aggregate(self) -> torch.Tensor:
        """The mean over the images so far. MONAI's own reduction would turn "undefined" into 0."""
        scores = self.get_buffer()
        return torch.tensor(math.nan) if scores is None else scores.nanmean()


class RegionMetric(ImageMetric):
    """A score averaged over the ROIs of each B-scan.

    `regions` says what `y` is: "boxes", a label map from `box_map`; "raw", the raw B-scan, from
    which boxes are proposed; or "reference", the true B-scan, which is thresholded (ICENet's protocol).
    """

    column: int

    def __init__(self, *, regions: str = "boxes") -> None:
        super().__init__()
        check_choice("regions", regions, ["boxes", "raw", "reference"])
        self.regions = regions

    def score(self, image: np.ndarray, y: np.ndarray) -> float:
        if self.regions == "raw":
            y = box_map(propose_boxes(y[0]), image.shape)
        elif self.regions == "reference":
            y = reference_regions(y[0])
        return defined_mean(region_scores(image, y)[:, self.column])


class CNRMetric(RegionMetric):
    """Contrast-to-noise ratio."""

    column = 0


class MSRMetric(RegionMetric):
    """Mean-to-standard-deviation ratio."""

    column = 1


class SmallVesselDiceMetric(ImageMetric):
    """Dice of binary masks over vessels under `diameter`, in the unit of `spacing`."""

    def __init__(self, *, diameter: float, spacing: tuple[float, float] = (1, 1)) -> None:
        super().__init__()
        self.diameter, self.spacing = diameter, spacing

    def score(self, image: np.ndarray, y: np.ndarray) -> float:
        return small_vessel_dice(image, y[0], diameter=self.diameter, spacing=self.spacing)
