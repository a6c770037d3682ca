"""The twin of `octa simulate`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from octa_monai.errors import OctaError
from octa_monai.io import check_output, write_record, write_volume
from octa_monai.simulation.anatomy import Anatomy, make_anatomy
from octa_monai.simulation.flow import Scanner, random_runs, random_scanner, scan_flow
from octa_monai.simulation.repeats import RepeatScanner, random_repeat_scanner, scan_position

MOST_VOXELS = 2**28  # the simulator holds everything in memory
_FLOW_COUNTS, _AMPLITUDE_COUNTS = 4095, 8000


@dataclass(frozen=True)
class Simulation:
    """A uint16 `scan`, its float32 flow volume without noise or motion, and its stripes."""

    scan: np.ndarray
    truth: np.ndarray
    corrupted: list[int]
    spacing: tuple[float, float, float]


def simulate(
    output: str | Path | None = None,
    *,
    shape: Sequence[int] = (128, 128, 256),
    tissue: str = "cortex",
    repeats: int | None = None,
    motion: float = 0.06,
    random_instrument: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> Simulation:
    """Simulate a scan with a known truth, and write `scan.tif` and `truth.tif` into the folder `output`.

    Args:
        shape: B-scans, depth and A-lines.
        tissue: "cortex", "retina" or "avascular".
        repeats: give this many structural B-scans at each position, in place of a flow volume.
        motion: the share of B-scans that bulk motion ruins.
        random_instrument: draw the sampling, the speckle and the display from a wide range.

    >>> simulate(shape=(8, 32, 48), repeats=4).scan.shape
    (32, 32, 48)
    """
    _check(shape, repeats, motion, seed)
    if output is not None:
        for name in ("scan.tif", "scan.tif.json", "truth.tif"):
            check_output(Path(output) / name, overwrite=overwrite)
    rng = np.random.default_rng(seed)
    usual = Scanner(spacing=(7.0, 3.0, 7.0)) if tissue == "retina" else Scanner()
    scanner = random_scanner(rng, tissue=tissue) if random_instrument else usual
    anatomy = make_anatomy(rng, (shape[0], shape[1], shape[2]), spacing=scanner.spacing, tissue=tissue)
    corrupted = random_runs(rng, shape[0], motion)
    if repeats is None:
        phantom = scan_flow(rng, anatomy, scanner, corrupted=corrupted)
        scan, truth = phantom.noisy * _FLOW_COUNTS, phantom.truth * _FLOW_COUNTS
    else:
        instrument = random_repeat_scanner(rng) if random_instrument else RepeatScanner(grain=(0.8, 0.8))
        scan, truth = _repeated(rng, anatomy, instrument, corrupted, repeats)
    stored = scan.round().clip(0, 65535).astype(np.uint16)
    result = Simulation(stored, truth, np.flatnonzero(corrupted).tolist(), scanner.spacing)
    if output is not None:
        settings = {"shape": shape, "tissue": tissue, "repeats": repeats, "motion": motion, "seed": seed}
        _save(Path(output), result, settings | {"random_instrument": random_instrument})
    return result


def _check(shape: Sequence[int], repeats: int | None, motion: float, seed: int) -> None:
    if len(shape) != 3 or min(shape) < 1 or min(shape[1:]) < 8:
        raise OctaError(
            f"--shape is {tuple(shape)}, but needs B-scans, depth and A-lines, the last two 8 or more"
        )
    if repeats is not None and repeats < 2:
        raise OctaError(f"--repeats is {repeats}, but must be 2 or more")
    if math.prod(shape) * (repeats or 1) > MOST_VOXELS:
        raise OctaError(
            f"--shape {tuple(shape)} is past the simulator's limit of {MOST_VOXELS:,} voxels in all"
        )
    if not 0 <= motion <= 0.5 or seed < 0:
        raise OctaError(
            f"--motion must be from 0 to 0.5 and --seed 0 or more, but they are {motion} and {seed}"
        )


def _repeated(
    rng: np.random.Generator, anatomy: Anatomy, scanner: RepeatScanner, corrupted: np.ndarray, repeats: int
) -> tuple[np.ndarray, np.ndarray]:
    frames, truths = [], []
    for flow, power, large, moved in zip(anatomy.flow, anatomy.power, anatomy.large, corrupted, strict=True):
        section = {"flow": flow, "power": power, "large": large, "repeats": repeats}
        still = scan_position(rng, scanner, **section)
        # Motion out of the plane renews the speckle of static tissue, and no registration can undo that.
        shaken = replace(scanner, tissue_motion=rng.uniform(0.3, 0.8))
        frames.append((scan_position(rng, shaken, **section) if moved else still).frames)
        truths.append(still.truth)
    return np.concatenate(frames) * _AMPLITUDE_COUNTS, np.stack(truths) * _AMPLITUDE_COUNTS


def _save(folder: Path, result: Simulation, settings: dict) -> None:
    write_volume(folder / "truth.tif", result.truth, spacing=result.spacing, overwrite=True)
    write_volume(folder / "scan.tif", result.scan, spacing=result.spacing, overwrite=True)
    write_record(
        folder / "scan.tif", {"command": "simulate", "settings": settings, "flagged": result.corrupted}
    )
