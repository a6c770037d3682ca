"""The figures of docs/vessels.md.

python -m benchmarks.vessels rossa FOLDER [--model DIR]    ROSSA's val or test folder
python -m benchmarks.vessels mouse IMAGE MASK [--model DIR]
python -m benchmarks.vessels empty|geometry|speed
"""

import tempfile
from functools import partial
from pathlib import Path

import fire
import numpy as np
from skimage.filters import frangi, threshold_li, threshold_mean, threshold_otsu, threshold_triangle
from skimage.transform import resize

from benchmarks.timing import seconds
from octa_monai import denoise, measure_vessels, simulate
from octa_monai.io import open_volume, write_volume
from octa_monai.io.masks import read_mask
from octa_monai.metrics.overlap import dice
from octa_monai.simulation.drawn import draw_network
from octa_monai.simulation.en_face import simulate_en_face
from octa_monai.vessels.morphometry import measure
from octa_monai.vessels.segmentation import (
    CAPILLARIES,
    THRESHOLD,
    choose_segmenter,
    find_vessels,
    load_segmenter,
    vessel_probability,
)

ZOOMS = [(1, 1), (0.7, 0.7), (2, 2), (3, 3), (1, 2)]
NOMINAL_UM = 20  # ROSSA's files state no spacing; unequal pixels need one
FRANGI_SCALES = [(1, 2, 3), (1, 2, 4, 8), (2, 4, 8, 16), (1, 2, 4, 8, 16, 32)]


def _pair(image_file, mask_file):
    image = open_volume(image_file).bscan(0)
    return image, read_mask(mask_file, image.shape)


def rossa(folder, model=None, zooms=False):
    """Mean Dice; with --zooms, also with the images resampled to other pixel sizes and the result back."""
    model, folder = model and load_segmenter(model), Path(folder)
    pairs = [_pair(file, folder / "label" / file.name) for file in sorted((folder / "image").iterdir())]
    for zoom in ZOOMS if zooms else ZOOMS[:1]:
        scores, switched = [], 0
        for image, truth in pairs:
            zoomed = resize(image, np.multiply(image.shape, zoom).round(), order=1)
            spacing = None if zoom[0] == zoom[1] else np.divide(NOMINAL_UM, zoom).tolist()
            chosen = model or choose_segmenter(zoomed, spacing)
            probability = vessel_probability(zoomed, spacing=spacing, model=load_segmenter(chosen))
            switched += chosen == CAPILLARIES
            scores.append(100 * dice(resize(probability, truth.shape, order=1) > THRESHOLD, truth))
        error = np.std(scores) / len(scores) ** 0.5
        print(
            f"zoom {zoom}: Dice {np.mean(scores):.2f} +- {error:.2f} over {len(scores)} images;",
            f"{switched} got the model capillaries",
        )


def mouse(image, mask, model=None):
    """Dice on the whole image, its left half and its right half, beside thresholded filters."""
    image, truth = _pair(image, mask)
    halves = [np.s_[:], np.s_[:, : image.shape[1] // 2], np.s_[:, image.shape[1] // 2 :]]

    def show(name, found):
        scores = (f"{100 * dice(found[part], truth[part]):.1f}" for part in halves)
        print(f"{name}: Dice", *scores, f"area {found.mean():.1%}")

    show("the published mask", truth)
    show("segmenter", find_vessels(image, model=model))
    responses = {"brightness": image}
    responses |= {f"Frangi {sigmas}": frangi(image, sigmas, black_ridges=False) for sigmas in FRANGI_SCALES}
    for name, response in responses.items():
        for rule in (threshold_otsu, threshold_li, threshold_triangle, threshold_mean):
            show(f"{name}, {rule.__name__}", response > rule(response))
        masks = (response > level for level in np.percentile(response, range(20, 99)))
        show("  with the threshold that the mask would choose", max(masks, key=partial(dice, truth=truth)))


def empty():
    """The share marked in twenty vessel-free volumes, raw and after the denoiser's shipped weights."""
    shares = []
    for seed in range(300, 320):
        made = simulate(shape=(112, 64, 144), tissue="avascular", random_instrument=True, seed=seed)
        clean = denoise(made.scan, model="soad", unchecked=True, progress=False)
        shares.append(
            [measure_vessels(each, spacing=made.spacing).mask.mean() for each in (made.scan, clean)]
        )
    for name, values in zip(("raw", "denoised"), np.transpose(shares), strict=True):
        print(
            f"{name}: vessels in {np.count_nonzero(values)} of {len(values)}, on at most {values.max():.2%}"
        )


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
            taken = seconds(partial(measure_vessels, source, Path(folder, str(seed))))
            print(f"image {seed}: {taken.wall:.1f} s, {taken.cpu:.1f} s of CPU")


if __name__ == "__main__":
    fire.Fire({case.__name__: case for case in (rossa, mouse, empty, geometry, speed)})
