import shutil

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from octa_monai.errors import OctaError
from octa_monai.io import open_volume


@pytest.fixture
def truth(speckle):
    return speckle((12, 6, 7), "uint8")


@pytest.fixture
def folder(save, truth):
    return save("bmp slices", truth)


def test_a_gap_in_the_numbering(folder):
    (folder / "10.bmp").unlink()
    with pytest.raises(OctaError, match=r"10 is missing between 9\.bmp and 11\.bmp"):
        open_volume(folder)


def test_a_slice_of_another_size(folder):
    Image.new("L", (7, 5)).save(folder / "4.bmp")
    with pytest.raises(OctaError, match=r"4\.bmp is 5x7 uint8, but 1\.bmp is 6x7"):
        open_volume(folder)[:]


def test_a_number_twice(folder):
    shutil.copy(folder / "4.bmp", folder / "04.bmp")
    with pytest.raises(OctaError, match="both have the number 4"):
        open_volume(folder)


def test_two_series_need_a_pattern(folder, truth):
    for number, bscan in enumerate(truth[:5]):
        Image.fromarray(bscan).save(folder / f"flow_{number}.png")
    with pytest.raises(OctaError, match=r"more than one series.*--key"):
        open_volume(folder)
    assert_array_equal(open_volume(folder, key="FLOW_*")[:], truth[:5])


def test_the_counter_is_found_among_other_numbers(tmp_path, truth):
    for number, bscan in enumerate(truth):
        Image.fromarray(bscan).save(tmp_path / f"2024_eye2_{number}_t{900 - 7 * number}.png")
    assert_array_equal(open_volume(tmp_path)[:], truth)


def test_jpeg_and_16_bit_rgb(tmp_path, truth, speckle):
    for number in range(3):
        Image.fromarray(truth[number]).convert("RGB").save(tmp_path / f"{number}.jpg")
        (tmp_path / f"deep{number}.png").write_bytes(
            imagecodecs.png_encode(np.stack([speckle()[number]] * 3, -1))
        )
    assert_array_equal(open_volume(tmp_path, key="*.jpg")[1], Image.open(tmp_path / "1.jpg").convert("L"))
    assert_array_equal(open_volume(tmp_path, key="*.png")[:], speckle()[:3], strict=True)


def test_a_colour_map_is_refused(folder):
    Image.new("RGB", (7, 6), "red").save(folder / "1.bmp")
    with pytest.raises(OctaError, match=r"1\.bmp is in colour"):
        open_volume(folder)
