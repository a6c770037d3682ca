import numpy as np
import pytest

from octa_monai.errors import OctaError
from octa_monai.io import open_volume
from octa_monai.vessels.surface import detect_surface


@pytest.mark.parametrize("trouble", [None, "window", "floater", "pit", "jump", "missing"])
def test_a_tilted_speckled_surface_is_found(trouble):
    top = 60 + np.arange(12)[:, None] * 0.3 + np.arange(160) * 0.1
    top[6:] += 15 * (trouble == "jump")
    level = np.where(np.arange(160)[:, None] >= top[:, None], 1.0, 0.1)
    if trouble == "window":
        level[:, 10:12] = 3
    if trouble == "floater":
        level[:, 10:25, 60:90] = 1
    if trouble == "pit":
        level[:, :130, 60:90] = 0.1
    if trouble == "missing":
        level[3] = level[:, :5] = np.nan
    volume = level * np.random.default_rng(0).rayleigh(size=level.shape)
    assert np.abs(detect_surface(open_volume(volume)) - top).max() <= 2.5


@pytest.mark.parametrize("volume", [np.zeros((4, 50, 60)), np.random.default_rng(0).random((4, 50, 60))])
def test_no_surface_is_invented(volume):
    with pytest.raises(OctaError, match="no tissue surface"):
        detect_surface(open_volume(volume))
