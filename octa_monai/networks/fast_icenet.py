"""The network of ICENet's `fast` preset: compact U-Nets on the statistics of the repeats."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from octa_monai.denoising.noise import local_mean
from octa_monai.networks.across_positions import AcrossPositions
from octa_monai.networks.compact import CompactUNet
from octa_monai.networks.repeat_statistics import position_maps, repeat_statistics, without_hot_pixels


class FastICENet(nn.Module):
    """Maps (batch, repeat, depth, A-line) linear amplitudes to a (batch, 1, depth, A-line) angiogram.

    It takes any size and any number of repeats from 2. Scaling the input scales the output, and repeats
    that do not differ give 0. One U-Net sees the positions on either side as well. Another sees the one
    position, and serves where none of them is to be used, or without the two further inputs.

    Inputs:
        adjacent: (batch, 6 * reach, depth, A-line), the `position_maps` of the positions before and after.
        related: (batch, 2 * reach), how alike each of those is to this one; 0 for one that is not to be used.
        interpolated: (batch, 1), 1 where amplitudes were shifted by fractions of a pixel; by default 0.

    Args:
        widths: channels of the three levels of the U-Net for one position.
        ive: whether intra-view enhancement follows.
        reach: how many positions on either side it can use.
    """

    OPTIONS = ("widths", "ive", "reach")

    def __init__(self, *, widths: Sequence[int] = (48, 48, 64), ive: bool = False, reach: int = 0) -> None:
        super().__init__()
        self.widths, self.ive, self.reach = list(widths), ive, reach
        self.unet = CompactUNet(6, 3, widths, conditions=2)
        self.enhance: nn.Module | None = None
        if ive:
            from octa_monai.networks.ive import IntraViewEnhancement  # timm takes seconds to import

            self.enhance = IntraViewEnhancement()
        self.across = AcrossPositions(reach) if reach else None

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Weights made without IVE, or for one position, may start a network that has more."""
        fresh = {name: value for name, value in self.state_dict().items() if not name.startswith("unet.")}
        return super().load_state_dict({**fresh, **state_dict}, strict, assign)

    def forward(
        self,
        frames: Tensor,
        adjacent: Tensor | None = None,
        related: Tensor | None = None,
        interpolated: Tensor | None = None,
    ) -> Tensor:
        frames = without_hot_pixels(frames)
        inverse = 2 / torch.ones_like(frames[:, :, 0, 0]).sum(dim=1, keepdim=True)  # 2 / repeats
        repeats = torch.cat([inverse, inverse.square()], dim=1)
        flow = self._estimate(frames, repeats, adjacent, related, interpolated)
        if self.enhance is not None:
            level = repeat_statistics(frames)[1].mean(dim=[1, 2, 3], keepdim=True)
            # A hidden position has no repeats to take it from.
            level = torch.where(level > 0, level, flow.detach().abs().mean(dim=[1, 2, 3], keepdim=True))
            flow = self.enhance(flow / level.clamp(min=1e-20)) * level
        return flow if self.training else flow.clamp(min=0)

    def _estimate(
        self,
        frames: Tensor,
        repeats: Tensor,
        adjacent: Tensor | None,
        related: Tensor | None,
        interpolated: Tensor | None,
    ) -> Tensor:
        if self.across is None or adjacent is None or related is None:
            return self._alone(frames, repeats)
        used = (related > 0).any(dim=1)[:, None, None, None]
        if not _may_hold(used):
            return self._alone(frames, repeats)
        flow = self.across(position_maps(frames), adjacent, related, repeats)
        if interpolated is not None and _may_hold(interpolated > 0):
            # Only the one position's speckle shows how much false flow interpolation has left.
            false = local_mean(local_mean(flow - self._alone(frames, repeats), 7), 7).clamp(min=0)
            flow = flow - interpolated[:, :, None, None] * false
        return torch.where(used, flow, self._alone(frames, repeats)) if _may_hold(~used) else flow

    def _alone(self, frames: Tensor, repeats: Tensor) -> Tensor:
        statistics, smooth = repeat_statistics(frames)
        maps = self.unet(statistics, repeats)
        return _with_speckle(smooth + maps[:, :1], maps[:, 1:], frames.mean(dim=1, keepdim=True), smooth)


def _with_speckle(flow: Tensor, strengths: Tensor, mean: Tensor, smooth: Tensor) -> Tensor:
    """Amplitude changes less on a dark speckle than on a bright one.

    That is a product, pixel by pixel, which convolutions learn poorly, so they only give its `strengths`.
    """
    brightness = mean / torch.maximum(flow, 0.3 * smooth).detach().clamp(min=1e-20)
    dark = torch.exp(-(brightness / 2).clamp(max=8).square()) - 0.3
    bright = torch.tanh(brightness / 4) - 0.6
    return flow + strengths[:, :1] * dark + strengths[:, 1:] * bright


def _may_hold(condition: Tensor) -> bool:
    """Whether any is true. An export serves inputs yet to come, so there it always may be."""
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a bare test)
        if torch.compiler.is_exporting():
            return True
    return bool(condition.any())
