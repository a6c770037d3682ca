import numpy as np
import pytest
from scipy import ndimage

from octa_monai import measure_vessels
from octa_monai.simulation.beds import draw_bed
from octa_monai.vessels.stripes import marked_stripes, without_stripes


@pytest.fixture(scope="module")
def image():
    rng = np.random.default_rng(2)
    bed = draw_bed(rng, 128, 2.5, crowded=False)
    return (0.2 + bed.capillaries.clip(0, 1.2)) * rng.gamma(60, 1 / 60, bed.mask.shape)


def test_a_thin_stripe_is_filled_in_and_a_thick_one_left_out(image, tmp_path):
    striped, thin, thick = image.copy(), [30, 31, 32], list(range(80, 88))
    striped[thin + thick] += 0.8
    clean, result = measure_vessels(image), measure_vessels(striped, tmp_path / "out")
    assert "stripes" not in clean.record and result.record["stripes"] == thin + thick
    assert result.record["unrecovered"] == thick and "stripes" in (tmp_path / "out/report.html").read_text(
        "utf-8"
    )
    assert result.mask[thin].mean() == pytest.approx(clean.mask[thin].mean(), abs=0.12)
    assert measure_vessels(striped, unchecked=True).mask[thin].mean() > clean.mask[thin].mean() + 0.3


def test_a_vessel_along_a_bscan_stays_even_if_the_detector_flags_it(image):
    tube = np.zeros(image.shape)
    tube[60:65] = 2
    blurred, mask = image + ndimage.gaussian_filter(tube, 1.2), (image > 0.6) | (tube > 0)
    assert marked_stripes(blurred, mask, lambda: list(range(60, 65))) == []
    assert marked_stripes(image + tube, mask, lambda: list(range(60, 65))) == list(range(60, 65))


def test_missing_rows_beside_a_vessel_are_no_stripe(image):
    gappy, mask = image.copy(), image > 0.6
    gappy[:3], mask[:3], mask[3] = np.nan, False, True
    assert marked_stripes(gappy, mask, lambda: [0, 1, 2]) == []


def test_filling_in_is_exact_on_a_ramp_and_keeps_what_is_missing():
    ramp = np.arange(12.0)[:, None] * np.ones(3)
    ramp[5, 0] = np.nan
    striped = ramp + 9 * np.isin(np.arange(12), [0, 4, 5, 6])[:, None]
    repaired, lost = without_stripes(striped, [0, 4, 5, 6])
    np.testing.assert_allclose(repaired[1:], ramp[1:])
    assert lost == [] and np.all(repaired[0] == 1)
