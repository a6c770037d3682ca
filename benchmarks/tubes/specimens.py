"""Simulated volumes with known vessels, and the many ways in which a user's volume may show them."""

from dataclasses import replace

import numpy as np
from scipy import ndimage, signal

from octa_monai import denoise
from octa_monai.simulation.anatomy import Anatomy, make_anatomy
from octa_monai.simulation.fields import log_uniform, smooth_field
from octa_monai.simulation.flow import random_runs, random_scanner, scan_flow
from octa_monai.simulation.tubes import Tubes, paint, wander

SHAPE = (32, 112, 96)
STREAM = 3  # of random numbers, so that no benchmark's seed gives a training volume
WITH_TRUNKS = 700  # the specimens from this number on
WALL = 0.4  # about half the peak of `Anatomy.large`


def specimen(number: int) -> dict[str, np.ndarray]:
    """One specimen's `noisy`, `truth` and `denoised` volumes, and its `labels`."""
    rng = np.random.default_rng([STREAM, number])
    tissue = str(rng.choice(["cortex", "retina", "avascular"], p=[0.77, 0.17, 0.06]))
    tissue = "cortex" if number >= WITH_TRUNKS else tissue
    scanner = replace(random_scanner(rng, tissue=tissue), structural=False)
    spacing, undersampled = np.minimum(scanner.spacing, 16), tissue == "retina" and rng.random() < 0.5
    if undersampled:
        spacing[::2] = rng.uniform(8, 16)
    elif tissue != "retina" and rng.random() < 0.3:  # a microscope's finer steps
        spacing[::2], spacing[1] = log_uniform(rng, 1.1, 2.6), log_uniform(rng, 1.1, 6)
    scanner = replace(scanner, spacing=tuple(spacing.tolist()))
    anatomy = make_anatomy(rng, SHAPE, spacing=scanner.spacing, tissue=tissue, undersampled=undersampled)
    if number >= WITH_TRUNKS:
        anatomy = _with_trunks(rng, anatomy)
    corrupted = random_runs(rng, SHAPE[0], 0.06 * (rng.random() < 0.15))
    phantom = scan_flow(rng, _roughened(rng, anatomy), scanner, corrupted=corrupted)
    clean = denoise(phantom.noisy, model="soad", spacing=scanner.spacing, unchecked=True, progress=False)
    volumes = {"noisy": phantom.noisy, "truth": phantom.truth, "denoised": np.asarray(clean)}
    labels = _labels(anatomy) & (tissue != "avascular")
    return {name: volume.astype(np.float16) for name, volume in volumes.items()} | {"labels": labels}


def _with_trunks(rng: np.random.Generator, anatomy: Anatomy) -> Anatomy:
    """With far wider vessels at any depth. Half of these specimens give them no tails, as in a microscope."""
    spacing, flow, power, large = np.array(anatomy.spacing), anatomy.flow, anatomy.power, anatomy.large
    tail, keep = rng.uniform(0.2, 0.9) * (rng.random() < 0.5), 1 - 1 / log_uniform(rng, 6, 40)
    fading = spacing[1] / log_uniform(rng, 50, 2000)
    for _ in range(rng.integers(2, 5)):
        radius, lumen = (
            log_uniform(rng, 4, 20) * np.sqrt(spacing[0] * spacing[2]),
            np.zeros(SHAPE, np.float32),
        )
        course = {"length": 1.5 * np.max(spacing * SHAPE), "step": 0.4 * radius, "straightness": 60 * radius}
        points, headings = wander(rng, rng.random((1, 3)) * SHAPE * spacing, freedom=(1, 0.15, 1), **course)
        ones, squash = np.ones(points.shape[1]), np.array([1, rng.uniform(1, 1.6), 1])
        tubes = Tubes(points[0] * squash, headings[0], radius * ones, ones)
        paint(lumen, tubes, spacing=spacing * squash, blur=0, edge=log_uniform(rng, 6, 24))
        power = power + lumen * (rng.uniform(0.5, 1) * power.max(axis=(0, 2)).mean() * 1.5 - power)
        power = power * np.exp(-fading * np.cumsum(lumen, axis=1))
        below = tail * signal.lfilter([0, 1 - keep], [1, -keep], lumen, axis=1)
        flow = np.maximum(flow + lumen * (rng.uniform(0.4, 1) - flow), below * (1 - lumen))
        large = np.maximum(large, 2 * WALL * lumen)
    return replace(anatomy, flow=flow, power=power, large=large)


def _roughened(rng: np.random.Generator, anatomy: Anatomy) -> Anatomy:
    """With what real volumes have besides: uneven flow, grainy tissue, a longer focus and a cover glass."""
    flow, power = anatomy.flow, anatomy.power

    def grain(spread: float) -> np.ndarray:
        return np.exp(np.float32(spread) * smooth_field(rng, SHAPE, log_uniform(rng, 1.2, 5) * np.ones(3)))

    if rng.random() < 0.4:
        flow = np.minimum(flow * grain(rng.uniform(0, 0.3)), 1)
    if rng.random() < 0.3:
        power = power * grain(rng.uniform(0, 0.4))
    if rng.random() < 0.3:
        flow = ndimage.gaussian_filter(flow, rng.uniform(0, (0.7, 1.5, 0.9)))
    if rng.random() < 0.12:
        height = anatomy.surface.min() / anatomy.spacing[1] * rng.uniform(0.2, 1)
        tilted = height + rng.normal(0, 0.04) * np.arange(SHAPE[2])
        glass = np.exp(-(((np.arange(SHAPE[1])[:, None] - tilted) / rng.uniform(0.8, 2.5)) ** 2))
        flow, power = np.maximum(flow, rng.uniform(0.3, 1) * glass), np.maximum(power, glass)
    return replace(anatomy, flow=flow.astype(np.float32), power=power.astype(np.float32))


def _labels(anatomy: Anatomy) -> np.ndarray:
    """The lumen of every vessel, and the voxels that a capillary's axis passes through."""
    tubes, spacing = anatomy.capillaries, np.array(anatomy.spacing)
    lumen, axes = np.zeros(SHAPE, np.float32), np.zeros(SHAPE, bool)
    paint(lumen, replace(tubes, values=np.ones(len(tubes.values))), spacing=spacing, blur=0, edge=8)
    for along in np.linspace(-0.4, 0.4, 5):
        voxels = np.rint((tubes.points + along * tubes.radii[:, None] * tubes.headings) / spacing).astype(int)
        axes[tuple(voxels[((voxels >= 0) & (voxels < SHAPE)).all(axis=1)].T)] = True
    inside, wide = np.arange(SHAPE[1])[:, None] * spacing[1] > anatomy.surface[:, None], anatomy.large > WALL
    return np.stack([wide | (((lumen > 0.5) | axes) & inside), axes & inside & ~wide])
