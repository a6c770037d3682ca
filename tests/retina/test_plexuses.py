"""`--plexus`, from the files to the numbers."""

import csv
import shutil
from functools import partial

import numpy as np
import pytest

from octa_monai import layers, measure_vessels, project, simulate
from octa_monai.errors import OctaError
from octa_monai.io import open_volume, write_volume
from octa_monai.metrics.overlap import dice
from octa_monai.retina.bloodless import bloodless_layer
from octa_monai.retina.patches import flow_deficits
from octa_monai.simulation.retina import FAZ_RADIUS_UM, simulate_macula


def measured(macula, plexus, flow=None, **options):
    options = {"surfaces": macula.surfaces, "spacing": macula.spacing} | options
    return measure_vessels(macula.flow if flow is None else flow, plexus=plexus, **options)


@pytest.mark.parametrize(
    ("plexus", "bounds"),
    [
        ("superficial", (10, 28)),
        ("deep", (28, 47)),
        ("retina", (10, 47)),
        ("outer", (47, 78)),
        ("choriocapillaris", (78, 86)),
    ],
)
def test_each_slab_has_its_stated_bounds(plexus, bounds):
    ramp = np.broadcast_to(np.arange(100.0)[:, None], (4, 100, 6))
    surfaces = np.broadcast_to(np.reshape([10.0, 30, 45, 65, 80], (5, 1, 1)), (5, 4, 6))
    options = {
        "surfaces": surfaces,
        "plexus": plexus,
        "keep_tails": True,
        "spacing": (9, 5, 9),
        "unchecked": True,
    }
    assert (-project(-ramp, **options)[0, 0], project(ramp, **options)[0, 0] + 1) == bounds


def test_a_flow_volume_and_its_structure_give_the_deep_plexus_and_the_macula(octa, macula, tmp_path):
    for name, volume in (("a.tif", macula.flow), ("a.structure.tif", macula.structure)):
        write_volume(tmp_path / name, volume, spacing=macula.spacing)
    assert (
        octa("vessels", tmp_path / "a.tif", "--plexus", "deep", "--macula", "--output", tmp_path / "out")[0]
        == 0
    )
    (row,) = csv.DictReader((tmp_path / "out/measures.csv").read_text("utf-8").splitlines())
    assert dice(open_volume(tmp_path / "out/mask.tif")[0] > 0, macula.vessels["deep"]) > 0.75
    assert (row["plexus"], row["tails"], row["problem"]) == ("deep", "removed", "")
    assert float(row["faz_area_mm2"]) == pytest.approx(np.pi * FAZ_RADIUS_UM**2 / 1e6, rel=0.06)
    truth = (macula.surfaces[4] - macula.surfaces[0]).mean() * macula.spacing[1]
    assert float(row["retina_thickness_um"]) == pytest.approx(truth, rel=0.02)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert all(words in page for words in ("Choriocapillaris", "ETDRS", "10 µm below the OPL/ONL boundary"))


def test_deep_dropout_under_a_sound_superficial_plexus_is_not_filled_with_its_tails():
    diseased = simulate_macula(deep_dropout=True)
    mask = measured(diseased, "deep").mask
    assert mask[:, 70:][~diseased.vessels["large"][:, 70:]].mean() < 0.05 < 0.25 < mask[:, :30].mean()


def test_unsure_alines_count_in_no_number(macula):
    surfaces = macula.surfaces.copy()
    surfaces[1, :, :28] = np.nan
    row = measured(macula, "superficial", surfaces=surfaces).row()
    assert row["measured_area_mm2"] == pytest.approx(96 * 100 * 14 * 12 / 1e6)


def test_the_outer_retina_has_vessel_numbers_only_for_new_vessels(macula):
    area = macula.vessels["outer"].sum() * 14 * 12 / 1e6
    assert measured(macula, "outer").row()["flow_area_mm2"] == pytest.approx(area, rel=0.25)
    sound = measured(simulate_macula(), "outer").row()
    assert sound["flow_area_mm2"] == 0 and np.isnan(sound["length_mm"]) and "no flow" in sound["problem"]
    placed = measure_vessels(macula.flow, surfaces=macula.surfaces, layers=(2, 3)).row()
    assert np.isnan(placed["area_density_percent"]) and "--plexus outer" in placed["problem"]


def test_the_choriocapillaris_gets_flow_deficits_also_from_a_saved_projection(macula, tmp_path):
    options = {"surfaces": macula.surfaces, "spacing": macula.spacing}
    project(macula.flow, tmp_path / "slab.tif", plexus="choriocapillaris", **options)
    result = measure_vessels(tmp_path / "slab.tif", tmp_path / "out")
    assert dice(result.deficits > 0, ~macula.vessels["choriocapillaris"]) > 0.6
    assert np.isnan(result.row()["area_density_percent"]) and (tmp_path / "out/flow_deficits.tif").is_file()


def test_deficits_are_the_gaps_wider_than_a_normal_one():
    image = np.ones((60, 100))
    image[10:15, 10:20] = image[40:44, 60:65] = image[30:32, 30:33] = 0
    row = measure_vessels(
        image + np.random.default_rng(0).random(image.shape) / 50,
        spacing=(10, 5),
        plexus="choriocapillaris",
        unchecked=True,
    ).row()
    assert (row["flow_deficit_count"], row["flow_deficit_percent"]) == (2, pytest.approx(100 * 70 / 6000))
    assert row["flow_deficit_mean_area_mm2"] == pytest.approx(35 * 50 / 1e6)
    assert not flow_deficits(np.where(image, 1 + np.arange(100) / 1e6, np.nan), None)[image == 0].any()


def test_the_outer_retina_is_known_in_a_flow_volume_alone(macula):
    def row(slab):
        return measure_vessels(macula.flow, spacing=macula.spacing, slab=slab).row()

    outer, inner = row((280, 380)), row((100, 270))
    assert np.isnan(outer["area_density_percent"]) and "outer retina" in outer["problem"]
    below = row((450, 500))
    assert "below the retina" in below["problem"] and not any("deficit" in column for column in below)
    assert inner["problem"] is None and inner["area_density_percent"] > 20


@pytest.mark.parametrize("seed", range(3))
def test_the_gap_under_a_dim_cover_glass_is_no_outer_retina(seed):
    cortex = simulate(shape=(9, 96, 160), motion=0, seed=seed).scan.astype(np.float32)
    covered = np.pad(cortex, ((0, 0), (40, 0), (0, 0)), "minimum")
    covered[:, 8:16] += cortex.mean() * np.random.default_rng(seed).gamma(4, 0.25, (9, 8, 160))
    assert bloodless_layer(open_volume(cortex)) is None and bloodless_layer(open_volume(covered)) is None


@pytest.mark.parametrize("display", [np.asarray, lambda amplitude: 20 * np.log10(amplitude)])
def test_a_shadow_is_left_out_and_a_loss_of_flow_is_not(macula, display):
    rows, columns = np.indices(macula.surfaces.shape[1:])
    shadow, bare = (np.hypot(rows - 22, columns - at) < 16 for at in (24, 100))
    dimmed = {
        "source": macula.flow * np.where(shadow | bare, 0.1, 1)[:, None].astype(np.float32),
        "structure": display(np.hypot(macula.structure * np.where(shadow, 0.2, 1)[:, None], 0.3)),
    }
    result = measure_vessels(**dimmed, surfaces=macula.surfaces, plexus="retina", spacing=macula.spacing)
    left_out = np.isnan(result.image)
    assert dice(left_out, shadow) > 0.85 and not left_out[:, 50:].any()
    assert result.vessels.non_perfused[bare].mean() > 0.3 and "Shadows" in " ".join(result.record["methods"])


def test_a_retina_without_a_slab_or_a_structure_is_told_its_flags(macula, caplog):
    choroid = macula.flow + 150 * (np.abs(np.arange(130)[:, None] - 8 - macula.surfaces[4][:, None]) < 5)
    project(choroid)
    assert "--structure with --plexus" in caplog.text
    with pytest.raises(OctaError, match="--structure"):
        project(macula.flow, plexus="deep")


def test_the_cleaned_volume_is_the_one_that_is_projected(macula, tmp_path):
    options = {"surfaces": macula.surfaces[:, :20], "plexus": "deep", "spacing": macula.spacing}
    image = project(macula.flow[:20].astype(np.uint16), cleaned=tmp_path / "clean.tif", **options)
    assert open_volume(tmp_path / "clean.tif").dtype == np.uint16
    np.testing.assert_allclose(project(tmp_path / "clean.tif", keep_tails=True, **options), image, atol=0.5)


def test_a_changed_structure_or_painted_labels_make_a_studys_results_stale(macula, tmp_path):
    def save(name, volume):
        write_volume(tmp_path / "eyes" / name, volume, spacing=macula.spacing, overwrite=True)

    for name in "ab":
        save(f"{name}.tif", macula.flow[:8])
        save(f"{name}.structure.tif", macula.structure[:8])
    find = partial(layers, tmp_path / "eyes", tmp_path / "layers", report=False, labels=True)
    slabs = partial(
        project, tmp_path / "eyes", tmp_path / "slabs", plexus="retina", surfaces=tmp_path / "layers"
    )
    for _ in range(2):
        find(), slabs()
    painted = open_volume(tmp_path / "layers/a.labels.tif")[:]
    write_volume(tmp_path / "layers/a.labels.tif", np.roll(painted, 3, axis=1), overwrite=True)
    with pytest.raises(OctaError, match=r"1 of 2 volumes failed: a\.tif"):
        slabs()
    save("b.structure.tif", np.roll(macula.structure[:8], 9, axis=1))
    with pytest.raises(OctaError, match=r"1 of 2 volumes failed: b\.tif"):
        find()


def test_in_a_study_each_flow_volume_has_its_own_structure(macula, tmp_path):
    for name, shift in (("a", 0), ("b", 14)):
        for folder, volume in (("flow", macula.flow), ("oct", macula.structure)):
            write_volume(
                tmp_path / folder / f"{name}.tif", np.roll(volume[:16], shift, axis=1), spacing=macula.spacing
            )
    layers(tmp_path / "oct", tmp_path / "layers", report=False)
    expected = project(
        macula.flow[:16], surfaces=macula.surfaces[:, :16], plexus="retina", spacing=macula.spacing
    )
    for result in project(
        tmp_path / "flow", tmp_path / "slabs", plexus="retina", surfaces=tmp_path / "layers"
    ):
        assert np.corrcoef(open_volume(result)[0].ravel(), expected.ravel())[0, 1] > 0.98
    shutil.move(tmp_path / "oct/a.tif", tmp_path / "a.tif")
    with pytest.raises(OctaError, match="1 of 2"):
        measure_vessels(tmp_path / "flow", tmp_path / "out", plexus="outer", structure=tmp_path / "oct")
    a, b = csv.DictReader((tmp_path / "out/measures.csv").read_text("utf-8").splitlines())
    assert "named like a" in a["problem"] and b["flow_area_mm2"] == "0"
    with pytest.raises(OctaError, match="for a study"):
        measure_vessels(tmp_path / "flow", plexus="outer", structure=tmp_path / "a.tif")
