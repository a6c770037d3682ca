"""The simulated figures of docs/quality-denoising.md: `python -m benchmarks.reconstruct_quality TABLE`.

The shipped weights never saw these seeds.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fire
import numpy as np
from scipy import ndimage

from octa_monai.api.denoise import denoise
from octa_monai.api.reconstruct import reconstruct
from octa_monai.io import open_volume
from octa_monai.metrics.fidelity import psnr
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.fields import log_uniform
from octa_monai.simulation.repeats import (
    RepeatScanner,
    SimulatedRepeats,
    random_anatomy,
    random_line,
    random_repeat_scanner,
    scan_repeats,
)

SEED = 31_000
SHIPPED: dict[str, Any] = {"fit": False, "progress": False}


def score(flow: np.ndarray, truth: np.ndarray) -> float:
    return psnr(flow, truth, data_range=float(truth.max()))


def vessel_gain(flow: np.ndarray, truth: np.ndarray) -> float:
    vessels = truth > 0.25 * truth.max()
    return float(flow[vessels].mean() / truth[vessels].mean())


def best_blur(frames: np.ndarray, truth: np.ndarray) -> float:
    """The score of OMAG under the Gaussian that the truth would choose, for each axis on its own."""
    plain, widths = reconstruct(frames, method="omag"), (0.7, 1, 1.4, 2, 2.8, 4)
    return max(score(ndimage.gaussian_filter(plain, (0, y, x)), truth) for y in widths for x in widths)


def unseen_scan(number: int, positions: int, repeats: int = 4) -> SimulatedRepeats:
    rng = np.random.default_rng([SEED, number])
    anatomy = random_anatomy(rng, (positions, 160, 256))
    return scan_repeats(rng, anatomy, random_repeat_scanner(rng), repeats=repeats)


def one_by_one(frames: np.ndarray) -> np.ndarray:
    return np.concatenate([reconstruct(position[None], **SHIPPED) for position in frames])


def scanners() -> None:
    """The shipped weights on twenty scanners, one position at a time, by the number of repeats."""
    for repeats in (2, 3, 4, 8):
        rows = []
        for scan in (unseen_scan(number, 4, repeats) for number in range(20)):
            flow = one_by_one(scan.frames)
            rows.append(
                (score(flow, scan.truth) - best_blur(scan.frames, scan.truth), vessel_gain(flow, scan.truth))
            )
        print(f"{repeats} repeats: least, mean and most of (dB over the best blur, vessel gain)")
        print(np.round([np.min(rows, 0), np.mean(rows, 0), np.max(rows, 0)], 2).tolist())


def lines(count: int = 10, seed: int = SEED + 2) -> None:
    """The README's two commands against OMAG and then `denoise`, on positions 2 to 8 um apart.

    Blood decorrelates only in part, and tissue drifts. The truth is free of the tissue's speckle.
    """
    quiet: dict[str, Any] = {"progress": False, "overwrite": True, "report": False}
    clean = partial(denoise, unchecked=True, **quiet)  # some of these specimens have no vessels
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        anatomy, scanner = random_line(rng, (48, 112, 160), step=log_uniform(rng, 2, 8))
        scanner = replace(scanner, persistence=rng.uniform(0.2, 0.8), drift=log_uniform(rng, 0.002, 0.03))
        scan = scan_repeats(rng, anatomy, scanner)
        with (
            TemporaryDirectory() as folder
        ):  # the record beside the angiogram tells `denoise` how it was made
            flow = reconstruct(scan.frames, Path(folder, "flow.tif"), **quiet)
            results = {
                "one position": one_by_one(scan.frames),
                "no fit": reconstruct(scan.frames, **SHIPPED),
                "reconstruct": open_volume(flow)[:],
                "then denoise": clean(flow),
                "OMAG, then denoise": clean(reconstruct(scan.frames, method="omag")),
            }
        scores = (f"{name} {score(each, scan.steady):.2f} dB" for name, each in results.items())
        print(*scores, sep="; ", flush=True)


def motion() -> None:
    """Shifts of up to 3 pixels, scored 6 pixels inside the border."""
    anatomy = make_anatomy(np.random.default_rng(SEED), (8, 160, 256))
    for grain in (0.6, 1.0):
        scanner = RepeatScanner(grain=(grain, grain), noise_grain=(grain, 0))
        still, moved = (
            scan_repeats(np.random.default_rng(SEED), anatomy, replace(scanner, motion=limit))
            for limit in (0, 3)
        )
        steps = np.random.default_rng(SEED).integers(-3, 4, (4, 2)) * [[0], [1], [1], [1]]
        whole = np.stack([np.roll(still.frames[:, n], step, (1, 2)) for n, step in enumerate(steps)], axis=1)
        cases = {
            "still, not registered": (still.frames, False, still),
            "still": (still.frames, True, still),
            "whole pixels": (whole, True, still),
            "fractions": (moved.frames, True, moved),
            "fractions, complex": (moved.field, True, moved),
            "fractions, not registered": (moved.frames, False, moved),
        }
        for name, (frames, register, scan) in cases.items():
            flow = reconstruct(frames, register=register, unchecked=not register, **SHIPPED)
            print(f"grain {grain}, {name}: {score(flow[:, 6:-6, 6:-6], scan.steady[:, 6:-6, 6:-6]):.2f} dB")


if __name__ == "__main__":
    fire.Fire({table.__name__: table for table in (scanners, lines, motion)})
