"""The CPU times of docs/quality-denoising.md: `OMP_NUM_THREADS=1 python -m benchmarks.reconstruct`."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
import torch

from benchmarks.timing import seconds
from octa_monai.angiography.registration import register
from octa_monai.inferers.repeats import RepeatInferer
from octa_monai.models.folders import load_model
from octa_monai.networks.icenet import ICENet

PLAIN_OMAG = """
import sys, numpy, tifffile
frames = tifffile.imread(sys.argv[1]).astype("float32")
steps = numpy.diff(frames.reshape(-1, 4, *frames.shape[1:]), axis=1)
tifffile.imwrite(sys.argv[2], numpy.abs(steps).mean(axis=1))
"""


def speckle(depth: int, width: int) -> np.ndarray:
    """Four repeats of static speckle under noise."""
    rng = np.random.default_rng(0)
    return (rng.rayleigh(2000, (depth, width)) + rng.rayleigh(300, (4, depth, width))).astype(np.float32)


@torch.no_grad()
def networks() -> None:
    frames = speckle(1000, 1024)
    run = partial(RepeatInferer(), torch.from_numpy(frames[None]))
    paper = seconds(partial(run, ICENet().eval()), 2).cpu
    fast = seconds(partial(run, load_model("icenet").network), 5).cpu
    print(f"4x1000x1024: paper {paper:.2f} s, fast {fast:.3f} s ({paper / fast:.0f} times quicker)")
    print(f"its registration: {seconds(partial(register, frames), 3).cpu:.2f} s")


def omag(positions: int, depth: int, width: int) -> None:
    with TemporaryDirectory() as folder:
        scan, output, frames = Path(folder) / "scan.tif", Path(folder) / "flow.tif", speckle(depth, width)
        rng = np.random.default_rng(0)
        stack = [frames.astype(np.uint16)[:, rng.permutation(depth)] for _ in range(positions)]
        tifffile.imwrite(scan, np.concatenate(stack))
        ours = ["-m", "octa_monai", "reconstruct", scan, "--repeats=4", "--method=omag", "--no-register"]
        octa, plain = (
            seconds(partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True), 5).cpu
            for words in ([*ours, "--output", output, "--overwrite"], ["-c", PLAIN_OMAG, scan, output])
        )
    print(f"OMAG of {positions}x4x{depth}x{width}: octa {octa:.2f} s, plain NumPy {plain:.2f} s")


if __name__ == "__main__":
    networks()
    omag(32, 192, 384)
    omag(100, 400, 1000)
