import numpy as np
import pytest
import torch
from PIL import Image
from skimage.filters import frangi, threshold_otsu

from octa_monai.io import open_volume
from octa_monai.io.models import SHIPPED
from octa_monai.metrics.overlap import dice
from octa_monai.simulation.en_face import simulate_en_face
from octa_monai.vessels.morphometry import measure
from octa_monai.vessels.segmentation import THRESHOLD, EnFaceInferer, load_segmenter, vessel_probability


@pytest.fixture(scope="module")
def model():
    return load_segmenter()


@pytest.fixture(scope="module")
def phantoms():
    """Seeds far from those of training."""
    drawn = (simulate_en_face(np.random.default_rng(10_000 + seed)) for seed in range(6))
    return [(image, mask) for image, mask in drawn if mask.any()]


def test_the_shipped_model_is_small():
    assert sum(file.stat().st_size for file in (SHIPPED / "vessels").iterdir()) < 3e6


@pytest.mark.parametrize("skip", [1, 2])
def test_it_finds_unseen_simulated_vessels_on_square_and_unequal_pixels(model, phantoms, skip):
    scores = [
        dice(
            vessel_probability(image[::skip], spacing=(2.0 * skip, 2.0), model=model) > THRESHOLD,
            mask[::skip],
        )
        for image, mask in phantoms
    ]
    assert np.mean(scores) > 0.85


MISSES_CAPILLARIES = pytest.mark.xfail(strict=True, reason="it drops part of this image's capillary bed")


@pytest.mark.parametrize("threshold", ["otsu", pytest.param("best", marks=MISSES_CAPILLARIES)])
def test_it_beats_frangi_on_real_mouse_cortex(shared, model, threshold):
    folder = shared / "data" / "awake_mouse_en_face"
    image = open_volume(folder / "AwakeOCA_orig.tif").read_float()[0]
    truth = np.array(Image.open(folder / "AwakeOCA_mask_gt.png").convert("L")) > 127
    ridges = frangi(image, sigmas=(1, 2, 4, 8), black_ridges=False)
    levels = [threshold_otsu(ridges)] if threshold == "otsu" else np.percentile(ridges, range(40, 96, 5))
    best = max(dice(ridges > level, truth) for level in levels)
    assert dice(vessel_probability(image, model=model) > THRESHOLD, truth) > best


@pytest.mark.parametrize("noise", ["normal", "rayleigh", "exponential", "random"])
@pytest.mark.parametrize("shape", [(64, 64), (200, 200), (45, 301)])
def test_noise_holds_no_vessels(model, noise, shape):
    image = getattr(np.random.default_rng(0), noise)(size=shape)
    assert np.mean(vessel_probability(image, model=model) > THRESHOLD) < 0.001


@pytest.mark.parametrize("value", [0, 255, np.nan])
@pytest.mark.parametrize("shape", [(1, 1), (7, 101)])
def test_a_flat_image_of_any_size_holds_none(model, value, shape):
    probability = vessel_probability(np.full(shape, value), model=model)
    assert probability.shape == shape and probability.max() < THRESHOLD


def test_units_a_hot_pixel_and_lost_rows_leave_the_rest_alone(model, phantoms):
    image = phantoms[0][0]
    changed = image * 4000 - 90
    changed[3, 3], changed[100:103] = 1e12, np.nan
    before, after = (vessel_probability(one, model=model) > THRESHOLD for one in (image, changed))
    assert not after[100:103].any()
    assert dice(before, after, where=np.isfinite(changed)) > 0.98


@pytest.mark.parametrize("tube", [np.s_[40:46], np.s_[:, 60:70]])
@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_a_24_um_tube_along_either_scan_axis_is_not_taken_for_a_stripe(model, tube, noise):
    image = np.random.default_rng(0).rayleigh(noise, (90, 150))
    image[tube] += 1
    mask = vessel_probability(image, spacing=(4, 2.4), model=model) > THRESHOLD
    assert measure(mask, spacing=(4, 2.4)).values["diameter_mean"] == pytest.approx(24, rel=0.1)


def test_tiles_leave_no_seam(phantoms):
    network = load_segmenter().network
    network.mixed_precision = False
    image = torch.from_numpy(np.hstack([image for image, _ in phantoms[:2]])[:150, :500])[None, None]
    with torch.no_grad():
        torch.testing.assert_close(
            EnFaceInferer(tile=128)(image, network), EnFaceInferer()(image, network), atol=1e-4, rtol=0
        )
