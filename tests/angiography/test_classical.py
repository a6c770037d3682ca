import numpy as np
import pytest
from scipy import ndimage

from octa_monai.angiography import classical
from octa_monai.errors import OctaError


def speckle(*shape, seed=0):
    """Fully decorrelated fields of unit power."""
    real, imaginary = np.random.default_rng(seed).normal(0, 0.5**0.5, (2, *shape))
    return real + 1j * imaginary


@pytest.mark.parametrize(
    ("method", "exact"),
    [
        ("omag", np.sqrt(np.pi) * (1 - 0.5**0.5)),  # Gini's mean difference of a Rayleigh variable
        ("smoothed-omag", np.sqrt(np.pi) * (1 - 0.5**0.5)),
        ("complex-omag", np.sqrt(np.pi / 2)),
        ("speckle-variance", 0.75 * (1 - np.pi / 4)),
        ("decorrelation", 1 - np.pi / 4),
        ("split-spectrum", 1 - np.pi / 4),
        ("correlation-mapping", 1),
        ("eigen", 0.75),
    ],
)
def test_decorrelated_speckle_gives_the_exact_value(method, exact):
    assert classical.METHODS[method](speckle(4, 200, 200)).mean() == pytest.approx(exact, rel=0.012)


@pytest.mark.parametrize("method", classical.METHODS)
@pytest.mark.parametrize("brightness", [0, 1000])
def test_static_tissue_gives_no_flow(method, brightness):
    frames = brightness * np.repeat(speckle(1, 40, 30), 3, axis=0)
    np.testing.assert_allclose(classical.METHODS[method](frames), 0, atol=1e-6)


@pytest.mark.parametrize("method", ["complex-omag", "split-spectrum"])
def test_amplitudes_are_refused_where_phase_is_needed(method):
    with pytest.raises(OctaError, match="needs complex repeats"):
        classical.METHODS[method](np.abs(speckle(4, 8, 8)))


def test_unsigned_differences_do_not_wrap():
    assert classical.omag(np.uint16([5, 2]).reshape(2, 1, 1)).item() == 3


def test_correlation_mapping_is_pearsons():
    frames = np.abs(speckle(2, 5, 5))
    expected = 1 - np.corrcoef(frames.reshape(2, -1))[0, 1]
    assert classical.correlation_mapping(frames, noise_floor=0)[2, 2] == pytest.approx(expected)


def test_eigen_filter_removes_a_change_of_gain_and_phase():
    frames = speckle(1, 20, 20) * np.array([1, 0.8j, -1.1, 0.9])[:, None, None]
    assert classical.eigen_filter(frames).max() < 1e-12


@pytest.mark.parametrize("method", ["decorrelation", "split-spectrum", "correlation-mapping"])
def test_noise_is_masked_and_blood_is_not(method):
    frames = speckle(4, 90, 60)
    frames[:, 45:] *= 10
    flow = classical.METHODS[method](frames)
    assert flow[:38].max() == 0
    assert flow[50:].min() > 0


@pytest.mark.parametrize("carrier", [0, 0.2, 0.5])
def test_splitting_the_spectrum_lowers_noise_wherever_the_band_lies(carrier):
    band = ndimage.gaussian_filter(speckle(4, 128, 64), (0, 1, 0), mode="wrap")
    frames = band * np.exp(2j * np.pi * carrier * np.arange(128))[:, None]
    assert classical.split_spectrum(frames).std() < 0.65 * classical.decorrelation(frames).std()
