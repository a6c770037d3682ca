import numpy as np
import pytest

from octa_monai.io import write_record, write_volume


@pytest.fixture
def studies(tmp_path):
    """A denoised volume in [0, 1) with its companions, and a blank en-face image, under awkward names."""
    folder = tmp_path / "my study #1"
    volume = np.random.default_rng(0).normal(0.1, 0.02, (64, 32, 96)).astype(np.float32)
    volume[:, 8:14, 20:26] += 0.6
    volume[30:35, 16:21] += 0.4
    write_volume(folder / "scan.v2 é.tif", volume, spacing=(3, 2, 2.5))
    write_record(folder / "scan.v2 é.tif", {"flagged": [9, 50], "unrecovered": [50]})
    for name in ("scan.v2 é.tif.png", "blank.png"):
        write_volume(folder / name, np.zeros((48, 48), np.uint8))
    return folder
