"""Random crops of labelled and simulated en-face images, for training the segmenter."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from octa_monai.engines.batches import Batch, SeededBatches
from octa_monai.errors import OctaError
from octa_monai.simulation.en_face import (
    add_deep_glow,
    add_dropouts,
    simulate_en_face,
    simulate_faint_bed,
    simulate_noise,
    simulate_texture,
    simulate_tubes,
)
from octa_monai.vessels.grid import fill_from_nearest
from octa_monai.vessels.intensity import normalise

Pair = tuple[np.ndarray, np.ndarray]


def _prepared(image: np.ndarray, mask: np.ndarray) -> Pair:
    return fill_from_nearest(normalise(image)), (mask != 0).astype(np.uint8)


def _empty(image: np.ndarray) -> np.ndarray:
    return np.stack([normalise(image), np.zeros(image.shape, np.float32)])


def whole_images(pairs: Sequence[Pair]) -> list[Batch]:
    """A validation set: each image and its mask as a batch of one."""
    tensors = ([torch.from_numpy(plane)[None, None] for plane in _prepared(*pair)] for pair in pairs)
    return [{"image": image, "label": label} for image, label in tensors]


def unseen_phantoms(count: int) -> list[Pair]:
    """Simulated images of both kinds, from seeds that training never draws."""
    kinds = (simulate_en_face, simulate_faint_bed)
    return [kinds[number % 2](np.random.default_rng([number, 1])) for number in range(count)]


class VesselBatches(SeededBatches):
    """Batches of (1, crop, crop) images and labels. Each group of (image, mask) pairs has an equal share.

    Args:
        simulated: crops in a batch that come from the simulator's first `phantoms` images.
        faint: how many of those images, counted from the last, have a dense and faint capillary bed.
        plain: crops of pure noise or of straight tubes, which otherwise pass for the inside of a wide
            vessel and for motion stripes.
        textured: crops of denoised tissue without vessels, which otherwise passes for a faint bed.
        textures: how many are summed in each such crop.
        dropouts: the share of the simulated crops, of any kind, that have dark B-scans.
        zoomed: labelled crops in a batch that are resampled to another pixel size.
        veiled: labelled crops in a batch that get a deep layer's glow.
        mirrored_steps: crops are mirrored up to this step. Later steps learn the scanner's and the
            labels' own asymmetries, which are worth more than the extra variety.
    """

    def __init__(
        self,
        groups: Sequence[Sequence[Pair]],
        *,
        steps: int,
        batch_size: int,
        crop: int,
        simulated: int,
        phantoms: int,
        faint: int = 0,
        plain: int,
        textured: int = 0,
        textures: int = 1,
        dropouts: float = 0,
        zoomed: int,
        veiled: int,
        mirrored_steps: float,
        seed: int = 0,
    ) -> None:
        super().__init__(steps=steps, seed=seed)
        least = simulated + plain + textured + bool(groups)
        if batch_size < least:
            raise OctaError(f"--batch-size is {batch_size}, but must be at least {least}")
        self.groups = [[_prepared(*pair) for pair in group] for group in groups]
        self.batch_size, self.crop, self.mirrored_steps = batch_size, crop, mirrored_steps
        self.simulated, self.phantoms, self.plain = simulated, phantoms, plain
        self.zoomed, self.veiled, self.faint, self.textured = zoomed, veiled, faint, textured
        self.textures, self.dropouts = textures, dropouts
        self._drawn: dict[int, Pair] = {}

    def draw(self, rng: Generator) -> Batch:
        crops = []
        for _ in range(self.simulated):
            crops.append(self._crop(rng, self._phantom(rng), zoom=rng.random() < 0.3, mirror=True))
        crops += [self._plain(rng) for _ in range(self.plain)]
        for _ in range(self.textured):
            crops.append(
                _empty(np.sum([simulate_texture(rng, size=self.crop) for _ in range(self.textures)], 0))
            )
        for crop in crops if self.dropouts else []:
            if rng.random() < self.dropouts:
                crop[0] = add_dropouts(rng, crop[0], floor=rng.uniform(0, 0.4 if crop[1].any() else 0.95))
        drawn = len(crops)
        for index in range(self.batch_size - drawn):
            group = self.groups[rng.integers(len(self.groups))]
            pair, zoom = group[rng.integers(len(group))], index < self.zoomed
            crops.append(self._crop(rng, pair, zoom=zoom, mirror=zoom or self.step < self.mirrored_steps))
        for crop in crops[drawn + self.zoomed :][: self.veiled]:
            crop[0] = add_deep_glow(rng, crop[0])
        image, label = torch.from_numpy(np.stack(crops, axis=1)[:, :, None])
        return {"image": image, "label": label}

    def _plain(self, rng: Generator) -> np.ndarray:
        if rng.random() < 0.5:
            return np.stack(_prepared(*simulate_tubes(rng, size=self.crop)), dtype=np.float32)
        return _empty(simulate_noise(rng, size=self.crop))

    def _phantom(self, rng: Generator) -> Pair:
        number = int(rng.integers(self.phantoms))
        if number not in self._drawn:
            simulate = simulate_en_face if number < self.phantoms - self.faint else simulate_faint_bed
            image, mask = simulate(np.random.default_rng(number))
            # Some scanners store B-scans, and so motion stripes, as columns.
            self._drawn[number] = _prepared(image, mask) if number % 4 else _prepared(image.T, mask.T)
        return self._drawn[number]

    def _crop(self, rng: Generator, pair: Pair, *, zoom: bool, mirror: bool) -> np.ndarray:
        """A (2, crop, crop) stack of image and label."""
        step = np.exp(rng.uniform(-1.1, 0.45) + rng.uniform(-0.25, 0.25, 2)) if zoom else np.ones(2)
        room = np.maximum(np.array(pair[0].shape) - self.crop * step, 0)
        # Overshooting the range and clipping shows the borders about as often as the middle.
        corner = np.clip(rng.uniform(-self.crop / 3, room + self.crop / 3), 0, room).astype(int)
        if zoom or not room.all():
            size, scale = (self.crop, self.crop), np.diag(step)
            image, label = (
                ndimage.affine_transform(p, scale, corner, size, np.float32, 1, "mirror") for p in pair
            )
        else:
            image, label = (plane[corner[0] :, corner[1] :][: self.crop, : self.crop] for plane in pair)
        gamma, gain = np.exp(rng.normal(0, [0.12, 0.06])).astype(np.float32)
        rows, columns = rng.choice([1, -1], 2) if mirror else (1, 1)
        return np.stack([gain * image**gamma, label], dtype=np.float32)[:, ::rows, ::columns]
