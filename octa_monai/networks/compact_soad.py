"""The network of SOAD's `fast` preset."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from octa_monai.denoising.noise import SIGNATURE_LENGTH
from octa_monai.networks.compact import CompactUNet, cropped


class CompactSoad(nn.Module):
    """Estimates the centre B-scan of a window, and the error of that estimate, from any part of it.

    Inputs:
        image: (batch, window, depth, A-line) in any unit, with the volume's floor at 0.
        visible: (batch, window), 1 for the B-scans that may be used. By default all are.
        noise: (batch, 11), see `noise_signature`. By default that of the volume last fitted.

    The output is (batch, 2, depth, A-line): the estimate and its standard error, in the input's unit.
    """

    OPTIONS: ClassVar = ("window", "widths")
    noise: Tensor
    keeps_empty = True  # far from any signal its result is 0, so `SkipEmpty` may leave that out

    def __init__(self, window: int = 9, widths: Sequence[int] = (48, 64, 96)) -> None:
        super().__init__()
        self.window, self.widths = window, list(widths)
        self.body = CompactUNet(window + 1, 2, widths, conditions=window + SIGNATURE_LENGTH)
        self.register_buffer("noise", torch.zeros(SIGNATURE_LENGTH))

    @torch.jit.unused
    def remember_noise(self, signatures: list[Tensor]) -> None:
        """Keep the mean of the signatures that it is fitted to, for callers that give none."""
        self.noise.copy_(torch.stack(signatures).mean(0))

    def forward(self, image: Tensor, visible: Tensor | None = None, noise: Tensor | None = None) -> Tensor:
        if visible is None:
            visible = image.new_ones(image.shape[0], self.window)
        if noise is None:
            noise = self.noise.expand(image.shape[0], -1)
        # The root evens out speckle. Differences from a float32 base keep half precision from banding.
        root = image.clamp(min=0).sqrt_().flatten(2)
        # With whole vectors of 16 channels, the product and the pooling are several times faster.
        mixing = F.pad(self._mixing(visible), [0, 0, 0, -(self.window + 1) % 16])
        mixed = torch.bmm(root.transpose(1, 2), mixing.transpose(1, 2))
        mixed = mixed.reshape(image.shape[0], image.shape[2], image.shape[3], -1).permute(0, 3, 1, 2)
        features = mixed[:, : self.window + 1]
        base = 4 * features[:, -1:]
        change = self.body(features, torch.cat([1 - visible, 3 * noise], 1)).contiguous()
        step = change[:, :1]
        if not self.training:
            limit = _limit(mixed, self.window)
            step = step.clamp(-limit, limit)
        estimate = base + step
        size, spread = estimate.abs(), torch.add(change[:, 1:], base, alpha=0.05).abs()
        return torch.cat([estimate * size, spread * torch.add(spread, size.detach(), alpha=2)], 1)

    def _mixing(self, visible: Tensor) -> Tensor:
        """(batch, window + 1, window): each B-scan, or its stand-in, less the base; then the base."""
        position = torch.arange(self.window, device=visible.device, dtype=visible.dtype)
        distance = (position[:, None] - position).abs()
        stand_in = visible[:, None] / (distance + 1e-3) ** 3
        stand_in = stand_in / stand_in.sum(2, keepdim=True).clamp(min=1e-12)
        base = visible[:, None] * torch.exp(-distance[self.window // 2])
        base = base / base.sum(2, keepdim=True).clamp(min=1e-12)
        return torch.cat([stand_in - base, base / 4], 1)


def _limit(features: Tensor, window: int) -> Tensor:
    """Twice the most that any B-scan rises over the base, in 8x8 blocks. Where all agree, nothing changes."""
    height, width = features.shape[2], features.shape[3]
    blocks = F.max_pool2d(features, 9, stride=8, padding=4)[:, :window].amax(1, keepdim=True).clamp(min=0)
    blocks = F.pad(2 * blocks, [0, 1, 0, 1])
    return cropped(F.interpolate(F.max_pool2d(blocks, 2, stride=1), scale_factor=8.0), height, width)
