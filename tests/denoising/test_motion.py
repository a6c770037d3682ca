from contextlib import suppress

import numpy as np
import pytest

from octa_monai.denoising.motion import UnclearMotionError, detect_motion, look_at, too_long_to_bridge
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.flow import Scanner, random_runs, scan_flow


def flags(gains, seed=0):
    """Flags for speckle whose rows, or parts of rows, have the given gains."""
    volume = np.random.default_rng(seed).gamma(3, size=(len(gains), 24, 96)) * np.reshape(
        gains, (len(gains), 1, -1)
    )
    return found_in(volume)


def found_in(volume):
    return np.flatnonzero(detect_motion([look_at(bscan) for bscan in volume])).tolist()


@pytest.fixture(scope="module")
def tissue(cortex):
    """120 B-scans without noise, and the same tissue as motion lights it up."""
    still = np.concatenate([cortex.truth, cortex.truth[::-1], cortex.truth])
    return still, np.maximum(still, 4 * np.median(still, 2, keepdims=True))


def speckled(volume, seed=0):
    return volume * np.random.default_rng(seed).gamma(6, 1 / 6, volume.shape)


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


@pytest.mark.parametrize(("start", "length"), [(0, 2), (0, 25), (50, 21), (30, 40), (95, 25), (117, 3)])
@pytest.mark.parametrize("kind", ["dim", "noise", "bright", "restless"])
def test_blinks_and_bright_runs_of_any_length_anywhere(tissue, kind, start, length):
    (still, lit), run = tissue, slice(start, start + length)
    strength = np.random.default_rng(start).uniform(0.5, 1, (120, 1, 1))
    ruined = {
        "dim": still / 20,
        "noise": np.full_like(still, still.min()),
        "bright": lit,
        "restless": still + strength * (lit - still),
    }
    volume = still.copy()
    volume[run] = ruined[kind][run]
    assert found_in(speckled(volume)) == list(range(start, start + length))


def test_blinks_that_show_no_tissue_are_found_at_both_ends_and_over_most_of_a_scan(tissue):
    for blinks in (np.r_[:10, 110:120], np.r_[40:120]):
        volume = tissue[0].copy()
        volume[blinks] = volume.min()
        assert found_in(speckled(volume)) == blinks.tolist()


@pytest.mark.parametrize("ruined", [np.r_[20:100], np.flatnonzero(np.arange(120) % 4)])
def test_refuses_when_either_part_could_be_the_sound_one(tissue, ruined):
    volume = tissue[0].copy()
    volume[ruined] = tissue[1][ruined]
    looks = [look_at(bscan) for bscan in speckled(volume)]
    with pytest.raises(UnclearMotionError, match="--motion"):
        detect_motion(looks)
    assert detect_motion(looks, checked=False).any()


def test_half_a_scan_that_has_lost_its_contrast_is_no_step_of_gain(tissue):
    volume = np.concatenate([tissue[0][:60], tissue[1][60:]])
    with suppress(UnclearMotionError):
        assert found_in(speckled(volume)) == list(range(60, 120))


def test_the_change_between_widely_spaced_bscans_is_neither_motion_nor_a_jump(survey):
    rng, scanner = np.random.default_rng(16), Scanner(spacing=(16, 3, 3))
    volume = scan_flow(rng, make_anatomy(rng, (64, 96, 192), spacing=scanner.spacing), scanner).noisy
    scan = survey(volume)
    assert not scan.flagged.any()
    assert not scan.positions.any()


def test_a_lone_dropout_at_one_end():
    assert flags(np.r_[[1] * 29, 0.2]) == [29]
    assert flags(np.r_[0.2, [1] * 28, 0.2]) == [0, 29]
    assert flags(np.r_[0.05, [1] * 28, 0.05]) == []  # nearly black at both ends: the tissue stops


def test_a_vessel_along_the_bscans_is_not_a_run():
    gains = np.ones((60, 96))
    gains[25:36, :40] = 1 + np.sin(np.linspace(0, np.pi, 11))[:, None]
    assert flags(gains) == []


@pytest.mark.xfail(
    strict=True, reason="the stripes hide the vessel's swelling, so its middle looks partly ruined"
)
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


@pytest.mark.parametrize("seed", range(4))
def test_a_long_run_that_wavers_or_is_dimmed_tenfold_in_any_specimen(seed):
    rng = np.random.default_rng(seed)
    short = scan_flow(rng, make_anatomy(rng, (40, 64, 96)), Scanner()).truth
    still = np.concatenate([short, short[::-1], short])
    lit = np.maximum(still, 4 * np.median(still, 2, keepdims=True))
    wavering = still + rng.uniform(0.5, 1, (120, 1, 1)) * (lit - still)
    for ruined, start, stop in ((wavering, 0, 25), (wavering, 30, 70), (still / 10, 95, 120)):
        volume = np.concatenate([still[:start], ruined[start:stop], still[stop:]])
        assert found_in(speckled(volume)) == list(range(start, stop))


def test_large_vessels_on_black_tissue_are_seldom_taken_for_motion():
    scanner, marks = Scanner(spacing=(18, 2.5, 2.5), leak=0.04, floor=0.012, threshold=0.03), []
    for rng in map(np.random.default_rng, range(8)):
        corrupted = random_runs(rng, 48, 0.08)
        anatomy = make_anatomy(rng, (48, 80, 128), spacing=scanner.spacing)
        found = found_in(scan_flow(rng, anatomy, scanner, corrupted=corrupted).noisy)
        marks.append((np.isin(np.arange(48), found), corrupted))
    found, corrupted = np.concatenate(marks, 1)
    assert found[corrupted].mean() > 0.9 and found[~corrupted].mean() < 0.03


def test_faint_stripes_in_a_thin_retina_amid_empty_space():
    rng = np.random.default_rng(0)
    volume = np.zeros((80, 160, 192))
    volume[:, 60:100] = rng.exponential(size=(80, 40, 192)) * (rng.random((80, 40, 192)) < 0.5)
    volume[[9, 30, 31, 62], 60:100] += 0.2 * rng.exponential(size=(4, 40, 192))
    assert found_in(volume) == [9, 30, 31, 62]


def test_a_dropout_in_half_a_bscan_amid_large_vessels():
    rng, scanner = np.random.default_rng(5), Scanner(spacing=(18, 2.5, 2.5), leak=0.06, threshold=0.025)
    volume = scan_flow(rng, make_anatomy(rng, (48, 80, 128), spacing=scanner.spacing), scanner).noisy
    volume[20, :, :64] /= 50
    assert 20 in found_in(volume)


def test_a_black_bscan_is_flagged_in_a_dim_margin_too(tissue):
    volume = speckled(tissue[0])
    volume[:8] /= 20
    volume[-8:] /= 20
    volume[0] = 0
    assert found_in(volume) == [0]
