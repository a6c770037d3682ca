import numpy as np
import pytest
from scipy import ndimage, signal

from octa_monai import project
from octa_monai.errors import OctaError


@pytest.mark.parametrize("seed", range(3))
def test_en_face_planes_of_even_brightness_are_known_by_their_tails(seed):
    rng = np.random.default_rng(seed)
    blood = ndimage.maximum_filter(rng.random((48, 90, 48)) < 0.001, 3)
    flow = (signal.lfilter([1], [1, -0.85], blood, axis=1)[:, 40:] + 0.3) * rng.gamma(9, 1 / 9, (48, 50, 48))
    with pytest.raises(OctaError, match="tails from plane to plane"):
        project(flow.swapaxes(0, 1))
    np.testing.assert_array_equal(project(flow.swapaxes(0, 1), axes="YZX"), project(flow))
