import json

import numpy as np
import tifffile
from PIL import Image

from octa_monai import demo


def test_each_step_of_the_demo_comes_closer_to_the_truth(tmp_path):
    picture = demo(tmp_path, shape=(32, 64, 96), steps=4)
    truth = tifffile.imread(tmp_path / "truth.tif")
    omag, flow, clean = (
        np.std(tifffile.imread(tmp_path / f"{name}.tif") - truth) for name in ("omag", "flow", "clean")
    )
    assert clean < flow < omag
    assert clean < omag / 3
    assert np.asarray(Image.open(picture)).std() > 20


def test_simulate_writes_a_scan_its_truth_and_its_stripes(octa, tmp_path):
    assert octa("simulate", "--output", tmp_path, "--shape", 30, 48, 64, "--motion", 0.1)[0] == 0
    scan, truth = tifffile.imread(tmp_path / "scan.tif"), tifffile.imread(tmp_path / "truth.tif")
    stripes = json.loads((tmp_path / "scan.tif.json").read_text())["flagged"]
    assert np.flatnonzero(np.abs(scan.mean((1, 2)) / truth.mean((1, 2)) - 1) > 0.08).tolist() == stripes
    assert "add --overwrite" in octa("simulate", "--output", tmp_path)[2]
    assert "limit" in octa("simulate", "--output", tmp_path / "huge", "--shape", "9999,9999,9999")[2]
