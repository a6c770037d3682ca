import numpy as np
import pytest

from octa_monai.angiography.classical import omag
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.repeats import (
    RepeatScanner,
    expected_omag,
    random_anatomy,
    random_repeat_scanner,
    scan_position,
    scan_repeats,
)


@pytest.mark.parametrize(
    ("static", "correlation", "exact"),
    [
        (0, 0, np.sqrt(np.pi) * (1 - 0.5**0.5)),
        (500, 0, np.sqrt(2 / np.pi)),
        (500, 0.75, np.sqrt(0.5 / np.pi)),
    ],
)
def test_the_truth_meets_its_closed_forms(static, correlation, exact):
    arguments = np.array([[static], [4.0], [correlation]])
    assert expected_omag(*arguments).item() == pytest.approx(2 * exact, rel=0.005)


@pytest.mark.parametrize("seed", range(4))
def test_omag_of_many_repeats_approaches_the_truth(seed):
    rng = np.random.default_rng(seed)
    scan = scan_repeats(rng, random_anatomy(rng, (1, 40, 40)), random_repeat_scanner(rng), repeats=600)
    ratio = omag(scan.frames[0]) / scan.truth[0]
    assert ratio.mean() == pytest.approx(1, abs=0.01)
    assert ratio.std() < 0.05


def test_the_truth_holds_under_drift_and_bulk_motion():
    rng = np.random.default_rng(1)
    anatomy = make_anatomy(rng, (4, 64, 96))
    scanner = RepeatScanner(drift=0.02, overlap=1.0, noise=0.02)
    scan = scan_repeats(rng, anatomy, scanner, corrupted=np.arange(4) == 2)
    omag = np.abs(np.diff(scan.frames, axis=1)).mean(axis=(1, 2, 3))
    np.testing.assert_allclose(omag, scan.truth.mean(axis=(1, 2)), rtol=0.04)
    assert omag[2] > 1.3 * omag[1]


def test_the_steady_truth_is_the_mean_of_the_truth_over_the_tissues_speckle():
    rng, shape = np.random.default_rng(0), (200, 200)
    section = {"flow": np.full(shape, 0.3), "power": np.ones(shape), "large": np.zeros(shape)}
    calm = scan_position(rng, RepeatScanner(persistence=0), repeats=2, **section)
    assert np.ptp(calm.steady) < 1e-6 < 0.05 * calm.truth.mean() < calm.truth.std()
    assert calm.steady.mean() == pytest.approx(np.abs(np.diff(calm.frames, axis=0)).mean(), rel=0.015)
    restless = RepeatScanner(persistence=0, tissue_motion=0.05, unrest=0.5)
    scans = [scan_position(rng, restless, repeats=2, **section) for _ in range(6)]
    assert np.ptp([scan.steady.mean() for scan in scans]) < 1e-6
    assert np.ptp([scan.truth.mean() for scan in scans]) > 0.05 * scans[0].truth.mean()
