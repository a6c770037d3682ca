"""The network of ICENet's `fast` preset: a compact U-Net on the statistics of the repeats."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from octa_monai.networks.compact import CompactUNet
from octa_monai.networks.repeat_statistics import box_blur, repeat_statistics, without_hot_pixels


def restore_contrast(flow: Tensor, share: float = 0.12) -> Tensor:
    """Raise what stands out from its surroundings by `share` of its height.

    The estimate of least error hedges between vessel and tissue, which dims small vessels. This share
    centres the vessel gain on 1 over simulated scanners.
    """
    padded = F.pad(flow, [6, 6, 6, 6], mode="replicate")
    surroundings = F.avg_pool2d(F.avg_pool2d(padded, (13, 1), stride=1), (1, 13), stride=1)
    return flow + share * (box_blur(flow) - surroundings).clamp(min=0)


class FastICENet(nn.Module):
    """Maps (batch, repeat, depth, A-line) linear amplitudes to a (batch, 1, depth, A-line) angiogram.

    It takes any size and any number of repeats from 2. Scaling the input scales the output, and repeats
    that do not differ give 0.

    Args:
        widths: channels of the U-Net's three levels.
        ive: whether intra-view enhancement follows the U-Net.
    """

    OPTIONS = ("widths", "ive")

    def __init__(self, *, widths: Sequence[int] = (48, 48, 64), ive: bool = False) -> None:
        super().__init__()
        self.widths, self.ive = list(widths), ive
        self.unet = CompactUNet(6, 3, widths, conditions=2)
        self.enhance: nn.Module | None = None
        if ive:
            from octa_monai.networks.ive import IntraViewEnhancement  # timm takes seconds to import

            self.enhance = IntraViewEnhancement()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Weights made without IVE, like the shipped ones, may start a network that has it."""
        fresh = {name: value for name, value in self.state_dict().items() if name.startswith("enhance.")}
        return super().load_state_dict({**fresh, **state_dict}, strict, assign)

    def forward(self, frames: Tensor) -> Tensor:
        frames = without_hot_pixels(frames)
        statistics, smooth = repeat_statistics(frames)
        inverse = 2 / torch.ones_like(frames[:, :, 0, 0]).sum(dim=1, keepdim=True)  # 2 / repeats
        maps = self.unet(statistics, torch.cat([inverse, inverse.square()], dim=1))
        flow = smooth + maps[:, :1]
        # Amplitude changes less on a dark speckle than on a bright one. That is a product, pixel by pixel,
        # which convolutions learn poorly, so they only say how strongly it applies.
        unit = torch.maximum(flow, 0.3 * smooth).detach().clamp(min=1e-20)
        brightness = frames.mean(dim=1, keepdim=True) / unit
        dark = torch.exp(-(brightness / 2).clamp(max=8).square()) - 0.3
        bright = torch.tanh(brightness / 4) - 0.6
        flow = flow + maps[:, 1:2] * dark + maps[:, 2:] * bright
        if self.enhance is not None:
            level = smooth.mean(dim=[1, 2, 3], keepdim=True)
            flow = self.enhance(flow / level.clamp(min=1e-20)) * level
        return flow if self.training else restore_contrast(flow.clamp(min=0))
