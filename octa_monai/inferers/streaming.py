"""A window that slides along the B-scans, of which the network estimates the centre one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.inferers import Inferer, SimpleInferer
from torch import Tensor

from octa_monai.errors import OctaError


def cut_window(
    centre: int, size: int, *, read: Callable[[int], Tensor | None], corrupted: Sequence[bool] | Any
) -> dict[str, Any]:
    """The `size` B-scans around `centre`, as a sample for the transforms of `transforms.blind_slice`.

    `read` gives a B-scan of the volume, or None for one that does not belong in this window.
    `corrupted` has a mark for each B-scan of the volume.
    """
    places = range(centre - size // 2, centre + size // 2 + 1)
    bscans = [read(index) if 0 <= index < len(corrupted) else None for index in places]
    label = bscans[size // 2]
    assert label is not None
    image = label.new_empty(size, *label.shape)
    for slot, bscan in enumerate(bscans):  # several times faster than `torch.stack`, which uses one core
        image[slot] = 0 if bscan is None else bscan
    return {
        "image": image,
        "label": label[None],
        "visible": torch.tensor([float(bscan is not None) for bscan in bscans]),
        "corrupted": torch.tensor(
            [0 <= index < len(corrupted) and bool(corrupted[index]) for index in places]
        ),
    }


class BScanInferer(Inferer):
    """Runs a network that maps a window of B-scans to its centre one.

    It takes (batch, window, depth, A-line) windows, as the bundle streams them from a file. It also takes
    whole (batch, 1, B-scan, depth, A-line) volumes, scaled as the network expects, and slides along them;
    `corrupted` then has (batch, B-scan) marks.

    Args:
        window: how many B-scans go in; by default the network's `window`.
        preprocessing, extra_inputs: for whole volumes, the transform of each window, and its keys that
            follow `image` into the network.
        tiling: the inferer that runs the network on each window.
    """

    def __init__(
        self,
        window: int | None = None,
        *,
        preprocessing: Callable[[dict], dict] | None = None,
        extra_inputs: Sequence[str] = (),
        tiling: Inferer | None = None,
    ) -> None:
        self.window, self.preprocessing, self.extra_inputs = window, preprocessing, extra_inputs
        self.tiling = tiling or SimpleInferer()

    def __call__(  # type: ignore[override]
        self, inputs: Tensor, network: Callable[..., Tensor], *extras: Tensor, corrupted: Tensor | None = None
    ) -> Tensor:
        if inputs.ndim == 4:
            return self.tiling(inputs, network, *extras)
        if inputs.ndim != 5 or inputs.shape[1] != 1:
            raise OctaError(f"volumes are (batch, 1, B-scan, depth, A-line), not {tuple(inputs.shape)}")
        marks = torch.zeros(len(inputs), inputs.shape[2]) if corrupted is None else corrupted
        return torch.stack(
            [self._slide(volume, network, own) for volume, own in zip(inputs[:, 0], marks, strict=True)]
        )

    def _slide(self, volume: Tensor, network: Any, corrupted: Tensor) -> Tensor:
        estimates = []
        for centre in range(len(volume)):
            sample = cut_window(
                centre, self.window or network.window, read=volume.__getitem__, corrupted=corrupted
            )
            sample = self.preprocessing(sample) if self.preprocessing else sample
            # A volume alone has no `noise`, so the network takes the signature that it was fitted to.
            keys = [key for key in ("image", *self.extra_inputs) if key in sample]
            image, *extras = (sample[key][None].to(volume.device) for key in keys)
            estimates.append(self.tiling(image, network, *extras)[0])
        return torch.stack(estimates, 1)
