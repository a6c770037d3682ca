import pydicom
import pytest
from numpy.testing import assert_array_equal

from octa_monai.errors import OctaError
from octa_monai.io import open_volume


def edit(path, *, without=(), **fields):
    dataset = pydicom.dcmread(path)
    dataset.update(fields)
    for name in without:
        delattr(dataset, name)
    dataset.save_as(path)


@pytest.mark.parametrize("name", ["scan.dcm", "dicom series"])
def test_no_patient_field_reaches_any_output(name, save, speckle, octa, tmp_path):
    path = save(name, speckle())
    text = "".join(octa("info", path, "--json")[1:]).encode()
    for output in ("a.tif", "a.nii", "a.nrrd", "a.mha"):
        assert octa("convert", path, "--output", tmp_path / output)[0] == 0
    text += b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"DICOM" in text and not any(word in text.lower() for word in (b"secret", b"19011231", b"1.2.3.4"))


def test_a_missing_slice_and_a_second_series(save, speckle):
    folder = save("dicom series", speckle())
    (folder / "IM4").unlink()
    with pytest.raises(OctaError, match="gap: IM5 and IM3 lie 8 um apart"):
        open_volume(folder)
    edit(folder / "IM1", SeriesInstanceUID="1.2.9")
    with pytest.raises(OctaError, match="2 DICOM series"):
        open_volume(folder)


def test_without_positions_the_instance_numbers_give_the_order(save, speckle):
    folder = save("dicom series", speckle())
    for file in folder.iterdir():
        edit(file, without=["ImagePositionPatient"])
    volume = open_volume(folder)
    assert_array_equal(volume[:], speckle())
    assert volume.stored.spacing == {"Y": 1.75, "X": 2.4}


def test_each_slice_is_rescaled_by_its_own_slope(save, speckle):
    folder, truth = save("dicom series", speckle()), speckle().astype(float)
    edit(folder / "IM1", SOPClassUID=pydicom.uid.CTImageStorage, RescaleSlope=0.5, RescaleIntercept=-10)
    truth[-1] = truth[-1] * 0.5 - 10
    assert_array_equal(open_volume(folder)[:], truth)


def test_a_compressed_file(save, speckle):
    dataset = pydicom.dcmread(path := save("scan.dcm", speckle()))
    dataset.compress(pydicom.uid.RLELossless)
    dataset.save_as(path)
    assert_array_equal(open_volume(path)[:], speckle())


@pytest.mark.parametrize(
    "change",
    [{"without": ["PerFrameFunctionalGroupsSequence"]}, {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.77.1.5.8"}],
)
def test_frames_without_positions_and_the_flow_class_keep_their_spacing(change, save, speckle):
    edit(path := save("scan.dcm", speckle()), **change)
    assert open_volume(path).spacing == (4, 1.75, 2.4)


@pytest.mark.parametrize("frames", [7, 12])
def test_other_frames_claimed_than_stored(frames, save, speckle):
    edit(path := save("scan.dcm", speckle()), NumberOfFrames=frames)
    with pytest.raises(OctaError, match=r"scan\.dcm.*2,574 bytes"):
        open_volume(path)[:]


@pytest.mark.parametrize("dtype", ["uint16", "int16"])
def test_twelve_stored_bits_read_as_in_itk(dtype, save, speckle):
    import itk

    edit(path := save("scan.dcm", speckle(dtype="int16").view(dtype)), BitsStored=12, HighBit=11)
    assert_array_equal(open_volume(path)[:], itk.array_from_image(itk.imread(str(path))), strict=True)
