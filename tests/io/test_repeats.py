import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from octa_monai import convert
from octa_monai.errors import OctaError
from octa_monai.io import open_repeats


@pytest.fixture
def truth(speckle):
    return speckle((11, 4, 6, 7))


def check(repeats, truth):
    assert repeats.shape == truth.shape
    assert_array_equal(repeats[len(truth) - 1], truth[-1], strict=True)
    assert_array_equal(repeats[:3], truth[:3], strict=True)


def test_flat_stacks_in_both_orders(truth, save):
    check(open_repeats(save("imagej.tif", truth.reshape(-1, 6, 7)), repeats=4), truth)
    in_turn = save("scan.nii.gz", truth.swapaxes(0, 1).reshape(-1, 6, 7))
    check(open_repeats(in_turn, repeats=4, order="volume"), truth)


def test_four_axes(truth, tmp_path, save, small_blocks):
    in_turn = truth.swapaxes(0, 1)
    tifffile.imwrite(tmp_path / "hyper.tif", in_turn, imagej=True, metadata={"axes": "TZYX"})
    nibabel.save(nibabel.Nifti1Image(in_turn.T, np.eye(4)), tmp_path / "time.nii.gz")
    check(open_repeats(tmp_path / "hyper.tif"), truth)
    check(open_repeats(tmp_path / "time.nii.gz"), truth)
    check(open_repeats(truth), truth)
    check(open_repeats(truth[:1]), truth[:1])
    check(open_repeats(in_turn, order="volume"), truth)
    check(open_repeats(save("v7.mat", truth.transpose(2, 3, 1, 0)), axes="YXTZ"), truth)
    check(open_repeats(save("scan.npy", truth.transpose(0, 2, 3, 1)), axes="ZYXT"), truth)
    with pytest.raises(OctaError, match="contradicts the axes TZYX"):
        open_repeats(tmp_path / "hyper.tif", order="position")


def test_a_file_or_a_folder_for_each_position(truth, tmp_path):
    (tmp_path / "files").mkdir()
    for position, frames in enumerate(truth):
        tifffile.imwrite(tmp_path / f"files/position_{position}.tif", frames, photometric="minisblack")
        (folder := tmp_path / f"folders/{position + 1}").mkdir(parents=True)
        for repeat, frame in enumerate(frames):
            Image.fromarray(frame).save(folder / f"{repeat}.png")
    check(open_repeats(tmp_path / "files"), truth)
    check(open_repeats(tmp_path / "folders"), truth)
    check(open_repeats(tmp_path / "files", order="volume"), truth.swapaxes(0, 1))
    (tmp_path / "folders/3/3.png").unlink()
    with pytest.raises(OctaError, match=r"3 is 3x6x7 uint16, but 1 is 4x6x7"):
        open_repeats(tmp_path / "folders")[:]


def test_a_time_axis_alone_is_one_position(truth, tmp_path):
    tifffile.imwrite(tmp_path / "one.tif", truth[0], imagej=True, metadata={"axes": "TYX"})
    check(open_repeats(tmp_path / "one.tif"), truth[:1])
    check(open_repeats(tmp_path / "one.tif", repeats=2), truth[0].reshape(2, 2, 6, 7))


@pytest.mark.parametrize("name", ["scan.npy", "shaped.TIFF", "scan.nii", "scan.h5", "v5.mat", "v7.mat"])
def test_complex_repeats_keep_their_phase(name, speckle, save):
    truth = speckle((3, 2, 6, 7), "complex64")
    check(open_repeats(save(name, truth.reshape(-1, 6, 7)), repeats=2), truth)


def test_complex_matlab_73(speckle, save):
    truth = speckle((3, 2, 6, 7), "complex64")
    check(open_repeats(save("v73.mat", truth.view([("real", "f4"), ("imag", "f4")]))), truth)


@pytest.mark.parametrize("name", ["a.tif", "a.nii.gz", "a.nrrd", "a.mha", "folder"])
@pytest.mark.parametrize("axes", ["ZTYX", "TZYX"])
def test_converted_repeats_are_still_repeats(name, axes, truth, tmp_path, small_blocks):
    stored = truth if axes == "ZTYX" else truth.swapaxes(0, 1)
    repeats = open_repeats(convert(stored, tmp_path / name, axes=axes, spacing=(4, 2, 3)))
    check(repeats, truth)
    assert repeats.spacing == (4, 2, 3)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((8, 6, 7), {}, "flat stack of 8.*--repeats"),
        ((8, 6, 7), {"repeats": 3}, "divide the 8 frames"),
        ((8, 6, 7), {"repeats": 0}, "2 or more"),
        ((8, 6, 7), {"repeats": 2, "order": "volumes"}, "did you mean volume"),
        ((5, 4, 6, 7), {"repeats": 5}, "has 4 repeats"),
    ],
)
def test_ambiguity_names_the_flag(shape, options, message):
    with pytest.raises(OctaError, match=message):
        open_repeats(np.zeros(shape), **options)
