import numpy as np
import pytest
from scipy import ndimage

from octa_monai.angiography.classical import complex_omag, omag
from octa_monai.angiography.registration import register
from octa_monai.simulation.repeats import random_anatomy, random_repeat_scanner, scan_repeats

INSIDE = np.s_[6:-6, 6:-6]


def moved_tissue(shifts, *, seed=0, noise=0.03, grain=1.0):
    """Static speckle of unit power, moved exactly, under fresh noise."""
    rng = np.random.default_rng(seed)
    white = rng.normal(size=(1 + len(shifts), 96, 80, 2)).view(complex)[..., 0]
    tissue = ndimage.gaussian_filter(white[0], grain, mode="wrap")
    spectrum = np.fft.fft2(tissue / tissue.std())
    return np.stack([np.fft.ifft2(ndimage.fourier_shift(spectrum, s)) for s in shifts]) + noise * white[1:]


@pytest.mark.parametrize("seed", range(5))
def test_fractional_shifts_are_found_and_undone(seed):
    shifts = np.random.default_rng(seed).uniform(-4, 4, (4, 2)) * [[0], [1], [1], [1]]
    frames = np.abs(moved_tissue(shifts, seed=seed))
    found = register(frames)
    np.testing.assert_allclose(found.shifts, -shifts, atol=0.06)
    np.testing.assert_array_equal(found.frames[0], frames[0])
    assert omag(found.frames)[INSIDE].mean() < 0.25 * omag(frames).mean()


def test_whole_shifts_are_undone_exactly_and_make_no_flow_at_the_border():
    still = np.abs(moved_tissue(np.zeros((4, 2))))
    shifts = [(0, 0), (3, -2), (-3, 3), (0, 1)]
    found = register(np.stack([np.roll(frame, s, (0, 1)) for frame, s in zip(still, shifts, strict=True)]))
    np.testing.assert_array_equal(found.frames[:, 3:-3, 3:-3], still[:, 3:-3, 3:-3])
    assert omag(found.frames).max() < 1.5 * omag(still).max()


@pytest.mark.parametrize("seed", range(12))
def test_an_aligned_scan_is_left_alone(seed):
    rng = np.random.default_rng(seed)
    frames = scan_repeats(rng, random_anatomy(rng, (1, 96, 128)), random_repeat_scanner(rng)).frames[0]
    np.testing.assert_array_equal(register(frames).frames, frames)


@pytest.mark.parametrize("carrier", [0, 0.5])
def test_complex_repeats_lose_their_shift_and_bulk_phase(carrier):
    shifts = np.array([(0, 0), (1.5, 0.4), (-0.3, -2.5)])
    wave = np.exp(2j * np.pi * carrier * np.arange(96))[:, None]
    phases = np.exp(1j * np.random.default_rng(1).uniform(-3, 3, (3, 1, 80)) * [[[0]], [[1]], [[1]]])
    flow = complex_omag(register(moved_tissue(shifts) * wave * phases).frames)
    assert flow[INSIDE].mean() < 1.5 * complex_omag(moved_tissue(0 * shifts)).mean()


@pytest.mark.parametrize("ruined", range(4))
@pytest.mark.parametrize("kind", ["elsewhere", "blink", "black", "half"])
def test_a_ruined_repeat_is_left_out(ruined, kind):
    frames = np.abs(moved_tissue(np.zeros((4, 2))))
    other = np.abs(moved_tissue([(0, 0)], seed=9))[0]
    half = np.where(np.arange(80) < 40, other, frames[ruined])
    frames[ruined] = {"elsewhere": other, "blink": 0.03 * other, "black": 0, "half": half}[kind]
    found = register(frames)
    assert found.left_out == [ruined]
    np.testing.assert_array_equal(found.frames, np.delete(frames, ruined, axis=0))


@pytest.mark.parametrize("shape", [(4, 64, 64), (2, 1, 1), (3, 5, 40), (4, 9, 9), (4, 12, 12), (4, 20, 20)])
def test_noise_and_tiny_frames_are_not_moved(shape):
    for seed in range(10):
        frames = np.random.default_rng(seed).rayleigh(size=shape)
        np.testing.assert_array_equal(register(frames).frames, frames)
