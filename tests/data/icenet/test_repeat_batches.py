import gc

import numpy as np
import pytest
import tifffile

from octa_monai.data.icenet.adjacent import Outline, trembling
from octa_monai.data.icenet.repeat_batches import RepeatBatches, RepeatPool
from octa_monai.data.icenet.repeat_scan import RepeatScan
from octa_monai.data.icenet.repeat_sources import open_scans
from octa_monai.data.icenet.simulated_repeats import SimulatedRepeatBatches


def noise_pool(repeats, positions=4):
    frames = np.random.default_rng(0).rayleigh(size=(positions, repeats, 40, 40))
    return RepeatPool([RepeatScan(frames, register=False, checked=False)]), frames


@pytest.mark.parametrize("repeats", [4, 5, 6, 7, 30])
def test_the_label_is_the_omag_of_the_pairs_apart_from_the_input(repeats):
    pool, frames = noise_pool(repeats)
    for seed in range(20):
        image, _, _, label, _ = pool.training[0].cut(np.random.default_rng(seed), pool.inputs, None)
        start = np.argmax([np.corrcoef(frame.ravel(), image[0].ravel())[0, 1] for frame in frames[0]])
        shown = set(range(start, start + len(image)))
        steps = [abs(frames[0, n + 1] - frames[0, n]) for n in range(repeats - 1) if not {n, n + 1} & shown]
        unit = frames[0, start].mean() / image[0].mean()
        assert len(image) == min(4, repeats - 2)
        np.testing.assert_allclose(label[0] * unit, np.mean(steps, axis=0), atol=1e-4)


def test_validation_has_positions_of_its_own_and_the_cache_is_removed():
    pool, _ = noise_pool(4, positions=20)
    assert len(pool.held_out) == 3
    assert not set(RepeatBatches(pool, batch_size=2, patch=16).positions) & set(pool.held_out)
    folder = pool.folder
    del pool
    gc.collect()
    assert not folder.exists()


@pytest.mark.parametrize("repeats", [None, 4])
def test_a_file_for_each_position_keeps_its_long_series(tmp_path, repeats):
    rng = np.random.default_rng(0)
    for name in "abc":
        frames = rng.rayleigh(size=(40, 40)) + 0.1 * rng.random((12, 40, 40))
        tifffile.imwrite(tmp_path / f"{name}.tif", frames.astype(np.float32))
    scans = open_scans(tmp_path, {}, repeats=repeats, training=True)
    assert [scan.repeats for scan in scans for _ in range(len(scan))] == [12, 12, 12]


def related_pool(positions=4, **options):
    rng = np.random.default_rng(0)
    vessels = 1 + 3 * (rng.random((10, 10)) < 0.2).repeat(4, 0).repeat(4, 1)
    frames = (vessels * rng.rayleigh(size=(positions, 4, 40, 40))).astype(np.float32)
    frames[5:6] *= 5  # as motion would
    return RepeatPool([RepeatScan(frames, register=False, checked=False)], **options), frames


def test_a_related_position_is_hidden_and_its_omag_is_the_label():
    pool, frames = related_pool(reach=1)
    sample = pool.training[0].cut(np.random.default_rng(0), pool.inputs, None)
    own, beside = np.abs(np.diff(frames[:2], axis=1)).mean(axis=1)
    unit = np.median(beside / sample.adjacent[3])
    assert sample.related[0] == 0 and sample.related[1] > 0.5 and not sample.adjacent[:3].any()
    assert sample.image.shape == (4, 40, 40) and not sample.image.any()
    stripe = trembling(Outline.of(frames[0]), sample.adjacent * unit, sample.related)
    np.testing.assert_allclose(sample.label[0] * unit, own - stripe, rtol=2e-3, atol=1e-3)
    assert (sample.weight == 1).all()


def test_a_batch_of_related_positions_has_no_ruined_one_and_some_that_are_shown():
    pool, _ = related_pool(10, reach=1)
    rehearsal = SimulatedRepeatBatches(specimens=4, counts=[4], batch_size=8, patch=64, steps=1, reach=1)
    batches = RepeatBatches(pool, batch_size=8, patch=64, steps=3, rehearsal=rehearsal)
    assert pool.mostly_related and len(batches.positions) == len(pool.training) - 1
    for batch in batches:
        assert batch["image"].shape == (8, 4, 40, 40) and (batch["related"] > 0).any(1).all()
        assert (batch["image"].flatten(1).amax(1) > 0).tolist() == [True] * 3 + [False] * 5


@pytest.mark.parametrize(("repeats", "in_use", "shown"), [(6, None, 6), (30, None, 4), (30, 30, 16)])
def test_adjacent_positions_show_as_many_repeats_as_they_will_in_use(repeats, in_use, shown):
    frames = np.random.default_rng(0).rayleigh(size=(2, repeats, 16, 16))
    scan = RepeatScan(frames, register=False, checked=False)
    assert RepeatPool([scan], reach=1, repeats_in_use=in_use).shown == shown
