import math

import numpy as np
import pytest

from octa_monai.metrics.boxes import Box, box_map, propose_boxes
from octa_monai.metrics.contrast import cnr, msr, reference_regions, region_scores


def test_formulas_by_hand():
    # Means 10 and 2; variances 4 and 1.
    assert cnr(np.array([8, 12]), np.array([1, 3])) == pytest.approx(8 / math.sqrt(2.5))
    assert msr(np.array([8, 12])) == pytest.approx(5)


@pytest.mark.parametrize("seed", range(5))
def test_cnr_ignores_gain_offset_and_missing_values(seed):
    rng = np.random.default_rng(seed)
    roi, background = rng.normal(5, 2, 50), rng.normal(1, 1, 500)
    gain, offset = rng.uniform(1e-6, 1e3), rng.uniform(-1e3, 1e3)
    changed = np.append(gain * roi + offset, [np.nan, np.inf]), gain * background + offset
    assert cnr(*changed) == pytest.approx(cnr(roi, background))


@pytest.mark.parametrize("roi", [[0, 0, 0], [9, 9, 9], [5, 9, 7], []])
@pytest.mark.parametrize("level", [0, 0.1])
def test_an_empty_thresholded_background_gives_no_cnr(roi, level):
    assert math.isnan(cnr(np.array(roi), np.full(300, level)))


def test_a_constant_roi_gives_no_msr():
    assert math.isnan(msr(np.full(30, 0.1)))


def test_overlapping_boxes_keep_all_their_pixels_and_backgrounds_are_pooled():
    image = np.random.default_rng(0).random((20, 30))
    boxes = [
        Box(0, "roi", 0, 0, 6, 6),
        Box(0, "bg", 9, 0, 20, 9),
        Box(0, "roi", 3, 3, 8, 8),
        Box(0, "bg", 9, 5, 20, 30),
    ]
    pooled = np.concatenate([image[9:, :9].ravel(), image[9:, 5:].ravel()])
    expected = [(cnr(roi, pooled), msr(roi)) for roi in (image[:6, :6], image[3:8, 3:8])]
    np.testing.assert_allclose(region_scores(image, box_map(boxes, image.shape)), expected)


def scene(seed):
    rng = np.random.default_rng(seed)
    vessels = np.zeros((96, 180), bool)
    for left in range(5, 180, 20):
        top = rng.integers(30, 50)
        vessels[top : top + 9, left : left + 9] = True
    image = np.where(vessels, 100, 20) + rng.normal(0, 4, vessels.shape)
    image[:24] = 0
    return image, vessels


@pytest.mark.parametrize("seed", range(5))
def test_proposed_boxes_lie_in_vessels_and_on_noisy_background(seed):
    image, vessels = scene(seed)
    boxes = propose_boxes(image, bscan=7)
    assert [box.kind for box in boxes] == ["roi"] * 9 + ["bg"] * 5
    for box in boxes:
        assert box.bscan == 7 and box.top >= 24
        assert (vessels[box.window] == (box.kind == "roi")).all()


@pytest.mark.parametrize("image", [np.zeros((40, 40)), np.full((40, 40), np.nan), np.eye(5)])
def test_nothing_is_proposed_on_nothing(image):
    assert propose_boxes(image) == []


def test_a_strip_that_grazes_a_vessel_or_holds_none_gets_no_roi():
    image = np.random.default_rng(0).normal(20, 4, (96, 180))
    image[40:50, 10:21] += 80
    [roi] = [box for box in propose_boxes(image) if box.kind == "roi"]
    assert image[roi.window].min() > 70


def test_reference_regions_are_the_vessels_and_the_dark_tissue():
    image, vessels = scene(0)
    regions = reference_regions(image[24:])[0]
    assert ((regions == 2) == vessels[24:]).all()
    assert (regions == 1).sum() == pytest.approx((~vessels[24:]).sum() / 2, abs=1)
