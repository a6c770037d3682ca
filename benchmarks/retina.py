"""The figures of docs/quality-vessels.md, on public data that you have fetched.

python -m benchmarks.retina layers NR206      # holds train, val, train_labels and val_labels
python -m benchmarks.retina eye DATASET       # holds image1 (structure), image2 (flow) and label
python -m benchmarks.retina faz IMAGES MASKS --pixel 9.87
python -m benchmarks.retina zones IMAGES --pixel 9.87 --sheet extremes.png
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import octa_monai
from octa_monai.api.project.plexus import Retina
from octa_monai.io import open_volume
from octa_monai.metrics.overlap import dice
from octa_monai.retina.layers import BRUCH, EZ, OPL, SURFACES
from octa_monai.vessels.projection import float_chunks

NR206_GREYS = (76, 113, 226, 75, 150, 179, 29, 105)  # its layers' colours as grey, from the top down
SPACING = (15, 3.125, 15)


def grey(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("L"))


def layers(folder: Path) -> None:
    errors, unsure = [], []
    for path in sorted([*folder.glob("train/*.png"), *folder.glob("val/*.png")]):
        labels = grey(folder / f"{path.parent.name}_labels" / path.name)
        tops = [np.isin(labels, NR206_GREYS[first:]).argmax(axis=0) for first in (0, 2, 4, 6)]
        truth = np.array([*tops, len(labels) - (labels > 0)[::-1].argmax(axis=0)])
        found = octa_monai.layers(path)[:, 0]
        errors.append(np.nanmean(np.abs(found - truth), axis=1))
        unsure.append(np.isnan(found).mean())
    for name, own in zip(SURFACES, np.transpose(errors), strict=True):
        print(f"{name:<18}{own.mean():.2f} px on average, {own.max():.2f} in the worst B-scan")
    print(f"unsure: {np.mean(unsure):.1%} of the A-lines of {len(unsure)} B-scans")


def eye(folder: Path) -> None:
    structure, flow = (next((folder / name).iterdir()) for name in ("image1", "image2"))
    start = time.process_time()
    surfaces = octa_monai.layers(structure, spacing=SPACING)
    print(f"layers: {time.process_time() - start:.1f} s of CPU, {np.isnan(surfaces).mean():.2%} unsure")
    large = grey(next((folder / "label").iterdir())).T > 0
    beside = ndimage.binary_dilation(large, iterations=8) & ~ndimage.binary_dilation(large, iterations=2)
    voxels = open_volume(flow)[:].astype(np.float32)
    retina = Retina(open_volume(voxels), open_volume(structure), surfaces, SPACING[1])
    for keep_tails in (True, False):
        found = retina.project(["superficial", "deep", "outer"], mode="max", keep_tails=keep_tails)
        superficial, deep, outer = (each.image for each in found.values())
        print(
            f"tails {'kept' if keep_tails else 'removed'}: "
            f"deep under/beside {np.nanmean(deep[large]) / np.nanmean(deep[beside]):.2f}, "
            f"outer/superficial {np.nanmean(outer) / np.nanmean(superficial):.3f}"
        )
    capillary = np.nanpercentile(superficial[beside], 90)
    print(f"a bright capillary has a flow of {capillary:.0f}")
    tufts(voxels, retina, capillary)


def tufts(voxels: np.ndarray, retina: Retina, capillary: float) -> None:
    """Laces 0.4 mm across and 19 um thick, added to the real flow at three depths."""
    field = np.abs(ndimage.gaussian_filter(np.random.default_rng(0).normal(size=voxels.shape[::2]), 3))
    rows, columns = np.indices(field.shape)
    top, ez, bruch = retina.surfaces[[OPL, EZ, BRUCH]]
    places = {}
    for row, (layer, depth) in enumerate({"ONL": (top + ez) / 2, "EZ": ez, "RPE": (ez + bruch) / 2}.items()):
        for column, times in enumerate((1, 1.5, 2.5)):
            disc = np.hypot(rows - 270 - 45 * row, columns - 90 - 110 * column) < 14
            y, x = np.nonzero(disc & (field < np.percentile(field, 35)) & np.isfinite(depth))
            places[layer, times] = y, depth[y, x].astype(int) + np.arange(-3, 3)[:, None], x
            voxels[places[layer, times]] += times * capillary
    cleaned = Retina(open_volume(voxels), retina.structure, retina.surfaces, retina.voxel_um).without_tails
    after = np.concatenate([chunk for _, chunk in float_chunks(cleaned)])
    for (layer, times), where in places.items():
        kept = after[where].sum() / voxels[where].sum()
        print(f"a tuft in the {layer}, {times} times as bright as a capillary, keeps {kept:.2f}")


def zone_of(path: Path, pixel: float):
    return octa_monai.measure_vessels(path, spacing=(pixel, pixel), macula=True).faz


def faz(images: Path, masks: Path, pixel: float) -> None:
    scores = {
        path.stem: 100 * dice(zone_of(images / path.name, pixel).zone, grey(path) > 0)
        for path in sorted(masks.iterdir())
    }
    print(
        *(f"{name}: {score:.1f}" for name, score in scores.items()),
        f"mean {np.mean([*scores.values()]):.1f}",
        sep="\n",
    )


def zones(images: Path, pixel: float, sheet: Path) -> None:
    """Counts the problems, and draws the twenty smallest and largest zones: yellow if they have one."""
    found = [zone_of(path, pixel) for path in sorted(images.glob("**/image/*"))]
    print(Counter(each.problem and each.problem.cause for each in found))
    found.sort(key=lambda each: each.zone.sum())
    tiles = []
    for zone, image, problem in found[:20] + found[-20:]:
        tiles.append(np.dstack([np.nan_to_num(image).astype(np.uint8)] * 3))
        tiles[-1][zone & ~ndimage.binary_erosion(zone)] = 255, 255 * bool(problem), 0
    Image.fromarray(np.vstack([np.hstack(tiles[start : start + 8]) for start in range(0, 40, 8)])).save(sheet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("what", choices=["layers", "eye", "faz", "zones"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--pixel", type=float, help="in um")
    parser.add_argument("--sheet", type=Path)
    options = vars(parser.parse_args())
    globals()[options.pop("what")](*options.pop("folders"), **options)
