"""The safe mode of `denoise`: a fixed blur, which cannot invent anything."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class PlainAverage(nn.Module):
    """A Gaussian mean over the visible B-scans of a window and their 3x3 neighbourhoods.

    It is called like `CompactSoad`. It knows nothing of its error, so that channel is NaN.
    """

    window = 9

    def forward(self, image: Tensor, visible: Tensor, noise: Tensor | None = None) -> Tensor:
        distance = torch.arange(self.window, device=image.device) - self.window // 2
        weights = (-distance.square() / 1.5).masked_fill(visible == 0, -1e4).softmax(1)
        mean = (image * weights[:, :, None, None]).sum(1, keepdim=True)
        taps = image.new_tensor([0.25, 0.5, 0.25])
        mean = F.conv2d(F.pad(mean, [1, 1, 1, 1], mode="replicate"), torch.outer(taps, taps)[None, None])
        return torch.cat([mean, torch.full_like(mean, torch.nan)], 1)
