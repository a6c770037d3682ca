import numpy as np
import pytest

from octa_monai import measure_vessels
from octa_monai.errors import OctaError
from octa_monai.simulation.beds import draw_bed
from octa_monai.vessels.trust import is_black_on_white, misses_the_bed


def test_a_bright_bed_that_the_mask_lacks_is_missed_and_a_dark_one_is_not():
    mask = np.zeros((80, 80), bool)
    mask[:30].reshape(5, 6, 80)[:, :2] = True
    grain = np.random.default_rng(0).random(mask.shape)
    assert misses_the_bed(grain, mask) and not misses_the_bed(grain + 3 * mask, mask)


def test_unmarked_stripes_are_no_bed():
    mask = np.zeros((80, 80), bool)
    mask[:, 10:13] = True
    assert not misses_the_bed(mask + 2.0 * (np.arange(80) % 16 < 3)[:, None], mask)


def test_an_image_that_is_mostly_an_even_bright_bed_gets_no_density_from_the_network():
    rng = np.random.default_rng(1)
    image = rng.gamma(10, 1 / 10, (160, 256))
    image[:, :64] = (0.1 + draw_bed(rng, 160, 3, crowded=False).capillaries[:, :64].clip(0, 1)) * 0.9
    row = measure_vessels(image).row()
    assert np.isnan(row["area_density_percent"]) and "--plexus deep" in row["problem"]
    assert measure_vessels(image, method="otsu").row()["problem"] is None


@pytest.mark.parametrize("seed", range(4))
def test_a_crowded_mask_is_refused_only_the_wrong_way_round(seed):
    mask = draw_bed(np.random.default_rng(seed), 128, 2.5, crowded=True).mask
    assert 0.3 < mask.mean() < 0.7 and not is_black_on_white(mask) and is_black_on_white(~mask)
    with pytest.raises(OctaError, match="inverted"):
        measure_vessels(~mask)
