import numpy as np
import pytest
import torch

from octa_monai.errors import OctaError
from octa_monai.losses.gmse import GMSELoss


def test_equation_two():
    loss = GMSELoss(q=0.5, epsilon=0)(torch.tensor([3.0, 1.0]), torch.tensor([0.0, 6.0]))
    assert loss.item() == pytest.approx(((3 - 1) / 0.5 + (5 - 1) / 0.5) / 2)


@pytest.mark.parametrize(("q", "share"), [(1, 1), (0.7, 0.82)])
def test_the_optimum_under_exponential_labels(q, share):
    labels = torch.from_numpy(-np.log(np.linspace(0, 1, 4002)[1:-1]))
    best = min(np.arange(0.5, 1.2, 0.01), key=lambda guess: GMSELoss(q=q)(torch.tensor(guess), labels))
    assert best == pytest.approx(share, abs=0.015)


def test_q_is_checked():
    with pytest.raises(OctaError, match="q is 0"):
        GMSELoss(q=0)
