import numpy as np
import pytest
import tifffile

from octa_monai.denoising.motion import a_line_profile, detect_motion, too_long_to_bridge
from octa_monai.engines.surveyors import FastSurveyor
from octa_monai.io import open_volume
from octa_monai.simulation.flow import random_runs


def flags(gains, seed=0):
    """Flags for speckle whose rows, or parts of rows, have the given gains."""
    volume = np.random.default_rng(seed).gamma(3, size=(len(gains), 24, 96)) * np.reshape(
        gains, (len(gains), 1, -1)
    )
    return np.flatnonzero(detect_motion(np.stack([a_line_profile(bscan) for bscan in volume]))).tolist()


@pytest.mark.parametrize("seed", range(6))
def test_stripes_and_dropouts_in_a_third_of_a_drifting_volume(seed):
    rng = np.random.default_rng(seed)
    corrupted = random_runs(rng, 150, 1 / 3)
    corrupted[[0, -1]] = False
    ruin = np.where(rng.random(150) < 0.25, 0.2, rng.uniform(2, 4, 150))
    gains = (1 + 0.3 * np.sin(np.arange(150) / 25)) * np.where(corrupted, ruin, 1)
    assert flags(gains, seed) == np.flatnonzero(corrupted).tolist()


@pytest.mark.parametrize("length", [1, 3, 7, 12])
def test_a_run_is_found_whole(length):
    gains = np.ones(80)
    gains[30 : 30 + length] = 2.5
    assert flags(gains) == list(range(30, 30 + length))


def test_a_lone_dropout_at_one_end():
    assert flags(np.r_[[1] * 29, 0.2]) == [29]
    assert flags(np.r_[0.2, [1] * 28, 0.2]) == []


def test_a_vessel_between_two_stripes_does_not_join_them():
    gains = np.ones((60, 96))
    gains[25:36, :40] = 1 + np.sin(np.linspace(0, np.pi, 11))[:, None]
    gains[[27, 28, 29, 32, 33]] = 12
    assert flags(gains) == [27, 28, 29, 32, 33]


def test_a_partly_ruined_bscan():
    gains = np.ones((40, 96))
    gains[11, 50:82] = 3
    assert flags(gains) == [11]
    gains[10] = 0.2
    assert flags(gains) == [10, 11]


@pytest.mark.parametrize(
    "gains",
    [
        np.repeat([1.0, 3.0], 30),
        np.r_[[0.01] * 4, [1] * 30, [3] * 30, [0.01] * 4],
        np.sin(np.linspace(0.02, 3.12, 60)) ** 2,
        np.linspace(0.1, 4, 40),
        np.zeros(20),
    ],
    ids=["step", "black ends", "fading ends", "ramp", "empty"],
)
def test_changes_of_brightness_are_not_motion(gains):
    assert flags(gains) == []


def test_long_runs_and_one_sided_runs_cannot_be_bridged():
    flagged = np.array([int(mark) for mark in "111101111101111110111"], bool)
    assert "".join(str(int(lost)) for lost in too_long_to_bridge(flagged, 5)) == "111100000001111110000"


def test_finds_the_labelled_rows_of_a_real_awake_mouse(shared):
    folder = shared / "data" / "awake_mouse_en_face"
    rows = open_volume(tifffile.imread(folder / "AwakeOCA_orig.tif")[:, None])
    found = FastSurveyor(longest_run=3, checked=False).survey(rows).flagged
    labelled = np.load(folder / "stripe_label.npy").astype(bool).ravel()
    assert (found & labelled).sum() >= 25
    assert (found & ~labelled).sum() <= 5
