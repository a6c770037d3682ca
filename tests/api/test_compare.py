import csv

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from octa_monai import compare
from octa_monai.errors import OctaError
from octa_monai.io import write_volume
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.flow import Scanner, scan_flow
from octa_monai.simulation.pairs import Bed, moved

SPACING = (4.0, 3.0, 3.0)


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_series_is_compared_with_its_first_past_a_scan_of_another_place(octa, tmp_path):
    rng = np.random.default_rng(0)
    bed = Bed.random(rng)
    for name, shown in (("day 1", bed), ("day 2", bed.scaled(1.1)), ("day 10", Bed.random(rng))):
        write_volume(tmp_path / "series" / f"{name}.tif", shown.image(rng), spacing=(3, 3))
    status, _, messages = octa("compare", tmp_path / "series", "--output", tmp_path / "out")
    assert status == 1 and "1 of 2 comparisons failed: day 10" in messages
    dilated, elsewhere = table(tmp_path / "out/measures.csv")
    assert (dilated["first"], dilated["name"], dilated["interval_of"]) == (
        "day 1",
        "day 2",
        "this pair alone",
    )
    assert float(dilated["diameter_change_percent"]) == pytest.approx(10, abs=2)
    assert float(dilated["area_density_change_low_percent"]) > 0
    assert elsewhere["diameter_change_percent"] == "" and "same place" in elsewhere["problem"]
    assert len(table(tmp_path / "out/segments.csv")) == int(dilated["matched_segments"]) > 30
    assert "Map of the change" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("change", ["blur", "noise"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_loss_of_sharpness_or_a_rise_of_noise_alone_is_no_change(change, order):
    """Each moves a threshold's mask by far more than the parts of the field differ."""
    rng = np.random.default_rng(0)
    image = Bed.random(rng).image(rng)
    worse = {
        "blur": ndimage.gaussian_filter(image, 0.45),
        "noise": image + rng.normal(0, 0.25, image.shape),
    }[change]
    row = compare(*(image, worse)[::order], method="otsu").row()
    for name in ("area_density", "length_density", "branch_points"):
        assert row[f"{name}_change_low_percent"] < 0 < row[f"{name}_change_high_percent"]


def test_volumes_are_registered_in_depth_and_tilt_too(tmp_path):
    rng = np.random.default_rng(2)
    truth = scan_flow(rng, make_anatomy(rng, (56, 80, 80), spacing=SPACING), Scanner(spacing=SPACING)).truth
    tilted = ndimage.affine_transform(
        truth, [[1, 0, 0], [0, 1, 0.04], [0, -0.04, 1]], (0, -1.6, 1.6), mode="nearest"
    )
    first, second = (
        each + rng.normal(0, 0.004, each.shape)
        for each in (truth, 0.7 * moved(tilted, degrees=0, shift=(3.4, 6.3, -5)))
    )
    row = compare(first, second, tmp_path / "out", spacing=SPACING).row()
    assert [row[f"shift_{axis}_um"] for axis in ("bscan", "depth", "aline")] == pytest.approx(
        [13.6, 18.9, -15], abs=1.5
    )
    assert row["matched_segments"] > 20 and row["diameter_change_percent"] == pytest.approx(0, abs=1.5)
    assert row["length_density_change_percent"] == pytest.approx(0, abs=6)
    assert row["lost_segments"] + row["gained_segments"] == 0


@pytest.mark.soak
def test_the_real_mouse_image_moved_turned_dimmed_and_noisier_shows_no_change(shared):
    image = tifffile.imread(shared / "data/awake_mouse_en_face/AwakeOCA_orig.tif")
    second = 0.7 * moved(image, degrees=3, shift=(7.3, -11.6), order=1) + np.random.default_rng(0).normal(
        0, 8, image.shape
    )
    row = compare(image, second).row()
    assert abs(row["diameter_change_percent"]) < 1.5 and row["matched_segments"] >= 100


@pytest.mark.soak
def test_over_noisy_crops_of_the_real_mouse_image_every_interval_holds_zero(shared):
    image, rows = tifffile.imread(shared / "data/awake_mouse_en_face/AwakeOCA_orig.tif"), []
    for rng in map(np.random.default_rng, range(20)):
        top, left = rng.integers(np.subtract(image.shape, 256))
        crop = image[top : top + 256, left : left + 256]
        second = moved(crop, degrees=rng.uniform(-5, 5), shift=rng.uniform(-12, 12, 2), order=1)
        rows.append(compare(*(each + rng.normal(0, 10, crop.shape) for each in (crop, second))).row())
    for name in ("diameter", "area_density", "capillary_density", "length_density", "tortuosity"):
        held = [row[f"{name}_change_low_percent"] < 0 < row[f"{name}_change_high_percent"] for row in rows]
        assert sum(held) >= 18, name


def test_scans_that_cannot_be_compared_are_refused_before_any_work(tmp_path):
    image = np.random.default_rng(0).random((40, 40))
    write_volume(tmp_path / "spaced.tif", image, spacing=(3, 3))
    for later, options, message in (
        (None, {}, "only one scan"),
        (np.stack([image] * 3), {}, "one is an image and one a volume"),
        (tmp_path / "spaced.tif", {}, "has a spacing"),
        (image, {"structure": image}, "--structure belongs to one scan"),
        (image, {"output": tmp_path}, "--overwrite"),
    ):
        with pytest.raises(OctaError, match=message):
            compare(image, later, **options)


def test_scans_without_vessels_get_empty_cells_with_the_cause(tmp_path):
    noise = np.random.default_rng(0).exponential(size=(30, 30, 30))
    row = compare(noise, noise, tmp_path / "out").row()
    assert np.isnan(
        [row["diameter_change_percent"], row["length_change_percent"], row["lost_segments"]]
    ).all()
    assert "No vessels" in row["problem"] and table(tmp_path / "out/segments.csv") == []
