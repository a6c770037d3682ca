"""The figures of docs/report.md and docs/evaluate.md, on a full-size simulated volume.

python -m benchmarks.report [--dtype float32]
"""

import tempfile
from functools import partial
from pathlib import Path

import fire
import numpy as np

from benchmarks.timing import seconds
from octa_monai import evaluate
from octa_monai.io import VolumeWriter, open_volume
from octa_monai.report.volume_report import write_volume_report
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.vessels.segmentation import load_segmenter

SHAPE, SPACING = (500, 400, 1000), (4.0, 2.0, 2.4)
FLAGGED = list(range(10, 500, 28))


def write_pair(folder: Path, dtype: str) -> None:
    """A small phantom, tiled. Raw has strong speckle, which is what makes a page large."""
    rng = np.random.default_rng(0)
    flow = make_anatomy(rng, (100, 200, 250), spacing=SPACING).flow
    flow = (20 + 140 * flow / flow.max()).astype(np.float32)
    for name, noise in (("raw", 0.35), ("clean", 0.03)):
        grain = 1 + noise * rng.standard_normal((7, *SHAPE[1:]), np.float32)
        with VolumeWriter(folder / f"{name}.tif", shape=SHAPE, dtype=dtype, spacing=SPACING) as writer:
            for index in range(SHAPE[0]):
                motion = 60 * (name == "raw" and index in FLAGGED)
                writer.append((np.tile(flow[index % 100], (2, 4)) + motion) * grain[index % 7])


def main(dtype: str = "uint8") -> None:
    load_segmenter("capillaries")  # a run that writes a report has PyTorch loaded already
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_pair(folder, dtype)
        raw, clean = (open_volume(folder / f"{name}.tif") for name in ("raw", "clean"))
        page, record = folder / "report.html", {"flagged": FLAGGED}
        cases = {
            "report and picture": partial(
                write_volume_report,
                page,
                raw=raw,
                processed=clean,
                record=record,
                picture=folder / "report.png",
            ),
            "evaluate, automatic boxes, motion detected": partial(evaluate, clean, raw=raw),
            "evaluate against a reference": partial(evaluate, raw, reference=clean, motion=FLAGGED),
        }
        for name, work in cases.items():
            print("{}: {:.1f} s, {:.1f} s of CPU".format(name, *seconds(work)))
        print(f"page: {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    fire.Fire(main)
