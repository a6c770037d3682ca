import json
from pathlib import Path

import numpy as np

from octa_monai import __version__
from octa_monai.io import write_record


def test_the_record_is_strict_json_with_versions(tmp_path):
    record = {"flagged": np.array([1, 2]), "level": np.float32("nan"), "input": Path("\u00e9.tif")}
    assert write_record(tmp_path / "clean.tif", record) == tmp_path / "clean.tif.json"
    saved = json.loads((tmp_path / "clean.tif.json").read_text())
    assert saved.pop("versions").items() >= {"octa-monai": __version__, "numpy": np.__version__}.items()
    assert saved == {"flagged": [1, 2], "level": None, "input": "\u00e9.tif"}
