import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from octa_monai.errors import OctaError
from octa_monai.io import open_volume


def test_every_form_gives_the_same_voxels_axes_and_spacing(form, save, speckle, small_blocks):
    name, dtypes, spacing = form
    rng = np.random.default_rng(1)
    for seed, dtype in enumerate(dtypes):
        truth = speckle((rng.integers(3, 13), *rng.integers(5, 40, 2)), dtype, seed)
        volume = open_volume(save(name, truth))
        assert (volume.shape, volume.dtype, volume.spacing) == (truth.shape, truth.dtype, spacing)
        for start, stop in [(0, 2), *np.sort(rng.integers(0, len(truth) + 1, (4, 2))), (0, len(truth))]:
            assert_array_equal(volume[start:stop], truth[start:stop], strict=True)


def test_one_marked_voxel_keeps_its_index(form, save):
    name, dtypes, spacing = form
    truth = np.zeros((9, 11, 13), dtypes[0])
    truth[2, 7, 5] = 200
    volume = open_volume(save(name, truth))
    assert np.argwhere(volume[:]).tolist() == [[2, 7, 5]]
    assert volume.spacing == spacing


@pytest.mark.parametrize("axes", ["".join(order) for order in permutations("ZYX")])
@pytest.mark.parametrize("name", ["imagej.tif", "scan.nii.gz", "v7.mat", "chunked.hdf5", "tiff slices"])
def test_stated_axes_reorder_voxels_and_header_spacing(name, axes, save, speckle, small_blocks):
    stored = speckle()
    path = save(name, stored)
    order = [axes.index(axis) for axis in "ZYX"]
    volume, plain = open_volume(path, axes=axes.lower()), open_volume(path)
    assert_array_equal(volume[3:7], stored.transpose(order)[3:7])
    assert_array_equal(volume.restore_axes(volume[:]), stored)
    assert volume.spacing == (plain.spacing and tuple(plain.spacing[index] for index in order))
    assert open_volume(path, axes=axes, spacing=(1, 2, 3)).spacing == (1, 2, 3)


def test_indexes_like_an_array(speckle):
    truth = speckle()
    volume = open_volume(truth)
    for where in (0, -1, np.int64(3), np.s_[2:], np.s_[::-2], np.s_[5:2], np.s_[:99], np.s_[1:4, 2, ::3]):
        assert_array_equal(volume[where], truth[where])
    assert_array_equal(list(volume), np.asarray(volume))
    with pytest.raises(IndexError):
        volume[9]


def test_what_is_read_can_be_changed_without_touching_the_source(speckle):
    truth = speckle(dtype="float32")
    volume = open_volume(truth)
    volume[:][:] = volume.read_float()[:] = 0
    assert_array_equal(truth, speckle(dtype="float32"))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((64, 32), (1, 64, 32)),
        ((1, 64, 32), (1, 64, 32)),
        ((9, 1, 64, 32), (9, 64, 32)),
        ((9, 64, 32, 1), (9, 64, 32)),
        ((1, 1, 9, 64, 32), (9, 64, 32)),
    ],
)
def test_spare_axes_are_dropped_and_restored(shape, expected):
    volume = open_volume(np.zeros(shape))
    assert volume.shape == volume[:].shape == expected
    assert volume.restore_axes(volume[:]).shape == shape


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((9, 64, 64, 3), {}, "9x64x64x3.*--axes"),
        ((9, 4, 64, 64), {}, "ZTYX.*reconstruct"),
        ((9, 64, 64, 3), {"axes": "ZYXC"}, "3 channels.*--key"),
        ((9,), {}, "2 to 5 axes"),
        ((0, 4, 4), {}, "empty"),
        ((4, 4, 4), {"axes": "ZZX"}, "no letter twice"),
        ((4, 4, 4), {"axes": "TZYX"}, "names 4 axes.*4x4x4"),
        ((4, 4, 4), {"spacing": (1, 2)}, "three positive"),
        ((4, 4, 4), {"spacing": (1, 0, np.nan)}, "three positive"),
    ],
)
def test_the_error_names_the_axes_or_the_flag(shape, options, message):
    with pytest.raises(OctaError, match=message):
        open_volume(np.zeros(shape), **options)


def test_a_channel_is_picked_by_number(speckle):
    truth = speckle((5, 2, 6, 7))
    assert_array_equal(open_volume(truth, axes="ZCYX", key="1")[1:3], truth[1:3, 1])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_missing_values_become_nan(dtype):
    top = np.finfo(dtype).max
    values = open_volume(np.array([[np.nan, np.inf, -np.inf, top, -top, -60.5, 0]], dtype)).read_float()
    assert_array_equal(values.ravel(), np.float32([np.nan] * 5 + [-60.5, 0]), strict=True)


@pytest.mark.parametrize("name", ["lzw.tif", "scan.nii.gz", "v7.mat", "dicom series"])
def test_threads_may_share_a_volume(name, save, speckle):
    truth = speckle()
    volume, order = open_volume(save(name, truth)), np.random.default_rng(0).integers(0, 9, 60)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(volume.__getitem__, order)), truth[order])


def test_copies_and_pickles_read_the_same(save, speckle):
    volume = open_volume(save("scan.nii.gz", speckle()), axes="YZX", spacing=(1, 2, 3))
    assert copy.deepcopy(volume) is volume
    again = pickle.loads(pickle.dumps(volume))
    assert_array_equal(again[:], volume[:])
    assert again.spacing == (1, 2, 3)
