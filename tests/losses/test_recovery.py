import math

import pytest
import torch

from octa_monai.losses.recovery import EstimateLoss, WeightedRecoveryLoss


def test_weighted_loss_by_hand_with_no_gradient_through_the_weight():
    prediction = torch.tensor([0.125, 1.5]).reshape(1, 1, 1, 2).requires_grad_()
    loss = WeightedRecoveryLoss()(prediction, torch.tensor([1.0, 0.0]).reshape(1, 1, 1, 2))
    weights = 100 * 0.5 + 1 + 0.5, 100 * 1 + 0 + 0.5
    assert loss.item() == pytest.approx(weights[0] * 0.875**2 + weights[1] * 1.5**2)
    loss.backward()
    assert prediction.grad.flatten().tolist() == pytest.approx(
        [-2 * weights[0] * 0.875, 2 * weights[1] * 1.5]
    )


def test_without_the_weight_it_is_the_summed_squared_error():
    assert WeightedRecoveryLoss(weighted=False)(torch.zeros(3, 1, 2, 2), torch.full((3, 1, 2, 2), 2.0)) == 16


def test_estimate_loss_is_least_at_the_mean_and_the_true_spread():
    target = 5 + 2 * torch.randn(1, 1, 200, 200, generator=torch.Generator().manual_seed(0))

    def loss(estimate, error, exact=1.0):
        prediction = torch.tensor([estimate, error]).reshape(1, 2, 1, 1).expand(1, 2, 200, 200)
        return EstimateLoss()(prediction, target, torch.tensor([exact])).item()

    assert loss(5.0, 2.0) < min(loss(4.8, 2.0), loss(5.2, 2.0), loss(5.0, 1.8), loss(5.0, 2.2))
    assert loss(5.0, 99.0, exact=0.0) == pytest.approx(math.sqrt(4.01), rel=0.02)
