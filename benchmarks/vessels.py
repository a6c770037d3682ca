"""The figures of docs/quality-vessels.md.

python -m benchmarks.vessels capillaries IMAGES MASKS --pixel UM    folders of OCTA-500 files named alike
python -m benchmarks.vessels mouse IMAGE MASK
python -m benchmarks.vessels rossa FOLDER [--zooms]                 ROSSA's val or test folder
python -m benchmarks.vessels resaved IMAGE... [--pixel UM]
python -m benchmarks.vessels slabs|empty|geometry|speed
"""

import io
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import fire
import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.filters import frangi
from skimage.transform import resize

from benchmarks.timing import seconds
from octa_monai import denoise, measure_vessels, simulate
from octa_monai.errors import OctaError
from octa_monai.io import open_volume, write_volume
from octa_monai.io.masks import read_mask
from octa_monai.metrics.overlap import dice
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.bed_images import simulate_bed
from octa_monai.simulation.drawn import draw_network
from octa_monai.simulation.flow import Scanner, scan_flow
from octa_monai.simulation.tubes import paint
from octa_monai.vessels.morphometry import measure
from octa_monai.vessels.segmentation import THRESHOLD, load_segmenter, vessel_probability
from octa_monai.vessels.thresholds import THRESHOLDS

ZOOMS = [(1, 1), (0.7, 0.7), (2, 2), (3, 3), (1, 2)]
NOMINAL_UM = 20  # ROSSA's files state no spacing; unequal pixels need one
FRANGI_SCALES = [(1, 2, 3), (1, 2, 4, 8), (2, 4, 8, 16), (1, 2, 4, 8, 16, 32)]


def default_mask(image, spacing=None):
    return measure_vessels(image, spacing=spacing).mask


METHODS = {"network": default_mask, **THRESHOLDS}


def _pair(image_file, mask_file):
    image = open_volume(image_file).bscan(0)
    return image, read_mask(mask_file, image.shape)


def capillaries(images, masks, pixel):
    """Each method's Dice and density on the images that have a mask."""
    pairs = [_pair(Path(images, file.name), file) for file in sorted(Path(masks).iterdir())]
    print("the masks' density:", *(f"{truth.mean():.1%}" for _, truth in pairs))
    for name, method in (METHODS | {"network": partial(default_mask, spacing=(pixel, pixel))}).items():
        found = [(method(image), truth) for image, truth in pairs]
        print(
            f"{name}: Dice {100 * np.mean([dice(*pair) for pair in found]):.1f}, density",
            *(f"{mask.mean():.1%}" for mask, _ in found),
        )


def rossa(folder, model="retina", zooms=False):
    """Mean Dice; with --zooms, also with the images resampled to other pixel sizes and the result back."""
    model, folder = load_segmenter(model), Path(folder)
    pairs = [_pair(file, folder / "label" / file.name) for file in sorted((folder / "image").iterdir())]
    for zoom in ZOOMS if zooms else ZOOMS[:1]:
        scores = []
        for image, truth in pairs:
            zoomed = resize(image, np.multiply(image.shape, zoom).round(), order=1)
            spacing = None if zoom[0] == zoom[1] else np.divide(NOMINAL_UM, zoom).tolist()
            probability = vessel_probability(zoomed, spacing=spacing, model=model)
            scores.append(100 * dice(resize(probability, truth.shape, order=1) > THRESHOLD, truth))
        error = np.std(scores) / len(scores) ** 0.5
        print(f"zoom {zoom}: Dice {np.mean(scores):.2f} +- {error:.2f} over {len(scores)} images")


def mouse(image, mask):
    """Each method's Dice, and Frangi's when the mask itself picks the scales and the threshold."""
    image, truth = _pair(image, mask)
    responses = (frangi(image, sigmas, black_ridges=False) for sigmas in FRANGI_SCALES)
    masks = (each > level for each in responses for level in np.percentile(each, range(20, 99)))
    found = {name: method(image) for name, method in METHODS.items()}
    found |= {"Frangi at its best": max(masks, key=partial(dice, truth=truth)), "the published mask": truth}
    for name, each in found.items():
        print(f"{name}: Dice {100 * dice(each, truth):.1f}, density {each.mean():.1%}")


def _jpeg(image):
    Image.fromarray(image).save(saved := io.BytesIO(), "jpeg", quality=75)
    return np.asarray(Image.open(saved))


def _doubled(image, kernel):
    return np.asarray(Image.fromarray(image).resize((2 * image.shape[1], 2 * len(image)), kernel))


def resaved(*images, pixel=None):
    """The largest change of density and of length density when 8-bit images are saved in other ways."""
    changes = {
        "doubled, bilinear": partial(_doubled, kernel=Image.Resampling.BILINEAR),
        "doubled, bicubic": partial(_doubled, kernel=Image.Resampling.BICUBIC),
        "doubled, corner to corner": partial(ndimage.zoom, zoom=2, order=1),
        "turned by 90 degrees": np.rot90,
        "turned by 30 degrees, bicubic": lambda a: np.asarray(Image.fromarray(a).rotate(30, 3, expand=True)),
        "turned by 30 degrees, bilinear": lambda a: np.asarray(Image.fromarray(a).rotate(30, 2, expand=True)),
        "JPEG at quality 75": _jpeg,
        "gamma of 0.75": lambda image: 255 * (image / 255) ** 0.75,
        "black border": partial(np.pad, pad_width=30),
    }

    def numbers(image, zoom=1):
        values = measure_vessels(image, spacing=pixel and (pixel / zoom,) * 2).parts[0].measures.values
        return values["area_density"], values["length_density"] * (1 if pixel else zoom)

    images = [open_volume(file)[0] for file in images]
    before = np.array([numbers(image) for image in images])
    for name, change in changes.items():
        after = np.array([numbers(change(image), 2 if "doubled" in name else 1) for image in images])
        density, length = after[:, 0] - before[:, 0], after[:, 1] / before[:, 1] - 1
        print(
            f"{name}: density {100 * max(density, key=abs):+.1f} points, length {max(length, key=abs):+.1%}"
        )


def slabs():
    """The density found in each 80 um slab of noise-free cortices, over that of the lumens as imaged."""
    for seed in range(300, 305):
        rng = np.random.default_rng(seed)
        anatomy = make_anatomy(rng, (96, 128, 128))
        truth, lumen = scan_flow(rng, anatomy, Scanner()).truth, np.zeros_like(anatomy.flow)
        tubes = replace(anatomy.capillaries, values=np.ones_like(anatomy.capillaries.values))
        paint(lumen, tubes, spacing=anatomy.spacing, blur=(0, 0, 0), edge=2)
        drawn, top, ratios = np.maximum(lumen, anatomy.large) > 0.5, int(anatomy.surface.max() / 3) + 1, []
        for start in range(top, 128 - 26, 27):
            found = measure_vessels(truth, spacing=anatomy.spacing, slab_voxels=(start, start + 27)).mask
            ratios.append(found.mean() / drawn[:, start : start + 27].any(axis=1).mean())
        print(f"capillaries {2 * tubes.radii.mean():.1f} um wide:", np.round(ratios, 2))


def _density(volume, spacing):
    try:
        return measure_vessels(volume, spacing=spacing).row()["area_density_percent"]
    except OctaError as refusal:
        print(refusal)
        return np.nan


def empty():
    """How many of twenty vessel-free volumes get numbers, raw and after the denoiser's shipped weights."""
    densities = []
    for seed in range(400, 420):
        made = simulate(shape=(112, 64, 144), tissue="avascular", random_instrument=True, seed=seed)
        clean = denoise(made.scan, model="soad", unchecked=True, progress=False)
        densities.append([_density(each, made.spacing) for each in (made.scan, clean)])
    for name, values in zip(("raw", "denoised"), np.transpose(densities), strict=True):
        print(
            f"{name}: numbers for {np.isfinite(values).sum()} of {len(values)}:", values[np.isfinite(values)]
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
    """`octa vessels` on crowded beds, files and report included, after a first run."""
    with tempfile.TemporaryDirectory() as folder:
        measure_vessels(np.random.default_rng(0).random((64, 64)), Path(folder, "first"))
        for size in (304, 1000):
            source, image = (
                Path(folder, f"{size}.tif"),
                simulate_bed(np.random.default_rng(1003), size=size, crowded=True)[0],
            )
            write_volume(source, image, spacing=(10, 10))
            taken = seconds(partial(measure_vessels, source, Path(folder, str(size))))
            print(f"{size} pixels a side: {taken.wall:.1f} s, {taken.cpu:.1f} s of CPU")


if __name__ == "__main__":
    cases = (capillaries, mouse, rossa, resaved, slabs, empty, geometry, speed)
    fire.Fire({case.__name__: case for case in cases})
