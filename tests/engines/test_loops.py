import pytest
import torch

from octa_monai.engines.loops import Evaluator, Trainer
from octa_monai.engines.optimizers import OrthogonalMomentum
from octa_monai.errors import OctaError


class Cramped(torch.nn.Linear):
    """Runs out of memory on more than `room` samples."""

    def __init__(self, room):
        torch.manual_seed(0)
        super().__init__(3, 1)
        self.room = room

    def forward(self, batch):
        if len(batch) > self.room:
            raise torch.OutOfMemoryError
        return super().forward(batch)


BATCH = {"image": torch.arange(21.0).reshape(7, 3) / 10, "label": torch.ones(7, 1)}


def trained(room):
    network = Cramped(room)
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    options = {"network": network, "optimizer": optimizer, "loss_function": torch.nn.MSELoss()}
    Trainer(device="cpu", max_epochs=2, train_data_loader=[BATCH] * 2, **options).run()
    return network.weight


def test_training_backs_off_and_learns_the_same():
    torch.testing.assert_close(trained(room=2), trained(room=7))
    with pytest.raises(OctaError, match="--device cpu"):
        trained(room=0)


def test_inference_backs_off_and_gives_the_same():
    evaluator = Evaluator(device="cpu", val_data_loader=[BATCH], network=Cramped(1))
    evaluator.run()
    torch.testing.assert_close(evaluator.state.output["pred"], Cramped(7)(BATCH["image"]))


def test_the_optimizer_steps_alike_along_strong_and_weak_directions():
    weight = torch.nn.Parameter(torch.zeros(3, 4, 1, 1))
    weight.grad = torch.diag(torch.tensor([10.0, 1, 0.1, 0]))[:3, :, None, None]
    OrthogonalMomentum([weight], lr=1).step()
    steps = -weight.detach()[:, :, 0, 0].diagonal() / (0.2 * 4**0.5)
    assert steps.tolist() == pytest.approx([1, 1, 1], abs=0.35)
