import numpy as np
import pytest
import torch

from octa_monai.denoising.alignment import Matcher, jitter, shifted, track
from octa_monai.simulation.fields import correlated_noise


def positions_of(volume, corrupted=()):
    flagged = np.isin(np.arange(len(volume)), corrupted)
    return track(Matcher(volume.shape[1:]), torch.tensor(volume.astype("f4")), flagged)[0]


@pytest.mark.parametrize("seed", range(3))
def test_jumps_in_depth_and_sideways_are_measured(cortex, seed):
    jumps = np.random.default_rng(seed).integers(-3, 4, (len(cortex.scan), 2))
    moved = np.stack([np.roll(bscan, jump, (0, 1)) for bscan, jump in zip(cortex.scan, jumps, strict=True)])
    misses = np.diff(np.delete(positions_of(moved, cortex.corrupted) - jumps, cortex.corrupted, 0), axis=0)
    # The phantom's own oblique vessels move too, sideways above all. Unaligned, the mean miss is 2.3.
    assert np.abs(misses[:, 0]).mean() < 0.5
    assert np.abs(misses[:, 1]).mean() < 1.2


def test_a_still_volume_and_pure_noise_are_left_alone(cortex):
    assert not positions_of(cortex.scan, cortex.corrupted).any()
    assert not positions_of(np.random.default_rng(0).gamma(2, size=(30, 48, 64))).any()


def test_the_slope_of_the_tissue_is_not_jitter():
    positions = np.stack([np.arange(100) // 10, np.zeros(100, int)], 1)
    positions[50, 1] = 4
    assert np.argwhere(jitter(positions)[15:-15]).tolist() == [[35, 1]]


def test_shifting_repeats_the_border():
    image = torch.arange(6.0).reshape(2, 3)
    assert shifted(image, np.array([1, -1])).tolist() == [[1, 2, 2], [1, 2, 2]]


@pytest.mark.parametrize("grain", [1.0, 1.5, 2.5])
def test_coarse_speckle_matches_itself_by_chance_and_gets_no_jump(grain):
    fields = correlated_noise(np.random.default_rng(2027), (2, 48, 128, 128), (0, 0, grain, grain))
    assert not positions_of(np.hypot(*fields)).any()
