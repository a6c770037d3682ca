import csv

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from octa_monai.api.measure_vessels import measure_vessels
from octa_monai.api.project import project
from octa_monai.errors import OctaError
from octa_monai.io import open_volume, write_record, write_volume
from octa_monai.metrics.overlap import dice
from octa_monai.simulation.en_face import simulate_en_face
from octa_monai.vessels.segmentation import find_vessels

CROSS = np.zeros((80, 120), bool)
CROSS[37:43] = CROSS[:, 55:65] = True
IMAGE = (
    ndimage.gaussian_filter(CROSS * 150.0, 0.7) + np.random.default_rng(0).rayleigh(15, CROSS.shape)
).astype(np.uint8)


def table(folder):
    with (folder / "measures.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_volume(path, array.astype(np.uint8), **options)
    return path


def test_an_image_gives_a_mask_numbers_and_a_report_and_its_mask_gives_them_again(octa, tmp_path):
    image, first, second = save(tmp_path / "a.tif", IMAGE, spacing=(4, 2.4)), tmp_path / "1", tmp_path / "2"
    assert octa("vessels", image, "--output", first)[0] == 0
    mask = open_volume(first / "mask.tif")
    assert dice(mask[0], CROSS) > 0.93 and mask.spacing[1:] == pytest.approx((4, 2.4))
    np.testing.assert_array_equal(mask[0] > 0, find_vessels(IMAGE, spacing=(4, 2.4)))
    (row,) = table(first)
    assert float(row["length_mm"]) == pytest.approx(0.32 + 0.288, rel=0.03)
    assert float(row["diameter_mean_um"]) == pytest.approx(24, rel=0.1)
    assert row["branch_points"] == "1" and "Mean diameter (µm)" in (first / "report.html").read_text("utf-8")
    assert octa("vessels", image, "--mask", first / "mask.tif", "--output", second)[0] == 0
    assert table(second) == [row | {"mask": "given", "model": ""}] and row["model"] == "capillaries"
    assert "--overwrite" in octa("vessels", image, "--output", first)[2]
    assert octa("vessels", image, "--mask", first / "mask.tif", "--output", first, "--overwrite")[0] == 1


def test_a_4x4x40_bar_in_a_volume_is_counted_in_pixels():
    row = measure_vessels(np.pad(np.ones((4, 4, 40)), 6)).row()
    assert (row["length_px"], row["diameter_mean_px"], row["mask"]) == (
        pytest.approx(40),
        pytest.approx(4),
        "input",
    )


@pytest.mark.parametrize("through_projection", [False, True])
def test_unrecovered_bscans_change_no_measure(tmp_path, through_projection):
    rows = []
    for value in (0, 255):
        volume = np.stack([IMAGE // 2, IMAGE], axis=1)
        volume[10:14] = value
        source = save(tmp_path / f"{value}" / "clean.tif", volume)
        write_record(source, {"unrecovered": [10, 11, 12, 13]})
        if through_projection:
            project(source, source := source.with_name("mip.tif"))
        result = measure_vessels(source)
        rows.append(result.row())
        assert not result.mask[10:14].any()
    assert rows[0] == rows[1] and (rows[0]["measured_area_px2"], rows[0]["unrecovered_rows"]) == (76 * 120, 4)


def test_a_study_has_one_table_in_which_names_stay_text(octa, tmp_path):
    save(tmp_path / "in" / "=1+1.png", IMAGE)
    save(tmp_path / "in" / "<script>x #.tif", IMAGE[:60], spacing=(2, 2))
    save(tmp_path / "in" / "deep.tif", np.stack([IMAGE] * 3, axis=1))
    save(tmp_path / "in" / "deep.tif.png", IMAGE)
    save(tmp_path / "masks" / "deep.png", CROSS)
    assert (
        octa("vessels", tmp_path / "in", "--mask", tmp_path / "masks", "--output", tmp_path / "out")[0] == 0
    )
    script, formula, deep = table(tmp_path / "out")
    assert (script["name"], formula["name"], deep["mask"]) == ("<script>x #", "'=1+1", "given")
    assert script["length_mm"] and not script["length_px"] and formula["length_px"]
    pages = [page.read_text("utf-8") for page in (tmp_path / "out").rglob("report.html")]
    assert len(pages) == 4 and not any("<script>x" in page for page in pages)
    assert 'href="./%3Cscript%3Ex%20%23/report.html"' in (tmp_path / "out" / "report.html").read_text("utf-8")
    again = measure_vessels(tmp_path / "in", mask=tmp_path / "out")
    assert [row["mask"] for row in again] == ["given"] * 3


def test_a_study_that_gets_two_models_says_so_until_one_is_named(octa, tmp_path):
    save(tmp_path / "study" / "fine.tif", IMAGE, spacing=(4, 2.4))
    save(tmp_path / "study" / "coarse.tif", IMAGE, spacing=(20, 20))
    assert "different models" in octa("vessels", tmp_path / "study", "--output", tmp_path / "mixed")[2]
    assert [row["model"] for row in table(tmp_path / "mixed")] == ["retina", "capillaries"]
    assert "different models" in (tmp_path / "mixed" / "report.html").read_text("utf-8")
    assert {row["model"] for row in measure_vessels(tmp_path / "study", model="retina")} == {"retina"}


def test_a_stack_named_like_a_folder_of_slices_is_a_member_too(tmp_path):
    for name in ("scan", "scan.tif"):
        write_volume(tmp_path / name, np.repeat(IMAGE[:, None], 12, axis=1))
    assert [row["name"] for row in measure_vessels(tmp_path)] == ["scan", "scan.tif"]


def test_a_bad_file_in_a_study_is_named_and_nothing_is_written(octa, tmp_path):
    save(tmp_path / "in" / "left.png", IMAGE)
    (tmp_path / "in" / "right.png").write_bytes(b"cut")
    status, _, error = octa("vessels", tmp_path / "in", "--output", tmp_path / "out")
    assert status == 1 and "right.png" in error and not (tmp_path / "out").exists()


def test_masks_corrected_in_monai_label_are_used_and_proposals_are_not(tmp_path):
    study = tmp_path / "monai-label"
    save(study / "a.nii.gz", np.stack([IMAGE] * 2, axis=1))
    for name in ("a", "b"):
        save(study / f"{name}_enface.nii.gz", IMAGE[None])
    save(study / "labels" / "final" / "a_enface.nii.gz", CROSS[None])
    save(study / "labels" / "original" / "b_enface.nii.gz", CROSS[None])
    rows = measure_vessels(tmp_path)
    assert [(row["name"], row["mask"]) for row in rows] == [("a_enface", "given"), ("b_enface", "segmenter")]
    assert rows[0]["area_density_percent"] == pytest.approx(100 * CROSS.mean())
    save(tmp_path / "a.tif", np.stack([IMAGE] * 2, axis=1))
    assert [(row["name"], row["mask"]) for row in measure_vessels(tmp_path)] == [("a", "given")]


def test_numbered_pictures_are_bscans_or_a_study_or_else_the_user_is_asked(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(4):
        image = simulate_en_face(np.random.default_rng(number), size=96)[0]
        save(tmp_path / "study" / f"{number}.png", 255 * image / image.max())
        save(
            tmp_path / "bscans" / f"{number}.png",
            30 * rng.rayleigh(size=(60, 90)) * (np.arange(60)[:, None] > 20),
        )
        save(tmp_path / "visits" / f"{number}.png", IMAGE)
    assert len(measure_vessels(tmp_path / "study")) == 4
    assert measure_vessels(tmp_path / "bscans").mask.shape == (4, 90)
    with pytest.raises(OctaError, match="--folder"):
        measure_vessels(tmp_path / "visits")
    assert len(measure_vessels(tmp_path / "visits", folder="study")) == 4
    with pytest.raises(OctaError, match="study holds en-face images"):
        measure_vessels(tmp_path)


@pytest.mark.parametrize("name", ["mask.jpg", "mask.bmp", "mask.png"])
def test_a_mask_saved_by_a_drawing_program_is_the_same_mask(tmp_path, name):
    Image.fromarray(CROSS).convert("1" if name.endswith("png") else "RGB").save(tmp_path / name)
    np.testing.assert_array_equal(measure_vessels(IMAGE, mask=tmp_path / name).mask, CROSS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": CROSS.T}, "transposed"),
        ({"mask": ~CROSS}, "inverted"),
        ({"mask": CROSS + 1}, "background must be 0"),
        ({"mask": np.arange(CROSS.size).reshape(CROSS.shape)}, "grey levels"),
        ({"mask": CROSS, "model": "mine"}, "one of them"),
        ({"slab_voxels": (0, 3)}, "one image"),
        ({"model": "nowhere"}, "no model"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(OctaError, match=message):
        measure_vessels(IMAGE, **options)


def test_a_figure_with_its_scale_bar_is_not_measured(tmp_path):
    project(np.stack([IMAGE] * 2, axis=1), tmp_path / "figure.png")
    with pytest.raises(OctaError, match="scale bar"):
        measure_vessels(tmp_path / "figure.png")
