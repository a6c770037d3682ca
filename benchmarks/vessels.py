"""The figures of docs/vessels.md.

python benchmarks/vessels.py rossa FOLDER [--model DIR]    ROSSA's val or test folder
python benchmarks/vessels.py mouse IMAGE MASK [--model DIR]
python benchmarks/vessels.py geometry
python benchmarks/vessels.py speed
"""

import tempfile
import time
from pathlib import Path

import fire
import numpy as np
from skimage.filters import frangi, threshold_otsu
from skimage.transform import resize

from octa_monai import measure_vessels
from octa_monai.io import open_volume, write_volume
from octa_monai.io.masks import read_mask
from octa_monai.metrics.overlap import dice
from octa_monai.simulation.drawn import draw_network
from octa_monai.simulation.en_face import simulate_en_face
from octa_monai.vessels.morphometry import measure
from octa_monai.vessels.segmentation import THRESHOLD, load_segmenter, vessel_probability

ZOOMS = [(1, 1), (0.7, 0.7), (2, 2), (3, 3), (1, 2)]
FRANGI_SCALES = [(1, 2, 3), (1, 2, 4, 8), (2, 4, 8, 16), (1, 2, 4, 8, 16, 32)]


def _pair(image_file, mask_file):
    image = open_volume(image_file).read_float()[0]
    return image, read_mask(mask_file, image.shape)


def rossa(folder, model=None, zooms=False):
    """Mean Dice; with --zooms, also with the images resampled to other pixel sizes and the result back."""
    model, folder = load_segmenter(model), Path(folder)
    pairs = [_pair(file, folder / "label" / file.name) for file in sorted((folder / "image").iterdir())]
    for zoom in ZOOMS if zooms else ZOOMS[:1]:
        scores = []
        for image, truth in pairs:
            zoomed = resize(image, np.multiply(image.shape, zoom).round(), order=1)
            probability = vessel_probability(zoomed, spacing=(1 / zoom[0], 1 / zoom[1]), model=model)
            scores.append(100 * dice(resize(probability, truth.shape, order=1) > THRESHOLD, truth))
        error = np.std(scores) / len(scores) ** 0.5
        print(f"zoom {zoom}: Dice {np.mean(scores):.2f} +- {error:.2f} over {len(scores)} images")


def mouse(image, mask, model=None):
    """Beside baselines whose settings are chosen with the truth in hand, which flatters them."""
    image, truth = _pair(image, mask)
    print(f"segmenter: {100 * dice(vessel_probability(image, model=model) > THRESHOLD, truth):.1f}")
    responses = {f"Frangi {sigmas}": frangi(image, sigmas, black_ridges=False) for sigmas in FRANGI_SCALES}
    for name, response in {**responses, "brightness": image}.items():
        best = max(dice(response > level, truth) for level in np.percentile(response, range(20, 99)))
        otsu = dice(response > threshold_otsu(response), truth)
        print(f"{name}: best threshold {100 * best:.1f}, Otsu {100 * otsu:.1f}")


def geometry(networks=50):
    """Worst errors on drawn networks, half with round ends and half with square ones."""
    for spacing in [(4, 2.4), (2.4, 4), (6, 2), (2, 5)]:
        errors = []
        for seed in range(100, 100 + networks):
            drawing = draw_network(np.random.default_rng(seed))
            found = measure(drawing.mask(spacing, round_ends=seed % 2 == 0), spacing=spacing).values
            ratios = (found["length"] / drawing.length, found["diameter_mean"] / drawing.diameter)
            errors.append([*np.subtract(ratios, 1), found["branch_points"] - drawing.junctions])
        length, diameter, junctions = np.abs(errors).T
        exact = np.count_nonzero(junctions == 0)
        print(
            f"{spacing}: length {length.max():.1%}, diameter {diameter.max():.1%},",
            f"junctions exact in {exact} of {networks}",
        )


def speed():
    """`octa vessels` on 1000x1000 images, files and report included, after a first run."""
    with tempfile.TemporaryDirectory() as folder:
        measure_vessels(np.random.default_rng(0).random((64, 64)), Path(folder, "first"))
        for seed in (1001, 1002, 1003):
            source = Path(folder, f"{seed}.tif")
            write_volume(source, simulate_en_face(np.random.default_rng(seed), size=1000)[0], spacing=(2, 2))
            wall, cpu = time.perf_counter(), time.process_time()
            junctions = measure_vessels(source, Path(folder, str(seed))).measures.values["branch_points"]
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"{junctions} branch points: {wall:.1f} s, {cpu:.1f} s of CPU")


if __name__ == "__main__":
    fire.Fire({case.__name__: case for case in (rossa, mouse, geometry, speed)})
