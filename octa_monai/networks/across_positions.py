"""The part of ICENet's `fast` preset that looks at the positions on either side."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from octa_monai.denoising.noise import local_mean
from octa_monai.networks.compact import CompactUNet


class AcrossPositions(nn.Module):
    """Estimates a position's flow from the raw statistics of all, before any of them has been smoothed.

    A capillary too faint for one B-scan is lost from that B-scan's estimate for good, so estimates of
    the adjacent positions would not do. What is chance at one position, the speckle of its tissue and
    how much that tissue trembled, is averaged out.
    """

    def __init__(self, reach: int, widths: Sequence[int] = (48, 64, 96)) -> None:
        super().__init__()
        self.reach = reach
        self.body = CompactUNet(2 * (2 * reach + 1) + 2, 1, widths, conditions=4 * reach + 3)

    def forward(self, own: Tensor, adjacent: Tensor, related: Tensor, repeats: Tensor) -> Tensor:
        """The (batch, 1, depth, A-line) flow.

        Args:
            own: the `position_maps` of this position. If all are 0 it is hidden, as in a fit.
            adjacent, related: as for `FastICENet`.
            repeats: (batch, 2), which says how many repeats the maps are of.
        """
        half, used = self.reach, (related > 0).to(own.dtype)
        centre = (own[:, 2].flatten(1).amax(1, keepdim=True) > 0).to(own.dtype)
        shown = torch.cat([used[:, :half], centre, used[:, half:]], dim=1)
        maps = torch.cat([adjacent[:, : 3 * half], own, adjacent[:, 3 * half :]], dim=1)
        # The root evens out speckle. Differences from a float32 base keep half precision from banding.
        spreads = (1.25 * maps[:, 1::3]).sqrt()  # on about the scale of OMAG
        nearness = shown * torch.exp(-torch.arange(-half, half + 1, device=own.device).abs())
        nearness = (nearness / nearness.sum(1, keepdim=True).clamp(min=1e-12))[:, :, None, None]
        base = (spreads * nearness).sum(1, keepdim=True)
        # Slow blood changes less between adjacent repeats than over all of them.
        slowness = (maps[:, 0::3].sqrt() * nearness).sum(1, keepdim=True) - base
        level = local_mean(base, 5).clamp(min=1e-10)
        brightness = level * (torch.tanh(maps[:, 2::3] / (5 * level.square())) - 0.6)
        each = torch.cat([spreads - base, brightness], dim=1) * shown.repeat(1, 2)[:, :, None, None]
        features = torch.cat([each, base / 4, 4 * slowness], dim=1)
        root = base + self.body(features, torch.cat([1 - shown, 2 * related, repeats], dim=1))
        return root * root.abs()
