from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from octa_monai import convert
from octa_monai.errors import OctaError
from octa_monai.io import open_volume


def test_several_arrays_need_a_key(tmp_path, speckle):
    arrays = {"flow": speckle(), "structure": speckle(seed=1)}
    scipy.io.savemat(tmp_path / "a.mat", arrays)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(arrays)
    for path in tmp_path.iterdir():
        assert_array_equal(open_volume(path, key="structure")[:], arrays["structure"])
        for key in (None, "typo"):
            with pytest.raises(OctaError, match=r"--key: flow \(9x11x13\), structure"):
                open_volume(path, key=key)


def test_files_saved_by_matlab_itself_read_as_in_scipy():
    folder = Path(scipy.io.matlab.__file__).parent / "tests/data"
    paths = sorted(folder.glob("test3dmatrix_[567]*.mat"))
    if not paths:
        pytest.skip("SciPy is installed without its test data")
    for path in paths:  # both byte orders, compressed or not, with doubles stored as bytes
        assert_array_equal(convert(path), scipy.io.loadmat(path)["test3dmatrix"].astype(float), strict=True)


def test_hdf5_cannot_pull_in_another_file(tmp_path):
    (other := tmp_path / "other.bin").write_bytes(bytes(64))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("flow", (4, 4, 4), np.uint8, external=[(str(other), 0, 64)])
    with pytest.raises(OctaError, match="other files"):
        open_volume(tmp_path / "a.h5")
