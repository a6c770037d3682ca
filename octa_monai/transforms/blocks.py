"""Cutting images into square blocks, putting them back, and finding the blocks that look alike."""

from collections.abc import Hashable, Mapping

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform
from torch import Tensor
from torch.nn import functional as F

from octa_monai.errors import OctaError


def partition(images: Tensor, size: int) -> Tensor:
    """(batch, channel, H, W) to (batch, block, channel, size, size), row by row; edges repeat to fill."""
    batch, channels, height, width = images.shape
    rows, columns = (height + size - 1) // size, (width + size - 1) // size
    padded = F.pad(images, [0, columns * size - width, 0, rows * size - height], mode="replicate")
    grid = padded.reshape(batch, channels, rows, size, columns, size).permute(0, 2, 4, 1, 3, 5)
    return grid.reshape(batch, rows * columns, channels, size, size)


def merge(blocks: Tensor, height: int, width: int) -> Tensor:
    """The inverse of `partition` for images of the given size."""
    batch, _, channels, size, _ = blocks.shape
    rows, columns = (height + size - 1) // size, (width + size - 1) // size
    grid = blocks.reshape(batch, rows, columns, channels, size, size).permute(0, 3, 1, 4, 2, 5)
    return grid.reshape(batch, channels, rows * size, columns * size)[:, :, :height, :width]


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """Pick from (batch, block, feature) by (batch, block, match) indices: (batch, block, match, feature)."""
    flat = indices.flatten(1)[:, :, None].expand(-1, -1, values.shape[2])
    return values.gather(1, flat).reshape(indices.shape[0], indices.shape[1], indices.shape[2], -1)


def match_blocks(blocks: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` other blocks of the same image that are nearest to each, nearest first.

    Args:
        blocks: (batch, block, pixel).

    Returns:
        Their indices and their mean squared differences, both (batch, block, count). The choice has no
        gradient; the differences do.
    """
    if blocks.shape[1] <= count:
        raise OctaError(f"matching {count} blocks needs an image of more, not of {blocks.shape[1]}")
    centred = (blocks - blocks.mean(dim=1, keepdim=True)).detach()
    ranking = centred.square().sum(dim=2)[:, None] - 2 * centred @ centred.transpose(1, 2)
    order = torch.arange(blocks.shape[1], device=blocks.device)
    ranking = ranking.masked_fill(order[:, None] == order, float("inf"))
    indices = ranking.topk(count, dim=2, largest=False)[1]
    return indices, (gather(blocks, indices) - blocks[:, :, None]).square().mean(dim=3)


class BlockPartition(Transform):
    """Cut a (channel, H, W) image into (block, channel, size, size)."""

    def __init__(self, size: int = 16) -> None:
        self.size = size

    def __call__(self, data: Tensor) -> Tensor:
        return partition(torch.as_tensor(data)[None], self.size)[0]


class BlockPartitiond(MapTransform):
    """Dictionary twin of `BlockPartition`."""

    def __init__(self, keys: KeysCollection, size: int = 16, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.partition = BlockPartition(size)

    def __call__(self, data: Mapping[Hashable, Tensor]) -> dict[Hashable, Tensor]:
        return {**data, **{key: self.partition(data[key]) for key in self.key_iterator(data)}}
