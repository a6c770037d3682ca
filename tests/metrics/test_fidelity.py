import math

import numpy as np
import pytest
import torch
from monai.metrics import SSIMMetric

from octa_monai.metrics.fidelity import psnr, ssim


def test_psnr_by_hand_and_without_missing_values():
    image = np.full((4, 4), 0.1)
    image[0, 0] = np.nan
    assert psnr(image, np.zeros((4, 4)), data_range=1) == pytest.approx(20)
    assert psnr(image, image, data_range=1) == math.inf


def test_ssim_agrees_with_monai_and_skips_missing_values():
    rng = np.random.default_rng(0)
    reference = rng.random((40, 50), np.float32)
    image = reference + rng.normal(0, 0.2, reference.shape).astype(np.float32)
    expected = SSIMMetric(2)(*(torch.tensor(array[None, None, 1:]) for array in (image, reference))).item()
    image[0] = np.nan
    assert ssim(image, reference, data_range=1) == pytest.approx(expected, abs=1e-4)
    assert math.isnan(ssim(image[:9], reference[:9], data_range=1))
