"""The 3D U-Net that finds vessels in a volume."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from octa_monai.devices import has_fast_bfloat16, laid_out

CUBE, PLANE = (3, 3, 3), (1, 3, 3)
FEATURES = 12
BRIGHTEST = 16  # a hot voxel must not outweigh all that is around it
LEAST_SPREAD = 5e-4  # of the root of the brightness; finer than any stored volume's steps


def in_cells(volume: Tensor) -> Tensor:
    """(batch, channel, ...) volumes with even sides, at half the size, with 2x2x2 cells as channels."""
    batch, channels, *sides = volume.shape
    cells = volume.reshape(batch, channels, *(part for side in sides for part in (side // 2, 2)))
    return cells.permute(0, 1, 3, 5, 7, 2, 4, 6).flatten(1, 4)


def from_cells(cells: Tensor) -> Tensor:
    """The reverse of `in_cells`."""
    batch, _, *sides = cells.shape
    volume = cells.unflatten(1, (-1, 2, 2, 2)).permute(0, 1, 5, 2, 6, 3, 7, 4)
    return volume.reshape(batch, -1, *(2 * side for side in sides))


def _around(values: Tensor, size: int) -> Tensor:
    """The mean of a square of cells within the B-scan, for one channel."""
    planes = values[:, 0]
    for box in ((size, 1), (1, size)):
        planes = F.avg_pool2d(planes, box, 1, (box[0] // 2, box[1] // 2), count_include_pad=False)
    return planes[:, None]


def _features(brightness: Tensor) -> Tensor:
    """Each voxel against the tissue and grain around it, so that a dim capillary looks like a bright one."""
    roots = in_cells(brightness.clamp(0, BRIGHTEST).sqrt())
    cell = roots.mean(1, keepdim=True)
    tissue = _around(cell, 5)
    rise = roots - tissue
    # A geometric mean, which a trunk nearby hardly lifts.
    grain = _around((rise.abs().mean(1, keepdim=True) + LEAST_SPREAD).log(), 7)
    contrast = (rise.abs() / grain.exp()).log1p_().copysign_(rise)
    return torch.cat([contrast, 3 * cell - 1, 3 * tissue - 1, 8 * (cell - tissue), grain / 2 + 2], 1)


def _convolution(source: int, target: int, size: tuple[int, int, int]) -> nn.Conv3d:
    return nn.Conv3d(source, target, size, padding=(size[0] // 2, size[1] // 2, size[2] // 2))


class _Level(nn.Module):
    """Coarsens by `step`, runs the levels below, and adds their answer to what came in."""

    def __init__(
        self, outer: int, width: int, step: int, size: tuple[int, int, int], below: nn.Module
    ) -> None:
        super().__init__()
        self.step, self.below = (step, 2, 2), below
        self.down, self.up = nn.Conv3d(outer, width, self.step, self.step), nn.Conv3d(width, outer, 1)
        self.before, self.after = _convolution(width, width, size), _convolution(width, width, size)

    def forward(self, features: Tensor) -> Tensor:
        rows, depth, width = features.shape[2:]
        padding = [0, width % 2, 0, depth % 2, 0, rows % self.step[0]]
        inner = self.down(F.pad(features, padding) if any(padding) else features)
        inner = self.below(inner + self.before(inner).relu_())
        inner = self.up(inner + self.after(inner).relu_())
        return features + F.interpolate(inner, scale_factor=self.step)[:, :, :rows, :depth, :width]


class TubeNet(nn.Module):
    """From (batch, 1, B-scan, depth, A-line) volumes, from 0 to about 1, to logits `in_cells`.

    The sides must be even. The two channels are the lumen of any vessel, and the axis of a capillary. The
    coarse levels see only along the B-scan, so a block that starts at a multiple of `STRIDE` B-scans needs
    few more around it. `MARGINS` is how far the network sees along each axis.

    Args:
        widths: channels at 1/2, 1/4, 1/8 ... of the resolution.
    """

    OPTIONS = ("widths",)
    STRIDE, MARGINS = 8, (16, 192, 192)

    def __init__(self, widths: Sequence[int] = (32, 48, 64, 64, 64)) -> None:
        super().__init__()
        self.widths, top = list(widths), widths[0]
        self.levels: nn.Module = nn.Identity()
        for level in reversed(range(1, len(widths))):
            step, size = 2 if level <= 2 else 1, CUBE if level == 1 else PLANE
            self.levels = _Level(widths[level - 1], widths[level], step, size, self.levels)
        self.stem, self.head = _convolution(FEATURES, top, CUBE), _convolution(top, 16, CUBE)
        self.before, self.after = _convolution(top, top, CUBE), _convolution(top, top, CUBE)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, brightness: Tensor) -> Tensor:
        features = _features(brightness)
        half = has_fast_bfloat16(features.device)
        with torch.autocast(features.device.type, torch.bfloat16, enabled=half):
            features = self.stem(laid_out(features)).relu_()
            features = self.levels(features + self.before(features).relu_())
            return self.head(features + self.after(features).relu_())
