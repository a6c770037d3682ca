"""Pairs of noisy and clean tiles made from the user's own volume, to fit the use of the centre B-scan.

A B-scan cannot be its own target. So the network's present estimate stands in for the truth, and gets
new noise of the volume's own kind. Detail as large as the estimate's doubt is added to it, and stray
tubes too: without them each round would teach the network a smoother world.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from octa_monai.data.soad.tiles import Tiles
from octa_monai.denoising.noise import blind_gap
from octa_monai.simulation.fields import correlated_noise
from octa_monai.simulation.noise_model import fit_noise
from octa_monai.simulation.tubes import crossing_tubes, stray_tubes
from octa_monai.transforms.blind_slice import hide_centre

_MOST_TILES, _COPIES = 8, 2
_DETAIL, _DETAIL_GRAIN = 0.7, (0, 0.8, 1, 1)
_TUBES_PER_VOXEL = 8e-5
_BUSY = 0.1  # tubes are rarer where adjacent B-scans explain less than this share of the variance


@torch.no_grad()
def rehearse(
    rng: np.random.Generator, network: nn.Module, tiles: Tiles, *, window: int, pixels: int
) -> Tiles:
    """Enough pairs to cut patches of `pixels` in all with little repetition."""
    count = 1 + pixels // (_COPIES * tiles.noisy[0, window - 1 :].numel())
    chosen = np.sort(rng.permutation(np.unique(tiles.centres[:, 0]))[: min(count, _MOST_TILES)])
    noisy, clean, origins = [], [], []
    for group in tiles.by_volume(chosen):
        real, usable, signature = tiles.noisy[group], tiles.usable[group], tiles.noise[group[0]]
        estimate, error = _estimates(network, tiles, group, window, gap=0)
        every = 2 if usable[:, ::2].any() else 1  # half of the B-scans are enough to learn the noise from
        seen = usable[:, ::every]
        blind = _estimates(network, tiles, group, window, gap=blind_gap(signature), every=every)
        guess, miss, voxels = (values[seen] for values in (*blind, real[:, ::every]))
        plausible = [_plausible(rng, estimate, error) for _ in range(_COPIES)]
        sample = (plausible[0][:3], usable[:3])
        model = fit_noise(rng, noisy=voxels, blind=(guess, miss), clean=sample, signature=signature)
        # A network that is shown tubes in bare speckle learns to find some in the real speckle too.
        busy = min(1.0, float((guess.var() / voxels.var()).nan_to_num()) / _BUSY)
        for scene in plausible:
            tubes = torch.stack(
                [
                    _tubes(rng, tile[shown].std(), tile.shape, busy)
                    for tile, shown in zip(real, usable, strict=True)
                ]
            )
            speckled = torch.from_numpy(rng.random((len(group), 1, 1, 1)) < 0.3).to(real.device)
            noisy.append(model.corrupt(rng, scene + tubes * speckled) + tubes * ~speckled)
            clean.append(scene + tubes)
            origins += group.tolist()
    centres = [
        (row, centre)
        for row, tile in enumerate(origins)
        for centre in tiles.centres[tiles.centres[:, 0] == tile, 1]
    ]
    return Tiles(
        torch.cat(noisy), torch.cat(clean), tiles.usable[origins], tiles.noise[origins], np.array(centres)
    )


def _estimates(
    network: nn.Module, tiles: Tiles, group: np.ndarray, window: int, *, gap: int, every: int = 1
) -> tuple[Tensor, ...]:
    """The estimate and its error for `every` so many B-scans, with `gap` B-scans hidden around each."""
    half, results = window // 2, []
    for tile in group:
        image = F.pad(tiles.noisy[tile], [0, 0, 0, 0, half, half]).unfold(0, window, 1).permute(0, 3, 1, 2)
        visible = hide_centre(F.pad(tiles.usable[tile].float(), [half, half]).unfold(0, window, 1), gap)
        noise = tiles.noise[tile].expand(len(image), -1)
        given = (values[::every].to(image.device) for values in (image, visible, noise))
        passes = zip(*(values.split(8) for values in given), strict=True)
        results.append(torch.cat([network(*inputs) for inputs in passes]))
    return torch.stack(results).clamp_(min=0).unbind(2)


def _plausible(rng: np.random.Generator, estimate: Tensor, error: Tensor) -> Tensor:
    detail = torch.from_numpy(correlated_noise(rng, estimate.shape, _DETAIL_GRAIN)).to(estimate.device)
    return detail.mul_(_DETAIL * error).add_(estimate).clamp_(min=0)


def _tubes(rng: np.random.Generator, spread: Tensor, shape: torch.Size, share: float) -> Tensor:
    count = round(share * _TUBES_PER_VOXEL * shape.numel())
    tubes = np.maximum(stray_tubes(rng, shape, count), crossing_tubes(rng, shape, count))
    return torch.from_numpy(tubes).to(spread.device) * spread.nan_to_num() * rng.uniform(1.5, 4)
