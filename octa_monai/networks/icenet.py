"""ICENet as published (Zeng et al., MICCAI 2025): Swin-Unet, then intra-view enhancement."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from octa_monai.errors import OctaError
from octa_monai.networks.ive import RESNET_18, IntraViewEnhancement
from octa_monai.networks.pretrained import pretrained_model
from octa_monai.networks.swin_unet import SWIN_TINY, SwinUnet


class ICENet(nn.Module):
    """Maps (batch, repeats, depth, A-line) linear amplitudes to a (batch, 1, depth, A-line) angiogram.

    The result is in the units of the input, whatever they are.

    Args:
        repeats: how many B-scans go in.
        size: the (depth, A-line) grid that they are resized to, in multiples of 32.
        ive: whether intra-view enhancement follows the Swin-Unet.
    """

    OPTIONS = ("repeats", "size", "ive")

    def __init__(self, *, repeats: int = 4, size: Sequence[int] = (896, 896), ive: bool = True) -> None:
        super().__init__()
        if len(size) != 2 or any(side < 64 or side % 32 for side in size):
            raise OctaError(f"size is {size}, but must be two multiples of 32, from 64 up")
        self.repeats, self.size, self.ive = repeats, list(size), ive
        self.backbone = SwinUnet(repeats, size)
        self.enhance = IntraViewEnhancement() if ive else nn.Identity()
        self._start_on_differences()

    @torch.no_grad()
    def _start_on_differences(self) -> None:
        """Let the patch embedding begin blind to static speckle, and the output begin at the mean level."""
        filters, output = self.backbone.embed.get_parameter("proj.weight"), self.backbone.head[-1]
        filters.sub_(filters.mean(dim=1, keepdim=True))
        # Against a bias of this size, layer norm leaves the strength of the differences readable.
        nn.init.normal_(self.backbone.embed.get_parameter("proj.bias"), std=1.0)
        nn.init.normal_(output.get_parameter("weight"), std=0.01)
        nn.init.ones_(output.get_parameter("bias"))

    @torch.jit.unused
    def load_pretrained(self, swin: str | Path | None = None, resnet: str | Path | None = None) -> None:
        """Start the encoders from ImageNet weights: the given files, or else the hub's."""
        self.backbone.start_from(pretrained_model(SWIN_TINY, swin, flag="--swin-weights"))
        if isinstance(self.enhance, IntraViewEnhancement):
            encoder = pretrained_model(RESNET_18, resnet, flag="--resnet-weights", in_chans=1, num_classes=0)
            self.enhance.encoder.load_state_dict(encoder.state_dict())

    def forward(self, frames: Tensor) -> Tensor:
        level = (frames[:, 1:] - frames[:, :-1]).abs().mean(dim=[1, 2, 3], keepdim=True)
        resized = F.interpolate(frames / level.clamp(min=1e-20), self.size, mode="bilinear")
        flow = self.enhance(self.backbone(resized))
        flow = F.interpolate(flow, [frames.shape[2], frames.shape[3]], mode="bilinear") * level
        return flow if self.training else flow.clamp(min=0)
