"""Crops of the specimens, each shown as some user's volume might show it."""

import numpy as np
import torch
from scipy import ndimage, signal

from octa_monai.simulation.fields import correlated_noise, log_uniform
from octa_monai.vessels.volume_mask import brightness_range

# Thin and shallow crops too, since a stack may have few B-scans or few planes.
CROPS = ((24, 64, 64), (16, 96, 64), (32, 32, 96), (32, 12, 96), (8, 96, 96))
SHARES = (0.42, 0.36, 0.1, 0.09, 0.03)
SHALLOW = 32


def batch(rng: np.random.Generator, specimens: list[dict], voxels: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Volumes and their labels."""
    shape = CROPS[rng.choice(len(CROPS), p=SHARES)]
    size = round(voxels / np.prod(shape))
    crops = [_crop(rng, specimens[index], shape) for index in rng.integers(len(specimens), size=size)]
    volumes, labels = (torch.from_numpy(np.stack(each)) for each in zip(*crops, strict=True))
    return volumes[:, None], labels


def _crop(rng: np.random.Generator, specimen: dict, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    tailed = shape[1] > SHALLOW and rng.random() < 0.35
    places = (_place(rng, specimen["labels"][0], shape) for _ in range(3 if tailed else 1))
    place = max(places, key=lambda place: specimen["labels"][0][place][::2, : shape[1] // 2 : 2, ::2].sum())
    volume, labels = _shown(rng, specimen, place), specimen["labels"][:, *place]
    if tailed:
        volume = _with_tails(rng, volume, labels[0])
    dark, bright = brightness_range(volume[::4])
    if rng.random() < 0.04:
        volume, labels = _noise(rng, shape), np.zeros_like(labels)
        dark, bright = brightness_range(volume[::4])
    elif rng.random() < 0.6:  # the darkest and the brightest of a volume are mostly outside the crop
        lowest, highest = brightness_range(specimen["truth"][::8].astype(np.float32))
        dark, bright = min(dark, lowest), max(bright, highest)
    volume = np.maximum(volume - dark, 0) / np.float32(bright - dark)
    if rng.random() < 0.4:
        volume **= np.float32(log_uniform(rng, 0.55, 1.5))
    if rng.random() < 0.5:
        steps = np.float32(log_uniform(rng, 40, 255))
        volume = np.rint(volume * steps) / steps
    volume *= np.float32(log_uniform(rng, 0.5, 1.5))
    flips = [axis for axis in (-3, -1) if rng.random() < 0.5]
    return np.flip(volume, flips), np.flip(labels, flips)


def _place(rng: np.random.Generator, lumen: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, ...]:
    corner = rng.integers(np.subtract(lumen.shape, shape) + 1)
    if shape[1] <= SHALLOW:  # a shallow stack is aimed at its vessels, and not at their tails
        counts = lumen[::4, :, ::4].sum(axis=(0, 2)) + 1.0
        middle = rng.choice(len(counts), p=counts / counts.sum())
        corner[1] = np.clip(middle - rng.integers(shape[1]), 0, len(counts) - shape[1])
    else:
        corner[1] *= rng.random() > 0.15  # the surface is rare otherwise
    return tuple(slice(start, start + size) for start, size in zip(corner, shape, strict=True))


def _with_tails(rng: np.random.Generator, volume: np.ndarray, lumen: np.ndarray) -> np.ndarray:
    """Bright tails are too rare among the specimens to be learnt from them alone."""
    keep, least = 1 - 1 / log_uniform(rng, 8, 50), volume.min()
    share, light = (
        signal.lfilter(*np.float32([[0, 1 - keep], [1, -keep]]), each, axis=1)
        for each in (lumen.astype(np.float32), (volume - least) * lumen)
    )
    tails = light / (share + 1e-6) * np.minimum(share * log_uniform(rng, 0.8, 3), rng.uniform(0.5, 0.9))
    tails = ndimage.gaussian_filter(tails * ~lumen, rng.uniform(0.3, 0.8))
    return least + np.where(lumen, volume - least, ((volume - least) ** 3 + tails**3) ** (1 / 3))


def _shown(rng: np.random.Generator, specimen: dict, place: tuple[slice, ...]) -> np.ndarray:
    """Mostly denoised, but also raw, blurred and long averaged, so that no one grain is relied on."""

    def read(name: str) -> np.ndarray:
        return torch.from_numpy(specimen[name][place]).float().numpy()

    kind, noisy = rng.choice(["denoised", "truth", "noisy"], p=[0.62, 0.23, 0.15]), read("noisy")
    if kind == "noisy":
        return ndimage.gaussian_filter(noisy, rng.uniform(0, 1.3, 3) * (rng.random() < 0.5))
    clean = read(kind)
    if rng.random() < (0.6 if kind == "denoised" else 0.25):
        return clean
    left = ndimage.gaussian_filter(noisy - read("truth"), rng.uniform(0, 1.3, 3) * (rng.random() < 0.6))
    return clean + np.float32(log_uniform(rng, 0.03, 0.5)) * left


def _noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Grain and mottling of any size and skew, with no tissue."""
    noise = correlated_noise(rng, shape, log_uniform(rng, 0.2, 2.5) * rng.uniform(0.7, 1.3, 3))
    return np.maximum(np.exp(np.float32(rng.uniform(0.05, 0.8)) * noise), rng.choice([0, 0, 1, 1.3]))
