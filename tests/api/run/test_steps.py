import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import octa_monai
from octa_monai.io import open_volume, write_volume
from octa_monai.simulation.retina import simulate_macula

SETTINGS = """
[scans."a/slices".vessels]
folder = "volume"
[reconstruct]
method = "omag"
[denoise]
model = "soad"
report = false
"""
SPACING = (4, 3, 3)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, cortex):
    """Repeats, a folder of flow B-scans and an en-face image, with their results."""
    folder = tmp_path_factory.mktemp("mixed")
    repeats = octa_monai.simulate(shape=(16, 48, 64), repeats=4, motion=0).scan
    write_volume(folder / "study/a/repeats.tif", repeats, spacing=SPACING)
    write_volume(folder / "study/a/slices", cortex.scan[:24], spacing=SPACING)
    write_volume(folder / "study/b/image.tif", cortex.truth.max(axis=1), spacing=SPACING[::2])
    (folder / "s.toml").write_text(SETTINGS)
    return folder, octa_monai.run(
        folder / "study", folder / "out", settings=folder / "s.toml", progress=False
    )


def test_each_scan_gets_what_the_twins_give_for_the_steps_it_needs(mixed):
    folder, rows = mixed
    assert [row["name"] for row in rows] == ["repeats", "slices", "image"]
    flow = octa_monai.reconstruct(folder / "study/a/repeats.tif", repeats=4, method="omag")
    np.testing.assert_array_equal(open_volume(folder / "out/flow/a/repeats.tif"), flow)
    clean = octa_monai.denoise(folder / "study/a/slices", model="soad", progress=False)
    np.testing.assert_array_equal(open_volume(folder / "out/denoised/a/slices.tif"), clean)
    alone = octa_monai.measure_vessels(folder / "study/b/image.tif").row()
    assert rows[2]["length_mm"] == pytest.approx(alone["length_mm"], rel=1e-5) and alone["length_mm"] > 0
    methods = (folder / "out/report.html").read_text(encoding="utf-8").partition("<blockquote>")[2]
    assert "4 repeated B-scans at each position by the classical method “omag” (1 of 3 scans)" in methods
    assert "MICCAI 2024) (2 of 3 scans)" in methods and "ICENet" not in methods and "fitted" not in methods


def test_a_change_to_the_measuring_repeats_no_denoising(mixed, octa):
    folder, _ = mixed
    (folder / "t.toml").write_text(SETTINGS + '[vessels]\nmethod = "otsu"\n')
    command = [
        "run",
        folder / "study",
        "--output",
        folder / "out",
        "--settings",
        folder / "t.toml",
        "--dry-run",
    ]
    assert "repeats, slices: vessels, since" in octa(*command)[2]
    (folder / "t.toml").write_text(SETTINGS + "align = false\n")
    messages = octa(*command)[2]
    assert "repeats, slices: denoise, vessels, since" in messages and "image: finished already" in messages


def test_two_ranks_give_the_same_table_as_one(mixed):
    folder, _ = mixed
    launch = "torch.distributed.run --nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    command = f"{launch} --local-addr=127.0.0.1 -m octa_monai run study --output two --settings s.toml"
    done = subprocess.run(
        [sys.executable, "-m", *command.split()],
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stderr.count("is done") == 3 and done.stderr.count("Plan:") == 1
    assert Path(folder, "two/measures.csv").read_text() == Path(folder, "out/measures.csv").read_text()


def test_an_eye_keeps_its_structure_through_denoising_and_gets_its_sectors(tmp_path, table):
    eye = simulate_macula((80, 130, 96))
    write_volume(tmp_path / "study/a/p.tif", eye.flow, spacing=eye.spacing)
    write_volume(tmp_path / "study/a/p_oct.tif", eye.structure, spacing=eye.spacing)
    settings = {
        "denoise": {"model": "soad", "report": False, "repair_only": True, "motion": "none"},
        "vessels": {"plexus": "superficial", "macula": True},
        "scans": {"a/p": {"vessels": {"eye": "left"}}},
    }
    [row] = octa_monai.run(tmp_path / "study", tmp_path / "out", settings=settings, progress=False)
    assert (row["plexus"], row["eye"]) == ("superficial", "left")
    assert row["faz_area_mm2"] == pytest.approx(np.pi * 0.3**2, rel=0.2)
    assert {(each["group"], each["subject"]) for each in table(tmp_path / "out/regions.csv")} == {
        ("a", "a/p")
    }


def test_a_plexus_may_wait_for_the_structure_that_reconstruction_will_save(tmp_path, caplog):
    repeats = octa_monai.simulate(shape=(16, 48, 64), repeats=4, motion=0).scan
    write_volume(tmp_path / "study/a/eye.tif", repeats, spacing=SPACING)
    settings = {"reconstruct": {"repeats": 4}, "vessels": {"plexus": "deep"}}
    with caplog.at_level("INFO", "octa_monai"):
        octa_monai.run(tmp_path / "study", tmp_path / "out", settings=settings, dry_run=True)
    assert "reconstruct" in caplog.text
