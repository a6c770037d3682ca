import math

import numpy as np
import pytest

from octa_monai.metrics.overlap import dice, small_vessel_dice, small_vessel_zone


def test_dice_by_hand():
    mask, truth = np.array([1, 1, 1, 0, 0]), np.array([0, 255, 255, 255, 255])
    assert dice(mask, truth) == pytest.approx(4 / 7)
    assert dice(mask, truth, where=np.arange(5) < 3) == pytest.approx(4 / 5)
    assert math.isnan(dice(0 * mask, 0 * truth))


def test_small_vessel_dice_sees_capillaries_alone():
    truth = np.zeros((80, 60), bool)
    truth[10:30] = truth[50:52] = truth[60:62] = True
    mask = truth.copy()
    mask[9], mask[60:62] = True, False
    assert dice(mask, truth) > 0.93
    assert small_vessel_dice(mask, truth, diameter=8) == pytest.approx(2 / 3)
    mask[70:72] = True
    assert small_vessel_dice(mask, truth, diameter=8) == pytest.approx(1 / 2)


@pytest.mark.parametrize(("diameter", "small"), [(18, False), (30, True)])
def test_a_24_um_tube_is_judged_alike_in_both_directions(diameter, small):
    across, along = np.zeros((2, 50, 50), bool)
    across[20:26], along[:, 20:30] = True, True
    for tube in (across, along):
        assert (small_vessel_zone(tube, diameter=diameter, spacing=(4, 2.4))[tube] == small).all()
