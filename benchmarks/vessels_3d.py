"""The figures of docs/vessels-3d.md.

python -m benchmarks.vessels_3d scanners [--count 16] [--first 1000]  simulated, denoised, then measured
python -m benchmarks.vessels_3d drawn [--count 10]
python -m benchmarks.vessels_3d two_photon FOLDER                     vesselNN's `denoised` and `labels`
python -m benchmarks.vessels_3d speed VOLUME                          tiled to 500x400x1000
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import count as counting
from itertools import islice
from pathlib import Path

import fire
import numpy as np
from scipy import ndimage
from skimage.filters import frangi
from skimage.morphology import skeletonize

from benchmarks.timing import seconds
from octa_monai import denoise, measure_vessels
from octa_monai.io import open_volume, write_volume
from octa_monai.metrics.overlap import dice
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.drawn import draw_volume_network
from octa_monai.simulation.flow import random_scanner, scan_flow
from octa_monai.simulation.scoring import score_volume_mask
from octa_monai.vessels.volume_vasculature import measure_volume

SPACINGS = [(2, 2, 2), (4, 1.75, 2.4), (4, 1, 1), (1, 4, 1), (4, 1, 4)]
# From vesselNN's metadata. Its planes are 5 um apart.
PIXEL_UM = {"lowerRes": 1.59, "plaque": 2.485, "santos": 0.621, "": 0.994}
FRANGI_SIGMAS = (1, 3, 8)  # on cubes of 2.5 um


def _flow_scanners(first):
    """Those that give flow, on B-scans near enough to follow a capillary."""
    for seed in counting(first):
        rng = np.random.default_rng(seed)
        scanner = random_scanner(rng)
        if not scanner.structural and scanner.spacing[0] <= 8:
            yield seed, rng, scanner


def scanners(count=16, first=1000, model=None):
    """Each scanner's scores without noise, and after `octa denoise`; then their median and range."""
    groups = defaultdict(list)
    for seed, rng, scanner in islice(_flow_scanners(first), count):
        phantom = scan_flow(rng, make_anatomy(rng, (56, 128, 160), spacing=scanner.spacing), scanner)
        clean = denoise(phantom.noisy, model=model, spacing=scanner.spacing, unchecked=True, progress=False)
        for name, volume in (("no noise", phantom.truth), ("denoised", clean)):
            result = measure_vessels(volume, dimensions=3, spacing=scanner.spacing)
            scores = score_volume_mask(result.mask, phantom.anatomy)
            scores["certainty"] = result.row()["capillary_certainty_percent"] / 100
            name += ", left empty" if result.problems else ", measured"
            groups[name].append(scores)
            print(seed, name, *(f"{key} {value:.3f}" for key, value in scores.items()), flush=True)
    for name, rows in sorted(groups.items()):
        print(f"{name}: {len(rows)} volumes")
        for key in rows[0]:
            spread = np.nanpercentile([row[key] for row in rows], (50, 0, 100))
            print("  {} {:.2f} ({:.2f} to {:.2f})".format(key, *spread))


def drawn(count=10):
    """The worst errors on networks whose thinnest tubes are three of the longest sides wide."""
    for spacing in SPACINGS:
        errors = []
        for seed in range(100, 100 + count):
            drawing = draw_volume_network(np.random.default_rng(seed), 3 * max(spacing))
            values = measure_volume(drawing.mask(spacing), spacing=spacing).values
            ratios = values["length"] / drawing.length, values["diameter_mean"] / drawing.diameter
            errors.append([*np.abs(np.subtract(ratios, 1)), values["branch_points"] != drawing.junctions])
        (length, diameter, _), wrong = np.max(errors, axis=0), np.sum(errors, axis=0)[2]
        print(f"{spacing}: length {length:.1%}, diameter {diameter:.1%}, wrong junction counts {wrong:.0f}")


def _frangi(volume, spacing, truth):
    """The filter needs cubes. Its threshold is the one that fits the label best, which flatters it."""
    zoom = np.divide(spacing, max(2.5, min(spacing)))
    cubes = ndimage.zoom(ndimage.gaussian_filter(volume, np.maximum(1 / zoom - 1, 0) / 2), zoom, order=1)
    tubes = frangi(cubes, FRANGI_SIGMAS, black_ridges=False)
    tubes = ndimage.zoom(tubes, np.divide(volume.shape, cubes.shape), order=1)
    masks = (tubes > level for level in np.percentile(tubes[::4], (60, 70, 80, 85, 90, 94, 97, 98.5)))
    return max(masks, key=lambda mask: dice(mask, truth))


def two_photon(folder):
    """Centreline Dice, the harmonic mean of each mask's skeleton within the other; and plain Dice."""
    table = []
    for file in sorted(Path(folder, "denoised").glob("*.tif")):
        name = file.name.removesuffix("BM4D_denoised.tif")
        pixel = next(side for word, side in PIXEL_UM.items() if word in name)
        reading = {"axes": "YZX", "spacing": (pixel, 5, pixel)}
        truth = open_volume(next(Path(folder, "labels").glob(f"{name}*")), axes="YZX")[:] > 0
        result = measure_vessels(file, dimensions=3, **reading)
        row, axes = [], skeletonize(truth)
        for mask in (result.mask, _frangi(result.volume.read_float(), reading["spacing"], truth)):
            shares = truth[skeletonize(mask)].mean(), mask[axes].mean()
            row += [2 * np.prod(shares) / np.sum(shares), dice(mask, truth)]
        table.append(row)
        print(name, "ours {:.2f} ({:.2f}), Frangi {:.2f} ({:.2f})".format(*row), *result.problems, flush=True)
    print("mean: ours {:.2f} ({:.2f}), Frangi {:.2f} ({:.2f})".format(*np.mean(table, axis=0)))


def speed(volume, shape=(500, 400, 1000)):
    """The whole command, on a denoised volume that is mirrored out to `shape`."""
    import resource

    given = open_volume(volume)
    tiled = np.pad(
        given[:], [(0, size - own) for size, own in zip(shape, given.shape, strict=True)], "symmetric"
    )
    with tempfile.TemporaryDirectory() as folder:
        write_volume(f"{folder}/large.tif", tiled, spacing=given.spacing)
        words = ["vessels", f"{folder}/large.tif", "--dimensions", "3", "--output", f"{folder}/out"]
        taken = seconds(lambda: subprocess.run([sys.executable, "-m", "octa_monai", *words], check=True))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"{taken.wall:.0f} s, of which {taken.cpu:.0f} s of CPU, and {peak:.1f} GB")


if __name__ == "__main__":
    fire.Fire({each.__name__: each for each in (scanners, drawn, two_photon, speed)})
