"""Training batches from many simulated scanners, for the starting weights."""

import numpy as np
import torch
from scipy import ndimage

from octa_monai.data.batches import Batch, SeededBatches
from octa_monai.data.soad.tiles import Tiles, hide_at_random
from octa_monai.denoising.noise import noise_signature
from octa_monai.simulation.fields import correlated_noise, log_uniform
from octa_monai.simulation.flow import random_phantom
from octa_monai.simulation.tubes import stray_tubes

_SHAPE = (32, 96, 128)


class SimulatedBatches(SeededBatches):
    """Windows of `volumes` random phantoms, with the truth as the label; new ones every `refresh` steps."""

    def __init__(
        self,
        *,
        volumes: int,
        window: int,
        batch_size: int,
        patch: int,
        steps: int,
        refresh: int,
        seed: int = 0,
    ) -> None:
        super().__init__(steps=steps, seed=seed)
        self.volumes, self.window, self.batch_size, self.patch = volumes, window, batch_size, patch
        self.refresh, self.held = refresh, dict[int, Tiles]()

    def draw(self, rng: np.random.Generator) -> Batch:
        turn = self.step // self.refresh
        if turn not in self.held:
            self.held.clear()
            self.held[turn] = self._simulate(np.random.default_rng([self.seed, turn, 1]))
        batch = self.held[turn].cut(rng, self.batch_size, window=self.window, patch=self.patch)
        batch["visible"] = hide_at_random(rng, batch["visible"], blind_share=0.25)
        batch["noise"] += torch.from_numpy(rng.normal(0, 0.02, batch["noise"].shape)).float()
        return batch | {"exact": torch.ones(self.batch_size)}

    def _simulate(self, rng: np.random.Generator) -> Tiles:
        noisy, truth = torch.empty(2, self.volumes, *_SHAPE, dtype=torch.float16)
        usable, signatures = torch.ones(self.volumes, _SHAPE[0], dtype=torch.bool), []
        for index in range(self.volumes):
            pair = torch.from_numpy(_training_pair(rng))
            noisy[index], truth[index] = pair
            signatures.append(noise_signature(pair[:1, :16], usable[:1, :16]))
        inner = usable.clone()
        inner[:, : self.window // 2] = inner[:, -(self.window // 2) :] = False
        return Tiles(noisy, truth, usable, torch.stack(signatures), inner.nonzero().numpy())


def _training_pair(rng: np.random.Generator) -> np.ndarray:
    """Noisy and true voxels."""
    if rng.random() < 0.06:
        return _in_units_of_error(_bare_speckle(rng))
    phantom = random_phantom(rng, _SHAPE)
    pair = np.stack([phantom.noisy, phantom.truth])
    if rng.random() < 0.08:  # already well averaged
        pair[0] = pair[1] + rng.random() ** 2 * 0.5 * (pair[0] - pair[1])
    if rng.random() < 0.3:  # what no anatomy foresees must survive too
        pair += stray_tubes(rng, _SHAPE, int(rng.integers(5, 40))) * pair[0].std() * rng.uniform(1.5, 4)
    if rng.random() < 0.15:  # what alignment to whole pixels leaves
        for index, shift in enumerate(rng.uniform(-0.5, 0.5, _SHAPE[0]) * log_uniform(rng, 0.5, 4)):
            pair[:, index] = ndimage.shift(pair[:, index], (0, shift, 0), order=2, mode="nearest")
    pair -= np.quantile(pair[0, ::4], 1e-4) - (rng.random() < 0.1) * rng.random() * pair[1].max()
    return _in_units_of_error(pair.clip(min=0))


def _bare_speckle(rng: np.random.Generator) -> np.ndarray:
    """Coarse grains look like vessels, above all if B-scans share them, and must leave none."""
    grain = rng.uniform(0.5, 2) * rng.uniform(0.7, 1.2, 3) * (rng.choice([0, 0.4, 0.8]), 1, 1)
    noisy = np.hypot(*correlated_noise(rng, (2, rng.choice([1, 1, 2, 3]), *_SHAPE), (0, 0, *grain))).mean(0)
    return np.stack([noisy, np.full_like(noisy, noisy.mean())])


def _in_units_of_error(pair: np.ndarray) -> np.ndarray:
    """That of a plain blur, so that every scanner counts alike."""
    error = np.sqrt(np.mean((ndimage.gaussian_filter(pair[0], 1) - pair[1]) ** 2))
    return pair / np.float32(max(error, 2e-3 * pair.max(), 1e-6))
