"""Swin-Unet (Cao et al., 2022): Swin-Tiny going down, and its mirror image going up."""

from collections.abc import Sequence

import torch
from timm.models.swin_transformer import SwinTransformer, SwinTransformerStage
from torch import Tensor, nn

SWIN_TINY = "swin_tiny_patch4_window7_224.ms_in1k"
_WIDTH, _DEPTHS, _HEADS = 96, (2, 2, 6, 2), (3, 6, 12, 24)


class PatchExpanding(nn.Module):
    """Trade channels for `factor` times the resolution, on (batch, H, W, channel) tokens."""

    def __init__(self, source: int, target: int, factor: int) -> None:
        super().__init__()
        self.factor, self.target = factor, target
        self.expand, self.norm = nn.Linear(source, factor**2 * target, bias=False), nn.LayerNorm(target)
        # Alike at first for every sub-pixel, or training starts from a chequerboard.
        self.expand.weight.data = self.expand.weight.data[:target].repeat(factor**2, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        batch, height, width, _ = tokens.shape
        cells = self.expand(tokens).reshape(batch, height, width, self.factor, self.factor, self.target)
        return self.norm(
            cells.transpose(2, 3).reshape(batch, height * self.factor, width * self.factor, self.target)
        )


class _UpStage(nn.Module):
    def __init__(self, level: int, size: Sequence[int]) -> None:
        super().__init__()
        width, grid = _WIDTH << level, (size[0] >> (level + 2), size[1] >> (level + 2))
        self.expand, self.join = PatchExpanding(2 * width, width, 2), nn.Linear(2 * width, width)
        self.stage = SwinTransformerStage(
            width,
            width,
            grid,
            _DEPTHS[level],
            downsample=False,
            num_heads=_HEADS[level],
            always_partition=True,
        )

    def forward(self, tokens: Tensor, skip: Tensor) -> Tensor:
        return self.stage(self.join(torch.cat([self.expand(tokens), skip], dim=3)))


class SwinUnet(nn.Module):
    """Maps (batch, in_channels, *size) to (batch, 1, *size); both sides are multiples of 32."""

    def __init__(self, in_channels: int, size: Sequence[int]) -> None:
        super().__init__()
        encoder = SwinTransformer(
            (size[0], size[1]), in_chans=in_channels, num_classes=0, always_partition=True, drop_path_rate=0
        )
        self.embed, self.down, self.norm = encoder.patch_embed, nn.ModuleList(encoder.layers), encoder.norm
        self.up = nn.ModuleList(_UpStage(level, size) for level in (2, 1, 0))
        self.head = nn.Sequential(
            nn.LayerNorm(_WIDTH), PatchExpanding(_WIDTH, _WIDTH, 4), nn.Linear(_WIDTH, 1)
        )

    def start_from(self, swin_tiny: nn.Module) -> None:
        """Take the encoder, but for the patch embedding, which was made for colours."""
        self.down.load_state_dict(swin_tiny.get_submodule("layers").state_dict())
        self.norm.load_state_dict(swin_tiny.get_submodule("norm").state_dict())

    def forward(self, image: Tensor) -> Tensor:
        tokens = self.embed(image)
        skips: list[Tensor] = []
        for stage in self.down:
            tokens = stage(tokens)
            skips.append(tokens)
        tokens = self.norm(tokens)
        for index, up in enumerate(self.up):
            tokens = up(tokens, skips[2 - index])
        return self.head(tokens).permute(0, 3, 1, 2)
