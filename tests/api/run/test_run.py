import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import octa_monai
from octa_monai.errors import OctaError
from octa_monai.io import open_volume, write_volume

RUN = ("run", "study", "--output", "out")
DENSITY = "area_density_percent"
KILLED_IN_THE_THIRD_SCAN = """
import os, octa_monai.api.run.steps as steps
write = steps.write_record
steps.write_record = lambda path, record: os._exit(9) if "m3" in str(path) else write(path, record)
steps.octa_monai.run("study", "out")
"""


def redone(before, after):
    return sorted({name.rpartition("/")[0] for name in after if after[name] != before.get(name)})


def test_two_groups_with_a_damaged_file_give_one_table_and_one_report(study, octa, table, written):
    (study / "treated/m4.tif").write_bytes((study / "treated/m1.tif").read_bytes()[:1500])
    status, _, messages = octa(*RUN)
    assert status == 1 and "1 of 7 scans failed: treated/m4" in messages
    assert messages.index("Plan:") < messages.index("left")
    rows = table("out/measures.csv")
    assert [row[DENSITY] for row in rows] == ["6", "10", "16", "8", "14", "22", ""]
    assert [row["group"] for row in rows] == ["control"] * 3 + ["treated"] * 4
    assert "m4.tif" in rows[-1]["problem"] and len({row["subject"] for row in rows}) == 7
    assert "1 scan could not be processed" in Path("out/report.html").read_text(encoding="utf-8")
    before = written("out")
    assert octa("run", study.resolve(), *RUN[2:])[0] == 1
    assert table("out/measures.csv") == rows and written("out") == before


def test_differences_are_of_subjects_and_paired_by_the_table(study, draw, table):
    def difference():
        [row] = [row for row in table("out/differences.csv") if row["measure"] == DENSITY]
        return row["paired"], pytest.approx((float(row["low_95"]), float(row["high_95"])), rel=1e-5)

    octa_monai.run(study, "out")
    welch = stats.ttest_ind([8, 14, 22], [6, 10, 16], equal_var=False)
    assert difference() == ("no", tuple(welch.confidence_interval()))
    draw(study / "treated/again.tif", 13)
    (study / "subjects.csv").write_text("scan,subject\nm1,A\nm2,B\nm3,C\nagain,C\n")
    octa_monai.run(study, "out", settings={"groups": ["treated", "control"]})
    assert difference() == ("yes", tuple(stats.ttest_rel([6, 10, 16], [8, 14, 24]).confidence_interval()))


def test_a_rerun_does_only_what_changed_and_keeps_no_stale_number(study, octa, draw, table, written):
    octa(*RUN)
    before = written("out")
    draw(study / "control/m1.tif", 6)
    (study / "control/m2.tif").write_bytes(b"")
    (study / "control/m3.tif").unlink()
    shutil.rmtree("out/vessels/treated/m3")
    Path("s.toml").write_text('[vessels]\nmode = "max"\n[scans."treated/m1".vessels]\ngap = 20\n')
    messages = octa(*RUN, "--settings", "s.toml")[2]
    assert "its input has changed" in messages and "other settings (gap)" in messages
    assert redone(before, written("out")) == [
        "vessels/control/m1",
        "vessels/treated/m1",
        "vessels/treated/m3",
    ]
    assert [row[DENSITY] for row in table("out/measures.csv")] == ["12", "", "8", "14", "22"]
    before = written("out")
    octa(*RUN)
    assert written("out") == before
    octa(*RUN, "--overwrite")
    assert len(redone(before, written("out"))) == 4


def test_the_written_settings_repeat_the_study_after_a_move(study, draw, table, written):
    draw("masks/treated/m2.tif", 7)
    write_volume(
        "masks/treated/m2.tif", np.roll(open_volume("masks/treated/m2.tif")[0], 1, 0), overwrite=True
    )
    Path("masks/control").mkdir()
    octa_monai.run(study, "out", settings={"vessels": {"large": 12.5, "mask": "masks"}}, spacing=(2, 2))
    rows = table("out/measures.csv")
    assert [row["mask"] for row in rows].index("given") == 4 and rows[0]["large_vessels_from_um"] == "12.5"
    Path("moved").mkdir()
    for name in ("study", "out", "masks"):
        shutil.move(name, "moved")
    octa_monai.run("moved/study", "again", settings="moved/out/settings.toml")
    assert table("again/measures.csv") == rows
    before = written("moved/out")
    octa_monai.run("moved/study", "moved/out")
    assert written("moved/out") == before


def test_one_mask_never_serves_two_scans_of_one_name(study, draw):
    draw("masks/m1.tif", 3)
    with pytest.raises(OctaError, match="masks needs the study's subfolders"):
        octa_monai.run(study, "out", settings={"vessels": {"mask": "masks"}})
    assert not Path("out").exists()


def test_a_killed_run_loses_no_finished_scan_and_a_rerun_loads_no_pytorch(study, table, written):
    assert subprocess.run([sys.executable, "-c", KILLED_IN_THE_THIRD_SCAN]).returncode == 9
    before = written("out")
    octa_monai.run(study, "out")
    assert redone(before, written("out"))[:2] == ["vessels/control/m3", "vessels/treated/m1"]
    assert [row[DENSITY] for row in table("out/measures.csv")] == ["6", "10", "16", "8", "14", "22"]
    rerun = "import sys, octa_monai; octa_monai.run('study', 'out'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", rerun], check=True)


def test_a_scan_without_a_spacing_lacks_the_shares_that_need_one(study, draw):
    draw(study / "control/m1.tif", 3, spacing=None)
    first, second, *_ = octa_monai.run(study, "out")
    assert np.isnan(first["non_perfused_percent"]) and "no spacing" in first["problem"]
    assert first[DENSITY] == 6 and second["non_perfused_percent"] > 0


def test_a_dry_run_writes_nothing(study, octa):
    status, _, messages = octa(*RUN, "--dry-run")
    assert status == 0 and "m1, m2, m3: vessels" in messages and not Path("out").exists()


def test_the_output_must_be_this_studys_own(study, octa):
    Path("out").mkdir()
    Path("out/measures.csv").write_text("mine")
    assert "--overwrite" in octa(*RUN)[2] and Path("out/measures.csv").read_text() == "mine"
    assert "lies in the input" in octa("run", "study", "--output", "study/out")[2]
    assert octa("run", "study/control", "--output", "first")[0] == 0
    assert "holds the results of" in octa("run", "study/treated", "--output", "first")[2]
    assert "holds the results of `octa run`" in octa("run", "first", "--output", "second")[2]


def test_one_line_of_eyes_serves_two_scans_only_of_one_subject(study):
    Path("eyes.csv").write_text("name,eye\nm1,left\nm2,right\nm3,left\n")
    with pytest.raises(OctaError, match="one line of eyes cannot serve them"):
        octa_monai.run(study, "out", settings={"vessels": {"eyes": "eyes.csv"}})
    (study / "subjects.csv").write_text("scan,subject\nm1,A\nm2,B\nm3,C\n")
    rows = octa_monai.run(study, "out", settings={"vessels": {"eyes": "eyes.csv"}})
    assert [row["eye"] for row in rows] == ["left", "right", "left"] * 2


def test_a_studys_own_subjects_stay_with_it_and_the_users_comments_stay_too(study):
    (study / "subjects.csv").write_text("scan,subject\nm1,A\nm2,B\nm3,C\n")
    Path("out").mkdir()
    Path("out/settings.toml").write_text("# my notes\n[vessels]\ngap = 40 # why\n")
    octa_monai.run(study, "out", spacing=(4, 4))
    text = Path("out/settings.toml").read_text()
    assert "# my notes" in text and "# why" in text and "spacing = [4, 4]" in text
    moved = study.rename("moved")
    (moved / "subjects.csv").write_text("scan,subject\nm1,X\nm2,Y\nm3,Z\n")
    assert [row["subject"] for row in octa_monai.run(moved, "out")] == ["X", "Y", "Z"] * 2
    with pytest.raises(OctaError, match="would replace"):
        octa_monai.run(moved, "out", subjects="out/measures.csv")


def test_one_scans_mask_serves_no_study_and_misnamed_masks_are_refused(study, draw):
    for group in ("control", "treated"):
        draw(Path(f"masks/{group}/m1_corrected.tif"), 3)
    for mask, cause in (("masks/control/m1_corrected.tif", "belongs to one scan"), ("masks", "named like")):
        with pytest.raises(OctaError, match=cause):
            octa_monai.run(study, "out", settings={"vessels": {"mask": mask}})
    assert not Path("out").exists()
