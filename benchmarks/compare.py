"""The figures of docs/compare.md.

python -m benchmarks.compare itself IMAGE          moved, turned, dimmed and with new noise
python -m benchmarks.compare constriction IMAGE    chosen vessels narrowed by 10%, in it and in a simulation
python -m benchmarks.compare intervals [IMAGE]     20 pairs with no change: simulated, or of its crops
python -m benchmarks.compare places IMAGE...       the likeness of each to the next
"""

from itertools import pairwise

import fire
import numpy as np

from octa_monai import compare, measure_vessels
from octa_monai.io import open_volume
from octa_monai.simulation.pairs import Bed, constricted, lone_vessels, moved
from octa_monai.vessels.change.registration import register_images
from octa_monai.vessels.change.scan import Scan

GAIN, NOISE = 0.7, 0.2  # the noise as a share of the image's own spread


def _noisy(image, rng, share=NOISE):
    return image + rng.normal(0, share * np.nanstd(image), image.shape)


def _again(image, rng, degrees=3, order=3):
    return _noisy(GAIN * moved(image, degrees=degrees, shift=rng.uniform(-12, 12, 2), order=order), rng)


def itself(image):
    image = open_volume(image).bscan(0)
    for name, order in (("cubic", 3), ("linear", 1)):
        row = compare(image, _again(image, np.random.default_rng(0), order=order)).row()
        print(
            name, {key: round(value, 2) for key, value in row.items() if "change" in key or "segments" in key}
        )


def _say(name, segments, chosen):
    changes = np.array(segments["diameter_change_percent"])
    for which, part in (("chosen", changes[chosen]), ("other", changes[~chosen])):
        spread = f"SD {part.std():.1f}, median {np.median(part):+.1f}"
        print(f"{name}: {len(part)} {which} segments change by {part.mean():+.1f}% ({spread})")


def constriction(image):
    image, rng = open_volume(image).bscan(0), np.random.default_rng(0)
    lines = measure_vessels(image).vessels.centrelines
    chosen = lone_vessels(rng, lines, thinnest=6, shortest=25)
    segments = compare(image, _again(constricted(image, lines, chosen, 0.9), rng)).segments()
    _say("given image", segments, np.isin(segments["segment"], chosen + 1))
    bed = Bed.random(rng)
    narrowed = np.arange(len(bed.radii)) % 2 == 0
    second = bed.scaled(np.where(narrowed, 0.9, 1)).image(rng, gain=GAIN)
    segments = compare(bed.image(rng), moved(second, degrees=3, shift=(7.3, -11.6))).segments()
    _say("simulated", segments, narrowed[bed.nearest(np.c_[segments["row"], segments["column"]])])


def intervals(image=None, pairs=20, first=1000):
    rows, whole = [], image and open_volume(image).bscan(0)
    for rng in map(np.random.default_rng, range(first, first + pairs)):
        if image:
            top, left = rng.integers(np.subtract(whole.shape, 256))
            crop = whole[top : top + 256, left : left + 256]
            one = _noisy(crop, rng, rng.uniform(0, 1.5) * NOISE)
            scans = one, _again(crop, rng, rng.uniform(-5, 5), order=rng.choice([1, 3]))
        else:
            bed = Bed.random(rng)
            second = bed.image(rng, gain=GAIN)
            scans = bed.image(rng), moved(second, degrees=rng.uniform(-5, 5), shift=rng.uniform(-12, 12, 2))
        rows.append(compare(*scans).row())
    for name in (key.removesuffix("_change_percent") for key in rows[0] if key.endswith("_change_percent")):
        low, high = (
            np.array([row[f"{name}_change_{end}_percent"] for row in rows]) for end in ("low", "high")
        )
        held, middle, half = (
            np.sum((low <= 0) & (high >= 0)),
            np.mean(low + high) / 2,
            np.mean(high - low) / 2,
        )
        print(f"{name}: holds 0 in {held} of {np.isfinite(low).sum()}, mean {middle:+.1f} ± {half:.1f}%")
    print(
        "mean lost, gained and matched:",
        *(np.mean([row[f"{name}_segments"] for row in rows]) for name in ("lost", "gained", "matched")),
    )


def places(*images):
    scans = (Scan.of_image(open_volume(image).bscan(0), np.ones(2)) for image in images)
    print(*(f"{register_images(*pair)[1]:.2f}" for pair in pairwise(scans)))


if __name__ == "__main__":
    fire.Fire({each.__name__: each for each in (itself, constriction, intervals, places)})
