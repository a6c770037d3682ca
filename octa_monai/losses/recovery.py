"""Losses for recovering a B-scan."""

import math

import torch
from torch import Tensor, nn


class WeightedRecoveryLoss(nn.Module):
    """SOAD's weighted loss: squared error times `alpha * pred**gamma + target**gamma + 0.5`.

    As in the code behind the paper's tables, and unlike its equation 2, the weight is not squared.
    Errors are summed over each sample. `weighted=False` leaves the plain squared error.
    """

    def __init__(self, alpha: float = 100, gamma: float = 1 / 3, weighted: bool = True) -> None:
        super().__init__()
        self.alpha, self.gamma, self.weighted = alpha, gamma, weighted

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        error = (prediction - target).square()
        if self.weighted:
            brightness = prediction.detach().clamp(0, 1) ** self.gamma
            error = error * (self.alpha * brightness + target.clamp(min=0) ** self.gamma + 0.5)
        return error.flatten(1).sum(1).mean()


class EstimateLoss(nn.Module):
    """The root-mean-square error of each sample, so that hard samples do not drown easy ones.

    The prediction's second channel learns the size of the error, in the samples marked `exact`: those
    whose target is the truth and not another noisy B-scan.
    """

    def __init__(self, error_weight: float = 0.1) -> None:
        super().__init__()
        self.error_weight = error_weight

    def forward(self, prediction: Tensor, target: Tensor, exact: Tensor) -> Tensor:
        miss = prediction[:, :1] - target
        doubt = prediction[:, 1:] - math.sqrt(math.pi / 2) * miss.detach().abs()
        return (_root_mean_square(miss) + self.error_weight * exact * _root_mean_square(doubt)).mean()


def _root_mean_square(values: Tensor) -> Tensor:
    return torch.sqrt(values.square().flatten(1).mean(1) + 1e-2)
