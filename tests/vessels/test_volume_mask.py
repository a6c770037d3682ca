import numpy as np
import pytest
from scipy import ndimage, signal

from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.drawn import VolumeDrawing
from octa_monai.simulation.flow import Scanner, scan_flow
from octa_monai.simulation.scoring import score_volume_mask
from octa_monai.vessels import volume_mask
from octa_monai.vessels.certainty import LEAST_CERTAINTY
from octa_monai.vessels.tissue import Tissue

SPACING, SHAPE = (4.0, 3.0, 3.0), (32, 80, 80)


def segment(volume, spacing=SPACING, **options):
    """The mask, and the certainty of its capillaries."""
    volume = volume.astype(np.float32)
    mask, suspects = volume_mask.find_tubes(volume.__getitem__, volume.shape, spacing, **options)
    return mask, suspects.certainty(Tissue.whole(volume.shape))


def phantom(seed, tissue="cortex"):
    rng = np.random.default_rng(seed)
    return scan_flow(rng, make_anatomy(rng, SHAPE, spacing=SPACING, tissue=tissue), Scanner(spacing=SPACING))


def known_miss(reason):
    return pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError)


@pytest.mark.parametrize("seed", [0, 1, pytest.param(2, marks=known_miss("89.5% are found"))])
def test_the_vessels_of_a_clean_volume_are_found_at_every_depth(seed):
    known = phantom(seed)
    mask, certainty = segment(known.truth + 0.08 * (known.noisy - known.truth))
    scores = score_volume_mask(mask, known.anatomy)
    assert certainty > LEAST_CERTAINTY
    assert min(scores[name] for name in ("found", "deep_found", "on_vessels", "filled")) > 0.9


def test_capillaries_beside_vessels_thirty_times_as_bright_are_found_or_else_doubted():
    anatomy = phantom(0).anatomy
    flow = np.maximum(anatomy.large, anatomy.flow / 30)
    mask, certainty = segment(flow + np.random.default_rng(0).normal(0.003, 0.0005, SHAPE))
    scores = score_volume_mask(mask, anatomy)
    assert scores["on_vessels"] > 0.95 and (scores["found"] > 0.9 or certainty < LEAST_CERTAINTY)


@pytest.mark.parametrize(("spacing", "shape"), [(SPACING, (61, 33, 47)), ((1.5, 4, 1), (101, 20, 75))])
def test_a_chunked_run_equals_a_whole_one(spacing, shape):
    volume = np.pad(phantom(0).truth, 80, "symmetric")[: shape[0], 90:, : shape[2]][:, : shape[1]]
    whole, chunked = segment(volume, spacing), segment(volume, spacing, chunk_voxels=1)
    assert whole[0].any() and np.array_equal(chunked[0], whole[0])
    assert chunked[1] == pytest.approx(whole[1], abs=1e-3)


def test_a_wide_bscan_in_tiles_equals_a_whole_one(monkeypatch):
    volume = np.tile(phantom(0).truth[:8, 10:42], 7)
    whole, _ = segment(volume)
    monkeypatch.setattr(volume_mask, "TILE", 128)
    assert whole.any() and np.array_equal(segment(volume)[0], whole)


@pytest.mark.parametrize("shape", [(2, 1, 1), (3, 5, 7), (2, 40, 3)])
def test_the_smallest_volumes_have_a_mask(shape):
    assert segment(np.random.default_rng(0).random(shape), (0.5, 0.5, 0.5))[0].shape == shape


def test_gain_and_offset_do_not_change_the_mask():
    volume = phantom(0).noisy
    mask, scaled = segment(volume)[0], segment(1000 * volume + 300)[0]
    assert np.sum(mask != scaled) < 0.01 * mask.sum()


@pytest.mark.parametrize(
    "share", [0.3, pytest.param(0.6, marks=known_miss("a third of the mask lies in this unfading tail"))]
)
def test_a_bright_tail_is_left_out_and_a_diving_vessel_is_not(share):
    ends = np.array([[(0, 40, 50), (200, 40, 70)], [(100, 0, 150), (100, 200, 150)]], float)
    vessels = VolumeDrawing([(*ends[0], 30), (*ends[1], 16)], 200).mask(SPACING)
    lit = np.maximum(vessels, share * signal.lfilter([0, 0.2], [1, -0.97], vessels, axis=1).clip(max=1))
    mask, _ = segment(
        ndimage.gaussian_filter(lit, 0.6) + np.random.default_rng(0).normal(0.1, 0.01, lit.shape)
    )
    assert mask[ndimage.binary_erosion(vessels)].mean() > 0.98
    assert ndimage.binary_dilation(vessels, iterations=2)[mask].mean() > 0.97


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.standard_normal(SHAPE),
        lambda rng: np.maximum(rng.exponential(size=SHAPE) - 2.5, 0),
        lambda rng: ndimage.gaussian_filter(rng.exponential(size=SHAPE), 1.5),
        lambda rng: np.ones(SHAPE),
        pytest.param(lambda rng: phantom(3, "avascular").noisy, marks=known_miss("0.5% of it is marked")),
        lambda rng: phantom(4, "avascular").truth,
    ],
    ids=["white", "thresholded", "mottled", "constant", "bare tissue", "clean bare tissue"],
)
def test_nothing_is_invented(make):
    assert not segment(make(np.random.default_rng(0)))[0].any()
