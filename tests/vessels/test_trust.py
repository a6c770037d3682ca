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


def test_an_image_whose_bed_is_mostly_as_even_as_noise_gets_no_density():
    rng = np.random.default_rng(1)
    image = rng.gamma(6, 1 / 6, (192, 192))
    image[8:72, 8:72] = (0.2 + draw_bed(rng, 64, 3, crowded=True).capillaries.clip(0, 1)) * 0.9
    row = measure_vessels(image).row()
    assert np.isnan(row["area_density_percent"]) and "--plexus deep" in row["problem"]
    assert measure_vessels(image, method="otsu").row()["problem"] is None


@pytest.mark.parametrize("seed", range(4))
def test_a_crowded_mask_is_refused_only_the_wrong_way_round(seed):
    mask = draw_bed(np.random.default_rng(seed), 128, 2.5, crowded=True).mask
    assert 0.3 < mask.mean() < 0.7 and not is_black_on_white(mask) and is_black_on_white(~mask)
    with pytest.raises(OctaError, match="inverted"):
        measure_vessels(~mask)
