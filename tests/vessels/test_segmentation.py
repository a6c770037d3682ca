import numpy as np
import pytest
import torch
from PIL import Image
from skimage.filters import frangi

from octa_monai.io import open_volume
from octa_monai.io.models import SHIPPED
from octa_monai.metrics.overlap import dice
from octa_monai.simulation.en_face import simulate_en_face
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


def test_it_beats_frangi_at_its_best_threshold_on_real_mouse_cortex(shared, model):
    folder = shared / "data" / "awake_mouse_en_face"
    image = open_volume(folder / "AwakeOCA_orig.tif").read_float()[0]
    truth = np.array(Image.open(folder / "AwakeOCA_mask_gt.png").convert("L")) > 127
    ridges = frangi(image, sigmas=(1, 2, 4, 8), black_ridges=False)
    best = max(dice(ridges > level, truth) for level in np.percentile(ridges, range(40, 96, 5)))
    assert dice(vessel_probability(image, model=model) > THRESHOLD, truth) > best


@pytest.mark.parametrize("noise", ["normal", "rayleigh", "exponential", "random"])
def test_noise_holds_no_vessels(model, noise):
    image = getattr(np.random.default_rng(0), noise)(size=(200, 200))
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


def test_tiles_leave_no_seam(phantoms):
    network = load_segmenter().network
    network.mixed_precision = False
    image = torch.from_numpy(np.hstack([image for image, _ in phantoms[:2]])[:150, :500])[None, None]
    with torch.no_grad():
        torch.testing.assert_close(
            EnFaceInferer(tile=128)(image, network), EnFaceInferer()(image, network), atol=1e-4, rtol=0
        )
