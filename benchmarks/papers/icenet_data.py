"""The long acquisitions of ICENet's experiments, split by position."""

from pathlib import Path

import numpy as np

from benchmarks.papers.scales import Scale
from octa_monai.errors import OctaError
from octa_monai.io import atomic_path, write_volume
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.repeats import RepeatScanner, scan_repeats

SEED = 53_000
INPUT_FRAMES, LABEL_FRAMES = 4, 100
TEST_SHARE = 27 / 200  # the paper's


def held_out(count: int) -> np.ndarray:
    """Which of `count` positions are never trained on. They are the last, since neighbours look alike."""
    if count < 3:
        raise OctaError(f"a split needs at least 3 positions, each in its own file or folder, not {count}")
    return np.arange(count) >= count - max(round(TEST_SHARE * count), 1)


def simulate_positions(folder: Path, scale: Scale) -> Path:
    """One scanner, and a specimen for each position. Only test positions need the reference's repeats."""
    if not folder.exists():
        with atomic_path(folder) as temporary:
            for number, tested in enumerate(held_out(scale.positions)):
                rng = np.random.default_rng([SEED, number])
                anatomy = make_anatomy(rng, (1, *scale.bscan_shape), spacing=(12, 3, 4))
                repeats = INPUT_FRAMES + (scale.reference_repeats if tested else LABEL_FRAMES)
                frames = scan_repeats(rng, anatomy, RepeatScanner(), repeats=repeats).frames[0]
                write_volume(temporary / f"position{number}.tif", (8000 * frames).round().astype("u2"))
    return folder
