"""The avascular zone and the ETDRS grid, on drawn patterns."""

import csv

import numpy as np
import pytest
from roifile import ImagejRoi

from octa_monai import measure_vessels
from octa_monai.errors import OctaError
from octa_monai.io import open_volume, write_volume
from octa_monai.retina.etdrs import etdrs_grid
from octa_monai.retina.faz import faz_shape, find_faz
from octa_monai.retina.problems import CUT_FAZ, NO_FOVEA, OPEN_FAZ


def places(spacing, field=3200, centre=(0, 0)):
    axes = (
        (np.arange(field // side) + 0.5) * side - field / 2 - at
        for side, at in zip(spacing, centre, strict=True)
    )
    return np.meshgrid(*axes, indexing="ij")


def net(down, right, radius=300):
    """A mesh of 80 um that ends in a ring around the zone."""
    distance = np.hypot(down, right)
    return ((down % 80 < 20) | (right % 80 < 20) | (distance < radius + 25)) & (distance >= radius)


@pytest.mark.parametrize("spacing", [(10, 10), (20, 8), (5, 16)])
def test_the_regions_have_their_true_areas_and_tile_their_rings(spacing):
    shape = (6400 // spacing[0], 6400 // spacing[1])
    grid = etdrs_grid(shape, spacing, (shape[0] // 2 + 3, shape[1] // 2 - 4))
    areas = {name: region.pixels.sum() * np.prod(spacing) / 1e6 for name, region in grid.items()}
    for ring, area in (("inner", 2 * np.pi), ("outer", 6.75 * np.pi)):
        sectors = [f"{ring} {side}" for side in ("superior", "inferior", "left", "right")]
        assert [areas[name] for name in sectors] == pytest.approx([area / 4] * 4, rel=0.005)
        np.testing.assert_array_equal(sum(grid[name].pixels for name in sectors), grid[f"{ring} ring"].pixels)
    assert len(grid) == 11 and areas["centre"] == pytest.approx(np.pi / 4, rel=0.005)


@pytest.mark.parametrize(("spacing", "eye", "nasal"), [((20, 20), "right", 50), ((20, 10), "left", 25)])
def test_each_sector_has_the_density_that_was_drawn_in_it(spacing, eye, nasal):
    down, right = places(spacing, centre=(40, -60))
    density = np.select([down < -abs(right), down > abs(right), right > 0], [0, 0.75, 0.5], 0.25)
    mask, faz = down % 80 < 80 * density, np.hypot(down, right) < 200
    result = measure_vessels(mask, spacing=spacing, faz=faz, eye=eye)
    found = {row["region"]: row["area_density_percent"] for row in result.region_rows()}
    assert len(found) == 6
    assert [
        found[f"inner {side}"] for side in ("superior", "inferior", "nasal", "temporal")
    ] == pytest.approx([0, 75, nasal, 75 - nasal], abs=1)


@pytest.mark.parametrize("spacing", [(10, 10), (16, 8)])
def test_a_drawn_zone_is_found_off_centre_and_through_a_break_in_its_ring(spacing):
    down, right = places(spacing, centre=(250, -300))
    mask = net(down, right) & ~((abs(down - 50) < 20) & (right > 0) & (right < 330))
    mask |= np.hypot(down - 60, right) < 20
    zone, problem = find_faz(mask * 1.0, mask, spacing)
    assert problem is None
    assert faz_shape(zone, spacing) == pytest.approx((np.pi * 300**2, np.pi * 600, 1), rel=0.07)


def test_a_small_gap_is_the_zone_only_where_the_eye_was_looking():
    for centre, problem in (((60, -90), None), ((500, 700), NO_FOVEA)):
        mask = net(*places((10, 10), centre=centre), radius=170)
        assert find_faz(mask * 1.0, mask, (10, 10))[1] == problem


def test_a_square_has_its_perimeter_and_circularity():
    assert faz_shape(np.ones((50, 100), bool), (16, 8)) == pytest.approx((800**2, 3200, np.pi / 4), rel=0.05)


def test_a_zone_that_is_missing_cut_or_open_is_told():
    down, right = places((10, 10), 2400)
    dropout = (np.hypot(down, right - 620) < 230) | ((abs(down) < 80) & (abs(right - 400) < 200))
    cases = {
        NO_FOVEA: net(down, right, 0),
        CUT_FAZ: net(down, right - 1050),
        OPEN_FAZ: net(down, right) & ~dropout,
    }
    for problem, mask in cases.items():
        assert find_faz(mask * 1.0, mask, (10, 10))[1] == problem


@pytest.mark.parametrize(
    ("radius", "flags", "cause"), [(300, [], "--spacing"), (0, ["--spacing", 10, 10], "No fovea")]
)
def test_without_a_spacing_or_a_fovea_it_says_so(octa, tmp_path, radius, flags, cause):
    write_volume(tmp_path / "a.png", np.uint8(255) * net(*places((10, 10), 1200), radius))
    status, _, screen = octa("vessels", tmp_path / "a.png", "--macula", *flags, "--output", tmp_path / "out")
    (row,) = csv.DictReader((tmp_path / "out/measures.csv").read_text("utf-8").splitlines())
    assert status == 0 and row["area_density_percent"] and not row["faz_area_mm2"]
    assert all(
        cause in text for text in (screen, row["problem"], (tmp_path / "out/report.html").read_text("utf-8"))
    )


def test_a_study_takes_each_eye_from_a_table_and_a_corrected_zone_from_a_folder(tmp_path):
    for name in ("long", "drawn"):
        write_volume(
            tmp_path / f"in/{name}.tif", np.uint8(255) * net(*places((20, 20), 2880)), spacing=(20, 20)
        )
    (tmp_path / "zones").mkdir()
    ImagejRoi.frompoints([(60, 60), (80, 60), (80, 80), (60, 80)]).tofile(tmp_path / "zones/drawn.roi")
    (table := tmp_path / "eyes.csv").write_text(
        "Name;Eye;Axial length (mm)\r\nlong.tif;OS;26,163\r\ndrawn;right;\r\n", encoding="utf-8-sig"
    )
    drawn, long = measure_vessels(tmp_path / "in", tmp_path / "out", faz=tmp_path / "zones", eyes=table)
    assert (drawn["eye"], long["eye"], drawn["faz_area_mm2"]) == ("right", "left", pytest.approx(0.16))
    assert long["faz_area_mm2"] == pytest.approx(np.pi * 0.33**2, rel=0.03)
    assert long["measured_area_mm2"] == pytest.approx(1.21 * drawn["measured_area_mm2"])
    assert open_volume(tmp_path / "out/drawn/faz.tif")[0].sum() == 400 * 255
    regions = list(csv.DictReader((tmp_path / "out/regions.csv").read_text("utf-8").splitlines()))
    assert [row["name"] for row in regions if row["region"] == "inner nasal"] == ["drawn", "long"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axial_length": 24}, "--spacing"),
        ({"axial_length": 2.4}, "14 to 40 mm"),
        ({"eye": "both"}, "left, right"),
        ({"faz": np.pad(np.zeros((20, 20)), 50, constant_values=1), "spacing": (10, 10)}, "inverted"),
        ({"macula": True, "dimensions": 3}, "projection"),
        ({"keep_tails": True}, "only with --plexus"),
        ({"plexus": "deep", "slab": (0, 10)}, "whole slab"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(OctaError, match=message):
        measure_vessels(net(*places((10, 10), 1200)), **options)
