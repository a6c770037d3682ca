"""Intra-view enhancement (Zeng et al., MICCAI 2025): each block is redrawn with the help of its likes."""

import timm
import torch
from torch import Tensor, nn

from octa_monai.transforms.blocks import gather, match_blocks, merge, partition

RESNET_18 = "resnet18.a1_in1k"
BLOCK_SIZE = 16


class IntraViewEnhancement(nn.Module):
    """Adds to every 16x16 block of a (batch, 1, H, W) image a correction decoded from its best matches.

    Args:
        matches: how many other blocks each block draws on.
    """

    def __init__(self, *, matches: int = 4) -> None:
        super().__init__()
        self.matches, self.block_size = matches, BLOCK_SIZE
        self.encoder = timm.create_model(RESNET_18, in_chans=1, num_classes=0)
        layers: list[nn.Module] = [nn.Conv2d(512 * (matches + 1) + matches, 256, 1)]
        for width in (256, 128, 64, 32):
            layers += [nn.GELU(), nn.ConvTranspose2d(width, width // 2, 2, 2)]
        output = nn.Conv2d(16, 1, 3, padding=1)
        # Small, so that the correction starts near nothing and gradients still pass.
        output.weight.data *= 0.1
        nn.init.zeros_(output.get_parameter("bias"))
        self.decoder = nn.Sequential(*layers, nn.GELU(), output)

    def forward(self, image: Tensor) -> Tensor:
        blocks = partition(image, self.block_size)
        indices, errors = match_blocks(blocks.flatten(2), self.matches)
        # ResNet-18 brings a block down to one cell, so a block's similarity maps are 1x1 as well.
        features = self.encoder(blocks.flatten(0, 1)).reshape(blocks.shape[0], blocks.shape[1], -1)
        joined = torch.cat([features, gather(features, indices).flatten(2), 1 / (1 + errors)], dim=2)
        corrections = self.decoder(joined.flatten(0, 1)[:, :, None, None]).reshape(blocks.shape)
        return merge(blocks + corrections, image.shape[2], image.shape[3])
