"""The embedded-Gaussian non-local block of Wang et al., CVPR 2018."""

from torch import Tensor, nn
from torch.nn import functional as F


class NonLocalBlock(nn.Module):
    """Adds to each pixel a mean of all pixels, weighted by likeness. It starts as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        inner = channels // 2
        self.query, self.key, self.value = (nn.Conv2d(channels, inner, 1) for _ in range(3))
        self.out, self.norm = nn.Conv2d(inner, channels, 1), nn.BatchNorm2d(channels)
        nn.init.zeros_(self.norm.weight)

    def forward(self, features: Tensor) -> Tensor:
        query = self.query(features)
        key, value = F.max_pool2d(self.key(features), 2), F.max_pool2d(self.value(features), 2)
        # The fused kernel never holds the pixels-by-pixels matrix; the logits are not scaled.
        mixed = F.scaled_dot_product_attention(_tokens(query), _tokens(key), _tokens(value), scale=1.0)
        return features + self.norm(self.out(mixed.squeeze(1).transpose(1, 2).reshape(query.shape)))


def _tokens(features: Tensor) -> Tensor:
    return features.flatten(2).transpose(1, 2).contiguous().unsqueeze(1)
