"""Random crops of labelled and simulated en-face images, for training the segmenter."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from octa_monai.engines.batches import Batch, SeededBatches
from octa_monai.errors import OctaError
from octa_monai.simulation.en_face import add_deep_glow, simulate_en_face, simulate_noise, simulate_tubes
from octa_monai.vessels.grid import fill_from_nearest
from octa_monai.vessels.intensity import normalise

Pair = tuple[np.ndarray, np.ndarray]


def _prepared(image: np.ndarray, mask: np.ndarray) -> Pair:
    return fill_from_nearest(normalise(image)), (mask != 0).astype(np.uint8)


def whole_images(pairs: Sequence[Pair]) -> list[Batch]:
    """A validation set: each image and its mask as a batch of one."""
    tensors = ([torch.from_numpy(plane)[None, None] for plane in _prepared(*pair)] for pair in pairs)
    return [{"image": image, "label": label} for image, label in tensors]


class VesselBatches(SeededBatches):
    """Batches of (1, crop, crop) images and labels. Each group of (image, mask) pairs has an equal share.

    Args:
        simulated: crops in a batch that come from the simulator's first `phantoms` images.
        plain: crops of pure noise or of straight tubes, which otherwise pass for the inside of a wide
            vessel and for motion stripes.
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
        plain: int,
        zoomed: int,
        veiled: int,
        mirrored_steps: float,
        seed: int = 0,
    ) -> None:
        super().__init__(steps=steps, seed=seed)
        if batch_size <= simulated + plain:
            raise OctaError(f"--batch-size is {batch_size}, but must be at least {simulated + plain + 1}")
        self.groups = [[_prepared(*pair) for pair in group] for group in groups]
        self.batch_size, self.crop, self.mirrored_steps = batch_size, crop, mirrored_steps
        self.simulated, self.phantoms, self.plain = simulated, phantoms, plain
        self.zoomed, self.veiled = zoomed, veiled
        self._drawn: dict[int, Pair] = {}

    def draw(self, rng: Generator) -> Batch:
        crops = []
        for _ in range(self.simulated):
            crops.append(self._crop(rng, self._phantom(rng), zoom=rng.random() < 0.3, mirror=True))
        crops += [self._plain(rng) for _ in range(self.plain)]
        for index in range(self.batch_size - len(crops)):
            group = self.groups[rng.integers(len(self.groups))]
            pair, zoom = group[rng.integers(len(group))], index < self.zoomed
            crops.append(self._crop(rng, pair, zoom=zoom, mirror=zoom or self.step < self.mirrored_steps))
        for crop in crops[self.simulated + self.plain + self.zoomed :][: self.veiled]:
            crop[0] = add_deep_glow(rng, crop[0])
        image, label = torch.from_numpy(np.stack(crops, axis=1)[:, :, None])
        return {"image": image, "label": label}

    def _plain(self, rng: Generator) -> np.ndarray:
        if rng.random() < 0.5:
            return np.stack(_prepared(*simulate_tubes(rng, size=self.crop)), dtype=np.float32)
        noise = normalise(simulate_noise(rng, size=self.crop))
        return np.stack([noise, np.zeros_like(noise)])

    def _phantom(self, rng: Generator) -> Pair:
        number = int(rng.integers(self.phantoms))
        if number not in self._drawn:
            image, mask = simulate_en_face(np.random.default_rng(number))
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
