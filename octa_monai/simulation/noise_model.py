"""Noise like that of the user's volume, to lay over pictures whose truth is known."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from octa_monai.denoising.noise import LAGS, noise_signature
from octa_monai.simulation.fields import correlated_noise

_LEVELS, _QUANTILES, _FEWEST = 24, 256, 512
_ADJACENT = slice(0, 3 * len(LAGS), len(LAGS))  # of a signature: the correlation at lag 1 along each axis


@dataclass(frozen=True)
class NoiseModel:
    """A Gaussian copula: any distribution at each brightness, thresholds included, and a grain size.

    Attributes:
        levels: rising brightnesses.
        table: (level, quantile), equally likely stored values, whose mean is that level.
        grain: the blur of the underlying Gaussian noise along each axis, in voxels.
    """

    levels: Tensor
    table: Tensor
    grain: np.ndarray

    def corrupt(self, rng: np.random.Generator, clean: Tensor) -> Tensor:
        """Noisy voxels whose expectation is `clean`, (tile, B-scan, depth, A-line)."""
        gaussian = torch.from_numpy(correlated_noise(rng, clean.shape, (0, *self.grain))).to(clean.device)
        quantile = (torch.special.ndtr(gaussian) * _QUANTILES).long().clamp_(max=_QUANTILES - 1)
        within = clean.clamp(self.levels[0], self.levels[-1])
        upper = torch.bucketize(within, self.levels).clamp_(1, len(self.levels) - 1)
        low, high = self.levels[upper - 1], self.levels[upper]
        share = (within - low) / (high - low).clamp_(min=1e-12)
        values = self.table[upper - 1, quantile].lerp_(self.table[upper, quantile], share)
        # Past the levels seen, the noise keeps its relative size.
        return values * (clean / within.clamp_(min=1e-12))


def fit_noise(
    rng: np.random.Generator,
    *,
    noisy: Tensor,
    blind: tuple[Tensor, Tensor],
    clean: tuple[Tensor, Tensor],
    signature: Tensor,
) -> NoiseModel:
    """Learn the distributions from `noisy` voxels and `blind` estimates of them with their errors.

    The grain is then set so that `clean` tiles (with their usable B-scans) show the volume's own
    `signature` under this noise.
    """
    levels, table = _distributions(*(values.flatten().cpu().numpy() for values in (noisy, *blind)))
    levels, table = levels.to(noisy.device), table.to(noisy.device)
    wanted, (scene, usable) = signature[_ADJACENT].numpy(), clean
    likeness = wanted.clip(0, 0.97)
    for _ in range(4):
        model = NoiseModel(levels, table, _grain(likeness))
        shown = noise_signature(model.corrupt(rng, scene), usable.to(scene.device))[_ADJACENT].numpy()
        likeness = (likeness + wanted - shown).clip(0, 0.97)
    return NoiseModel(levels, table, _grain(likeness))


def _grain(likeness: np.ndarray) -> np.ndarray:
    """The Gaussian blur that gives white noise this correlation between adjacent voxels."""
    sigmas, offsets = np.geomspace(0.2, 3, 64), np.arange(-9, 10)
    kernels = np.exp(-0.5 * (offsets / sigmas[:, None]) ** 2)
    return np.interp(likeness, (kernels[:, 1:] * kernels[:, :-1]).sum(1) / (kernels**2).sum(1), sigmas)


def _distributions(noisy: np.ndarray, blind: np.ndarray, error: np.ndarray) -> tuple[Tensor, Tensor]:
    order = np.argsort(blind, kind="stable")
    noisy, blind = noisy[order].clip(min=0), blind[order].clip(min=0)
    edges = [0]
    for edge in np.searchsorted(blind, np.linspace(0, np.sqrt(blind[-1]), _LEVELS + 1)[1:-1] ** 2):
        if edge - edges[-1] >= _FEWEST and len(noisy) - edge >= _FEWEST:
            edges.append(edge)
    rows = []
    for values, misses in zip(np.split(noisy, edges[1:]), np.split(error[order], edges[1:]), strict=True):
        ranks = (np.arange(16 * _QUANTILES) + 0.5) * len(values) / (16 * _QUANTILES)
        fine = np.sort(values)[ranks.astype(int)]
        # Part of the spread is the estimate's own miss. A power narrows it and leaves zeros at zero.
        share = np.sqrt(np.clip(1 - np.mean(misses**2) / (values.var() + 1e-12), 0.4, 1))
        row = fine.reshape(_QUANTILES, -1).mean(1) ** share
        rows.append((row * values.mean() / (row.mean() + 1e-12)).astype(np.float32))
    table = torch.from_numpy(np.array(sorted(rows if len(rows) > 1 else 2 * rows, key=np.mean)))
    return table.mean(1), table
