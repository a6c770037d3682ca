import json

import numpy as np
import pytest

from octa_monai import info
from octa_monai.io import write_volume


def test_it_says_where_axes_and_spacing_came_from(tmp_path, octa):
    write_volume(path := tmp_path / "a.tif", np.ones((5, 6, 7), np.uint8), spacing=(4, 1.75, 2.4))
    (tmp_path / "a_BMA_index.txt").write_text("1 3")
    text = octa("info", path)[1]
    assert "ZYX, from the file's labels" in text and "2 B-scans listed" in text
    assert "B-scan 4 um, depth 1.75 um, A-line 2.4 um, from the ImageJ description" in text
    facts = json.loads(octa("info", path, "--json", "--axes", "YXZ", "--spacing", "1,2,3")[1])
    assert (facts["shape"], facts["axes_from"], facts["spacing_from"]) == ([7, 5, 6], "--axes", "--spacing")


def test_missing_values_are_counted_and_left_out_of_the_range():
    values = np.full((3, 4, 5), 2, np.float32)
    values[0, 0] = np.nan, np.inf, np.finfo(np.float32).max, -55, 59
    facts = info(values)
    assert (facts["missing"], facts["minimum"], facts["maximum"]) == (3, -55, 59)
    assert facts["mean"] == pytest.approx(2)


def test_a_volume_with_no_values_at_all(tmp_path, octa):
    np.save(tmp_path / "a.npy", np.full((3, 4, 5), np.nan))
    status, text, _ = octa("info", tmp_path / "a.npy")
    assert status == 0 and "60 voxels" in text and "state --spacing" in text


def test_the_widest_floats_give_json(tmp_path, octa):
    np.save(tmp_path / "a.npy", np.full((3, 4, 5), 2.5, np.longdouble))
    assert '"maximum": 2.5' in octa("info", tmp_path / "a.npy", "--json")[1]
