import inspect
from pathlib import Path

import numpy as np
import pytest

import octa_monai
from octa_monai.api.run.options import OF_THE_RUN, TWINS, options_of
from octa_monai.api.run.settings import read_settings
from octa_monai.errors import OctaError
from octa_monai.io import write_volume
from octa_monai.studies.groups import Member


@pytest.mark.parametrize("step", TWINS)
def test_every_option_of_a_twin_is_a_setting_with_its_default(step):
    parameters = inspect.signature(getattr(octa_monai, TWINS[step])).parameters.values()
    wanted = {each.name: each.default for each in parameters if each.kind == each.KEYWORD_ONLY}
    found = {name: option.default for name, option in options_of(step).items()}
    assert {name: value for name, value in wanted.items() if name not in OF_THE_RUN}.items() <= found.items()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[vessels]\nmethd = 'otsu'", "did you mean method?"),
        ("[vesels]", "did you mean vessels?"),
        ("spacing = [1, 2]", "belongs under [reading]"),
        ("[vessels]\ngap = '50'", "must be a number"),
        ("[vessels]\nslab = 50", "must be a list"),
        ("[denoise]\nalign = 'false'", "must be true or false"),
        ("[denoise]\noverwrite = true", "belongs to the command"),
        ("denoise = false", 'skip = ["denoise"]'),
        ("skip = ['vessels']", "must be one of reconstruct, denoise"),
        ("[vessels]\nmethod = otsu", "line 2"),
        ("[vessels]\nmethod = 'otso'", "did you mean otsu?"),
        ("[vessels]\ngap = -1", "--gap"),
        ("[vessels]\nslab = [100, 0]", "ends above its start"),
        ("[vessels]\nslab = [100]", "two numbers"),
        ("[vessels]\norigin = 'surfaces'", "did you mean surface?"),
        ("[vessels]\nmodel = 'nowhere'", "nowhere"),
        ("[scans.treated.vessels]\nroi = 'nowhere.roi'", "nowhere.roi does not exist"),
        ("[reading]\nspacing = [-1, 2]", "positive lengths"),
        ("[scans.'treated/m9'.vessels]", "matches no scan"),
        ("groups = ['controls']", "did you mean control?"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(study, octa, text, cause):
    Path("s.toml").write_text(text)
    status, _, messages = octa("run", study, "--output", "out", "--settings", "s.toml")
    assert status == 1 and cause in messages and messages.count("\n") == 1 and not Path("out").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"denoise": {"preset": "quick"}}, "--preset"),
        ({"denoise": {"epochs": 0}}, "--epochs"),
        ({"reconstruct": {"repeats": 2, "method": "omga"}}, "did you mean omag?"),
        ({"vessels": {"plexus": "deeper"}}, "did you mean deep?"),
    ],
)
def test_a_wrong_value_for_any_step_stops_a_study_of_volumes_before_it_begins(study, settings, cause):
    write_volume(study / "control/volume.tif", np.random.default_rng(0).random((8, 16, 16), np.float32))
    with pytest.raises(OctaError, match=cause):
        octa_monai.run(study, "out", settings=settings)
    assert not Path("out").exists()


def test_paths_start_at_the_file_and_words_stay_words(tmp_path):
    for name in ("otsu", "retina", "rois"):
        (tmp_path / name).mkdir()
    text = "\ufeff[vessels]\r\nmethod='otsu'\r\nmodel='retina'\r\nroi=['rois']\r\nslab-voxels=[0, 9]\r\n"
    (tmp_path / "s.toml").write_bytes(text.encode())
    wanted = {
        "method": "otsu",
        "model": "retina",
        "roi": (tmp_path.resolve() / "rois",),
        "slab_voxels": (0, 9),
    }
    assert read_settings(tmp_path / "s.toml").options("vessels") == wanted


def test_a_later_pattern_overrules_an_earlier_one():
    scans = {"a": {"vessels": {"gap": 2}, "skip": []}, "*_OS.tif": {"vessels": {"gap": 3}}}
    settings = read_settings({"skip": ["denoise"], "vessels": {"gap": 1}, "scans": scans})
    members = [Member(key, Path(key + ".tif"), Path()) for key in ("ab/x", "a/x", "a/x_OS")]
    assert [settings.options("vessels", member)["gap"] for member in members] == [1, 2, 3]
    assert [settings.skipped(member) for member in members] == [["denoise"], [], []]
