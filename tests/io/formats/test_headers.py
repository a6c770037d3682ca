import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from octa_monai import convert, info
from octa_monai.errors import OctaError
from octa_monai.io import open_repeats, open_volume


def metaimage(path, data, **fields):
    fields = {"NDims": 3, "DimSize": "13 11 9", "ElementType": "MET_USHORT", **fields}
    fields["ElementDataFile"] = fields.pop("ElementDataFile", "LOCAL")
    path.write_bytes("".join(f"{name} = {value}\n" for name, value in fields.items()).encode() + data)
    return path


def test_metaimage_byte_order_and_foreign_header(tmp_path, speckle):
    (tmp_path / "a.dat").write_bytes(b"seven.." + speckle().astype(">u2").tobytes())
    for size in (7, -1):
        path = metaimage(
            tmp_path / "a.mhd", b"", ElementByteOrderMSB=True, HeaderSize=size, ElementDataFile="a.dat"
        )
        assert_array_equal(open_volume(path)[:], speckle(), strict=True)


def test_a_header_cannot_name_a_file_outside_its_folder(tmp_path, speckle):
    (other := tmp_path / "other.bin").write_bytes(speckle().tobytes())
    (tmp_path / "sent").mkdir()
    for name in (other, "../other.bin"):
        with pytest.raises(OctaError, match="outside its own folder"):
            open_volume(metaimage(tmp_path / "sent/a.mhd", b"", ElementDataFile=name))


def test_micrometres_with_no_unit_are_kept_but_not_measured_with(tmp_path, speckle):
    path = metaimage(tmp_path / "a.mha", speckle().tobytes(), ElementSpacing="2.4 1.75 4")
    assert open_volume(path).spacing is None
    assert "--spacing" in info(path)["spacing_from"]
    copy = convert(path, tmp_path / "a.nii")
    assert_allclose(nibabel.load(copy).header.get_zooms(), [2.4, 1.75, 4], rtol=1e-6)
    assert open_volume(copy).spacing is None
    assert open_volume(path, spacing=(4, 1.75, 2.4)).spacing == (4, 1.75, 2.4)


def test_widely_spaced_bscans_are_believed(tmp_path, speckle):
    path = metaimage(tmp_path / "a.mha", speckle().tobytes(), ElementSpacing="0.011 0.0039 0.24")
    assert open_volume(path).spacing == (240, 3.9, 11)


def test_nrrd_with_its_repeats_fastest(tmp_path, speckle):
    truth = speckle((5, 6, 7, 2), "uint8")
    header = "NRRD0004\ntype: uint8\ndimension: 4\nsizes: 2 7 6 5\nkinds: list domain domain domain\n"
    header += "spacings: nan 0.001 0.002 0.003\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + truth.tobytes())
    repeats = open_repeats(tmp_path / "a.nrrd")
    assert_array_equal(repeats[:], truth.transpose(0, 3, 1, 2))
    assert repeats.spacing == (3, 2, 1)


def test_nifti_scaling_is_applied(tmp_path, speckle):
    nibabel.save(
        nibabel.Nifti1Image(speckle(dtype="float32").T, np.eye(4), dtype="int16"), tmp_path / "a.nii"
    )
    volume = open_volume(tmp_path / "a.nii")
    assert volume.dtype == np.float32 and volume.spacing is None
    assert_allclose(volume[:], nibabel.load(tmp_path / "a.nii").get_fdata().T, atol=1e-3)


@pytest.mark.parametrize("name", ["scan.nii.gz", "packed.mha", "v7.mat"])
def test_a_wrong_checksum_is_noticed(name, save, speckle):
    path = save(name, speckle(dtype="float32"))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(OctaError, match="damaged"):
        open_volume(path)[:]
