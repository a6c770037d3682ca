import numpy as np
import pytest

from octa_monai.data.icenet.adjacent import Outline, adjacent_inputs, trembling
from octa_monai.data.icenet.samples import Sample, mirrored, vessel_weights
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.repeats import RepeatScanner, scan_repeats


def line(seed, step=4.0, **options):
    rng = np.random.default_rng(seed)
    anatomy = make_anatomy(rng, (7, 96, 128), spacing=(step, 3, 3))
    return scan_repeats(rng, anatomy, RepeatScanner(), **options).frames


def inputs(frames, index=3):
    return adjacent_inputs(lambda place: Outline.of(frames[place]), index, count=len(frames), reach=3)


def test_close_positions_are_used_and_the_nearest_are_most_alike():
    frames = line(0)
    adjacent, related = inputs(frames)
    assert related[0] < related[2] and related[5] < related[3] and related.min() > 0
    np.testing.assert_allclose(np.median(adjacent[9] / np.abs(np.diff(frames[4], axis=0)).mean(0)), 1, 1e-4)
    np.testing.assert_allclose(np.median(adjacent[10] / frames[4].std(axis=0, ddof=1)), 1, 1e-4)
    assert (inputs(frames, 0)[1] > 0).tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize("seed", range(3))
def test_positions_of_other_specimens_are_not_used(seed):
    adjacent, related = inputs([line(10 * seed + other)[0] for other in range(3)], 1)
    assert not related.any() and not adjacent.any()


def test_a_blink_or_bulk_motion_neither_lends_nor_borrows():
    frames = line(0, corrupted=np.arange(7) == 2)
    frames[5] *= 0.2
    assert (inputs(frames)[1] > 0).tolist() == [True, True, False, True, False, True]
    assert not inputs(frames, 2)[1].any()


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_the_unit_does_not_matter(unit):
    frames = line(0)
    np.testing.assert_allclose(inputs(frames * np.float32(unit))[1], inputs(frames)[1], rtol=1e-3)


def test_a_mirrored_sample_keeps_each_position_with_its_correlation():
    plane = np.arange(12.0).reshape(1, 3, 4)
    related = np.arange(1.0, 7)
    adjacent = (related[:, None] * [1, 10, 100]).reshape(-1, 1, 1) * plane
    for seed in range(8):
        sample = Sample(plane.repeat(2, 0), adjacent, related, plane, plane)
        turned = mirrored(np.random.default_rng(seed), sample, upside_down=0.5)
        expected = (turned.related[:, None] * [1, 10, 100]).reshape(-1, 1, 1) * turned.label
        np.testing.assert_array_equal(turned.adjacent, expected)


def test_only_what_stands_out_counts_more():
    label = np.ones((60, 60), np.float32)
    label[29:32, 29:32] = 4
    weights = vessel_weights(label, 2)
    assert weights[30, 30] == pytest.approx(1 + 2 * (1 - (1 + 27 / 21**2) / 4))
    np.testing.assert_allclose(weights[:27], 1, atol=1e-5)


def test_the_trembling_of_one_position_is_found_and_spares_its_vessels():
    rng = np.random.default_rng(0)
    anatomy = make_anatomy(rng, (7, 96, 256))
    calm, restless = (
        scan_repeats(rng, anatomy, RepeatScanner(tissue_motion=share)) for share in (0.02, 0.04)
    )
    frames = calm.frames
    frames[3] = restless.frames[3]
    excess, found = restless.steady[3] - calm.steady[3], trembling(Outline.of(frames[3]), *inputs(frames))
    assert found.mean() == pytest.approx(excess.mean(), rel=0.3)
    vessels = anatomy.flow[3] > 0.5
    assert np.abs(found[vessels]).mean() < 0.1 * calm.steady[3][vessels].mean()
