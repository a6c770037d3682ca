"""The quality of `octa denoise` with default settings, on simulated scans that no weights were trained on.

python -m benchmarks.denoise_quality scanners|clinic|runs|motion|speckle [--seed N]

`scanners` and `clinic` take `--model soad`, which runs the starting weights and skips the fit.
"""

from collections.abc import Iterator
from dataclasses import replace

import fire
import numpy as np
from scipy import ndimage

from octa_monai import denoise
from octa_monai.bundle import Workflow, config_files
from octa_monai.denoising.alignment import jitter
from octa_monai.errors import OctaError
from octa_monai.metrics.fidelity import psnr
from octa_monai.models.folders import load_model
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.fields import correlated_noise
from octa_monai.simulation.flow import Phantom, random_runs, random_scanner, scan_flow

SEED, SHAPE = 2027, (64, 96, 192)


def phantoms(
    seed: int, count: int, *, motion: float, shape: tuple[int, int, int] = SHAPE, spaced: bool = True
) -> Iterator[Phantom]:
    """With `spaced`, the B-scans lie anywhere from 2 to 20 um apart."""
    for number in range(count):
        rng, tissue = np.random.default_rng([seed, number]), "retina" if number % 3 == 2 else "cortex"
        scanner = replace(random_scanner(rng, tissue=tissue), structural=False)
        if spaced:
            scanner = replace(scanner, spacing=(rng.uniform(2, 20), *scanner.spacing[1:]))
        anatomy = make_anatomy(rng, shape, spacing=scanner.spacing, tissue=tissue)
        yield scan_flow(rng, anatomy, scanner, corrupted=random_runs(rng, shape[0], motion))


def score(result: np.ndarray, truth: np.ndarray) -> float:
    return psnr(result, truth, data_range=1)


def best_blur(noisy: np.ndarray, truth: np.ndarray, corrupted: np.ndarray) -> float:
    """A Gaussian that skips the corrupted B-scans, with its three widths chosen against the truth."""
    sound = (~corrupted).astype("f4")[:, None, None]

    def blur(sigmas: list[float]) -> float:
        weights = ndimage.gaussian_filter1d(sound, sigmas[0], 0, truncate=8)
        along = ndimage.gaussian_filter1d(noisy * sound, sigmas[0], 0, truncate=8) / weights.clip(min=1e-30)
        return score(ndimage.gaussian_filter(along, (0, *sigmas[1:])), truth)

    sigmas = [1.0, 1.0, 1.0]
    best = blur(sigmas)
    for axis in (0, 1, 2, 0, 1, 2):
        for factor in (1.25, 0.8):
            while (
                found := blur(trial := [s * factor ** (a == axis) for a, s in enumerate(sigmas)])
            ) > best + 0.005:
                sigmas, best = trial, found
    return best


def scanners(seed: int = SEED, count: int = 30, model: str | None = None) -> None:
    print("scanner, raw dB, best blur dB, ours dB, gain, share within 1 and 2 standard errors")
    for number, case in enumerate(phantoms(seed, count, motion=0.08)):
        clean, spread = denoise(case.noisy, model=model, uncertainty=True, progress=False)
        blur, ours = best_blur(case.noisy, case.truth, case.corrupted), score(clean, case.truth)
        within = [f"{np.mean(np.abs(clean - case.truth) <= count * spread):.2f}" for count in (1, 2)]
        print(
            number,
            *(f"{x:.1f}" for x in (score(case.noisy, case.truth), blur, ours, ours - blur)),
            *within,
            flush=True,
        )


def clinic(seed: int = SEED, model: str | None = None) -> None:
    """Five log-scaled 8-bit structural B-scans of a retina."""
    print("stack, best blur dB, ours dB")
    for number in range(4):
        rng = np.random.default_rng([seed, number])
        scanner = random_scanner(rng, tissue="retina")
        scanner = replace(scanner, structural=True, pairs=1, decibels=45, threshold=0, estimator="complex")
        scanner = replace(scanner, spacing=((8, 30, 60, 120)[number], 3.5, 7))
        case = scan_flow(
            rng, make_anatomy(rng, (5, 200, 400), spacing=scanner.spacing, tissue="retina"), scanner
        )
        clean = denoise((case.noisy * 255).round().astype("u1"), model=model, progress=False) / 255
        print(
            number,
            f"{best_blur(case.noisy, case.truth, case.corrupted):.1f} {score(clean, case.truth):.1f}",
            flush=True,
        )


def _inference(volume: np.ndarray, **entries: object) -> Workflow:
    return Workflow(config_files("soad", "inference"), dataset_dir=volume, progress=False, **entries)


def runs(seed: int = SEED) -> None:
    """How much of the true vessel pattern a bridged run keeps, with the shipped weights."""
    model, rows = load_model("soad"), {length: [] for length in range(1, 13)}
    for case in phantoms(seed, 9, motion=0, shape=(64, 96, 128), spaced=False):
        for length, row in rows.items():
            gaps = [start + step for start in (8, 26, 44) for step in range(length)]
            entries = {"longest_run": 99, "flags": {"motion": gaps}, "checked": False, "repair_only": True}
            [sink] = _inference(case.noisy, model=model, output_paths=[None], **entries).run()["sinks"]
            middles = gaps[length // 2 :: length]
            result, truth = sink.writer.array[middles], case.truth[middles]
            fine = [(image - ndimage.gaussian_filter(image, (0, 3, 3))).ravel() for image in (result, truth)]
            row.append((score(result, truth), np.nan_to_num(np.corrcoef(*fine)[0, 1])))
    print("run, dB and correlation of fine detail with the truth at its middle (medians)")
    for length, row in rows.items():
        print(length, *np.median(row, 0).round(2))


def motion(seed: int = SEED) -> None:
    print("share corrupted, volumes refused, corrupted B-scans found, sound ones flagged, false jumps")
    for share in (0, 0.1, 1 / 3):
        refused, jumps, marks = 0, 0, []
        for case in phantoms(seed, 30, motion=share):
            try:
                [scan] = _inference(case.noisy, preset="fast", reading={"axes": "ZYX"})["scans"]
            except OctaError as error:
                print(error)
                refused += 1
                continue
            jumps += jitter(scan.positions).any(1).sum()
            marks.append((scan.flagged, case.corrupted))
        found, corrupted = np.concatenate(marks, 1)
        counts = [f"{found[part].sum()} of {part.sum()}" for part in (corrupted, ~corrupted)]
        print(f"{share:.2f}", refused, *counts, jumps, sep=", ", flush=True)


def speckle(seed: int = SEED) -> None:
    print("shape, grain, differences averaged, level, 99.99th percentile over the mean")
    cases = [
        ((48, 128, 192), (0.8, 0.8, 0.8), 1),
        ((48, 128, 192), (0, 0.8, 0.8), 1),
        ((32, 96, 96), (0, 0, 0), 1),
        ((32, 96, 128), (0, 0.7, 0.7), 3),
        ((40, 64, 160), (0.5, 0.7, 0.7), 3),
        ((24, 128, 128), (0, 1.5, 1.5), 1),
        ((32, 160, 64), (0, 2, 0.6), 2),
        ((64, 64, 64), (1, 1, 1), 2),
        ((9, 200, 200), (0.4, 1, 0.5), 1),
        ((5, 200, 400), (0, 0.8, 0.8), 1),
    ]
    for shape, grain, pairs in cases:
        fields = correlated_noise(np.random.default_rng(seed), (pairs, 2, *shape), (0, 0, *grain))
        noisy = np.hypot(fields[:, 0], fields[:, 1]).mean(0)
        clean = denoise(noisy, unchecked=True, progress=False)
        print(
            shape,
            grain,
            pairs,
            f"{clean.mean() / noisy.mean():.3f} {np.quantile(clean, 0.9999) / clean.mean():.2f}",
            flush=True,
        )


if __name__ == "__main__":
    fire.Fire({part.__name__: part for part in (scanners, clinic, runs, motion, speckle)})
