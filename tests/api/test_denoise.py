import json
import shutil

import nibabel
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from scipy import ndimage

from octa_monai import denoise, reconstruct, simulate
from octa_monai.errors import OctaError
from octa_monai.io import open_volume, write_record, write_volume
from octa_monai.io.record import read_record
from octa_monai.models.folders import load_model, save_model
from octa_monai.report.methods import denoising


def gain_in_db(result, rival, truth):
    return 10 * np.log10(np.mean((rival - truth) ** 2) / np.mean((result - truth) ** 2))


def test_a_fitted_run_from_file_to_file(octa, cortex, tmp_path):
    write_volume(tmp_path / "scan.tif", cortex.scan, spacing=cortex.spacing)
    output = tmp_path / "clean.tif"
    status, printed, _ = octa(
        "denoise", tmp_path / "scan.tif", "--output", output, "--epochs", 3, "--steps", 10
    )
    assert (status, printed.strip()) == (0, str(output))
    made = {path.name.removeprefix("clean.tif") for path in tmp_path.iterdir()}
    assert made == {"scan.tif", "", ".json", ".png", ".html", ".model"}
    clean, bad = open_volume(output), np.isin(np.arange(40), cortex.corrupted)
    assert (clean.dtype, clean.spacing) == (np.uint16, pytest.approx(cortex.spacing))
    sound = ~bad[:, None, None] * np.ones(cortex.scan.shape)
    blurs = [
        ndimage.gaussian_filter(cortex.scan * sound, s) / ndimage.gaussian_filter(sound, s)
        for s in (0.7, 1, 1.4)
    ]
    for part in (bad, ~bad):
        assert min(gain_in_db(clean[:][part], blur[part], cortex.truth[part]) for blur in blurs) > 2
    record = json.loads((tmp_path / "clean.tif.json").read_text())
    assert record["repaired"] == cortex.corrupted
    assert record["model"]["sha256"] == load_model(tmp_path / "clean.tif.model").sha256
    again = denoise(cortex.scan, model=tmp_path / "clean.tif.model", progress=False)
    np.testing.assert_array_equal(again, clean[:])


def test_the_same_voxels_in_another_form_give_the_same_result(cortex, shipped, tmp_path):
    volume = (cortex.scan[:12] // 16).astype(np.uint8)
    expected = denoise(volume, model=shipped)
    (tmp_path / "slices").mkdir()
    for number, bscan in enumerate(volume, start=1):
        Image.fromarray(bscan).convert("RGB").save(tmp_path / "slices" / f"{number}.bmp")
    np.testing.assert_array_equal(denoise(tmp_path / "slices", model=shipped), expected)
    turned = volume.transpose(1, 2, 0)
    np.testing.assert_array_equal(denoise(turned, model=shipped, axes="YXZ"), expected.transpose(1, 2, 0))
    denoise(turned, tmp_path / "clean.nii.gz", model=shipped, axes="YXZ")
    np.testing.assert_array_equal(
        nibabel.load(tmp_path / "clean.nii.gz").get_fdata().T, expected.transpose(1, 2, 0)
    )


def test_repair_only_leaves_the_rest_bit_for_bit(cortex, shipped):
    volume = cortex.scan + np.random.default_rng(0).random(cortex.scan.shape)
    repaired = denoise(volume, model=shipped, repair_only=True, flag="7", unflag=cortex.corrupted[:1])
    changed = np.flatnonzero((repaired != volume).any((1, 2))).tolist()
    assert changed == sorted({7, *cortex.corrupted[1:]})
    np.testing.assert_array_equal(denoise(volume, model=shipped, repair_only=True, motion="none"), volume)


@pytest.mark.parametrize("repair_only", [False, True])
def test_three_are_bridged_and_twelve_keep_their_values(cortex, shipped, tmp_path, repair_only):
    truth = np.concatenate([cortex.truth, cortex.truth[::-1]])
    volume = truth * np.random.default_rng(0).gamma(6, 1 / 6, truth.shape)
    volume[10:13] *= 4
    volume[40:52] *= 4
    denoise(volume, tmp_path / "clean.npy", model=shipped, repair_only=repair_only, report=False)
    record, clean = json.loads((tmp_path / "clean.npy.json").read_text()), np.load(tmp_path / "clean.npy")
    assert (record["repaired"], record["unrecovered"]) == ([10, 11, 12], list(range(40, 52)))
    np.testing.assert_array_equal(clean[40:52], volume[40:52])
    assert clean[10:13].mean() == pytest.approx(truth[10:13].mean(), rel=0.07)


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_the_authors_index_file_is_honoured(cortex, shipped, authors_checkpoint, tmp_path, preset):
    folder = tmp_path / "OCTA" / "mouse"
    folder.mkdir(parents=True)
    for number in range(11):
        tifffile.imwrite(folder / f"mouse_{number}.tif", cortex.scan[number, :24, :24])
    (tmp_path / "OCTA" / "mouse_BMA_index.txt").write_text("2 10\n")
    model = shipped if preset == "fast" else authors_checkpoint
    denoise(folder, tmp_path / "clean.tif", model=model, unchecked=True, report=False)
    assert json.loads((tmp_path / "clean.tif.json").read_text())["flagged"] == [2, 10]


def test_a_checkpoint_runs_as_published(cortex, authors_checkpoint):
    volume = (cortex.scan[:9, :32, :40] // 16).astype(np.float32)
    window = torch.tensor(volume[None, 1:8] / 255)
    window[:, 3] = 0
    expected = 255 * load_model(authors_checkpoint).network(window)[0, 0].detach().clamp(min=0)
    assert expected.std() > 1
    np.testing.assert_allclose(
        denoise(volume, model=authors_checkpoint, unchecked=True)[4], expected, atol=1e-2
    )
    with pytest.raises(OctaError, match="does not keep the brightness"):
        denoise(volume, model=authors_checkpoint)


def test_a_fit_that_loses_the_brightness_falls_back_to_an_average(cortex, shipped, tmp_path):
    network = load_model(shipped).network
    network.body.head.weight.data *= 30
    save_model(tmp_path / "wild", network, task="soad", preset="fast")
    denoise(cortex.scan, tmp_path / "clean.npy", start=tmp_path / "wild", epochs=1, steps=1, report=False)
    assert "plain average" in json.loads((tmp_path / "clean.npy.json").read_text())["fallback"]
    assert np.load(tmp_path / "clean.npy").mean() == pytest.approx(cortex.truth.mean(), rel=0.02)


def test_the_average_leaves_a_run_that_it_cannot_bridge_as_it_is(cortex, tmp_path):
    volume = cortex.scan[:24, :24, :24]
    short = {"epochs": 1, "steps": 1, "batch_size": 2, "report": False}
    denoise(volume, tmp_path / "clean.npy", preset="paper", motion=range(6, 18), **short)
    record = json.loads((tmp_path / "clean.npy.json").read_text())
    assert "fallback" in record
    np.testing.assert_array_equal(np.load(tmp_path / "clean.npy")[6:18], volume[6:18])
    assert record["unrecovered"] == list(range(6, 18))


def test_jumps_cost_little_and_can_be_taken_out(cortex, shipped):
    jumps = np.random.default_rng(0).integers(-3, 4, 40)
    scan, truth = (
        np.stack([np.roll(*pair, 0) for pair in zip(v, jumps, strict=True)])
        for v in (cortex.scan, cortex.truth)
    )
    inner = np.s_[np.delete(np.arange(40), cortex.corrupted), 6:-6]
    error = np.mean((denoise(scan, model=shipped) - truth)[inner] ** 2)
    assert error < 1.25 * np.mean((denoise(cortex.scan, model=shipped) - cortex.truth)[inner] ** 2)
    assert error < 0.75 * np.mean((denoise(scan, model=shipped, align=False) - truth)[inner] ** 2)
    steps = np.diff(denoise(scan, model=shipped, aligned=True).astype(float), axis=0)
    assert steps.std() < 1.3 * np.diff(cortex.truth, axis=0).std() < np.diff(truth, axis=0).std()


def test_the_uncertainty_covers_the_error(cortex, shipped, tmp_path):
    clean, spread = denoise(cortex.scan, model=shipped, uncertainty=True)
    assert 0.88 < np.mean(np.abs(clean - cortex.truth) < 2 * spread) < 0.995
    assert spread[cortex.corrupted].mean() > spread.mean()
    denoise(cortex.scan, tmp_path / "clean.nii.gz", model=shipped, uncertainty=True, report=False)
    np.testing.assert_array_equal(open_volume(tmp_path / "clean.uncertainty.nii.gz")[:], spread)


def test_a_study_skips_what_is_finished_and_outlives_a_bad_file(octa, cortex, shipped, tmp_path):
    study, results = tmp_path / "study", tmp_path / "results"
    for name, value in (("black", 0), ("white", 255)):
        write_volume(study / f"{name}.tif", np.full((9, 20, 20), value, np.uint8))
    write_volume(study / "mouse.nii", cortex.scan[:9])
    (study / "cut.nii").write_bytes((study / "mouse.nii").read_bytes()[:5000])
    command = ["denoise", study, "--output", results, "--model", shipped]
    status, _, messages = octa(*command)
    assert status == 1
    assert "1 of 4 volumes failed: cut.nii" in messages
    assert np.unique(tifffile.imread(results / "black.tif")).tolist() == [0]
    assert np.unique(tifffile.imread(results / "white.tif")).tolist() == [255]
    shutil.copy(study / "mouse.nii", study / "cut.nii")
    status, _, messages = octa(*command)
    assert (status, messages.count("finished already")) == (0, 3)
    np.testing.assert_array_equal(
        open_volume(results / "cut.nii")[:], denoise(cortex.scan[:9], model=shipped)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.tif", "--output", "out.tif"], "absent.tif does not exist"),
        (["text.tif", "--output", "out.tif"], "cannot read text.tif"),
        (["one.npy", "--output", "out.tif"], "at least 2 B-scans; check --axes"),
        (["scan.npy", "--ouptut", "out.tif"], "did you mean --output"),
        (["scan.npy", "--output", "out.xyz"], "ending must be one of"),
        (["scan.npy", "--output", "scan.npy", "--overwrite"], "the input"),
        (["scan.npy", "--output", "one.npy"], "add --overwrite"),
        (["scan.npy", "--output", "out.tif", "--flag", "3-99"], "within 0 to 8"),
        (["scan.npy", "--output", "out.tif", "--flag", "0-8"], "every B-scan"),
        (["scan.npy", "--output", "out.tif", "--model", "text.tif"], "a model is needed"),
        (["scan.npy", "--output", "out.tif", "--device", "abacus"], "--device abacus"),
        (["scan.npy", "--output", "out.tif", "--epochs", "0"], "--epochs is 0"),
        (["scan.npy", "--output", "out.tif", "--seed", "9" * 20], "must be at most"),
        (["scan.npy", "--output", "out.tif", "--batch-size", "-1"], "--batch-size is -1"),
        (["scan.npy", "--output", "out.tif", "--preset", "paper", "--uncertainty"], "preset fast"),
    ],
)
def test_a_mistake_gives_one_line_and_no_file(octa, cortex, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", cortex.scan[:9])
    np.save("one.npy", cortex.scan[:1])
    (tmp_path / "text.tif").write_text("not a picture")
    status, _, error = octa("denoise", *arguments)
    assert status != 0
    assert error.count("\n") == 1
    assert message in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one.npy", "scan.npy", "text.tif"]


def test_positions_that_reconstruct_could_not_recover_are_repaired(cortex, shipped, tmp_path):
    np.save(tmp_path / "flow.npy", np.delete(cortex.scan, cortex.corrupted, 0)[:9])
    write_record(tmp_path / "flow.npy", {"command": "reconstruct", "unrecovered": [4]})
    denoise(tmp_path / "flow.npy", tmp_path / "clean.npy", model=shipped, report=False)
    assert json.loads((tmp_path / "clean.npy.json").read_text())["repaired"] == [4]


def test_an_angiogram_made_with_adjacent_positions_is_fitted_only_on_request(shipped, tmp_path):
    flow, clean = tmp_path / "flow.tif", tmp_path / "clean.tif"
    repeats = simulate(shape=(12, 64, 96), repeats=4, motion=0).scan
    reconstruct(repeats, flow, repeats=4, fit=False, report=False)
    assert read_record(flow)["with_adjacent"] > 6
    denoise(flow, clean, seed=1, report=False)
    assert not read_record(clean)["settings"]["fitted_to_input"]
    assert "trained on simulated scans" in denoising(read_record(clean))
    assert (tmp_path / "clean.tif.model" / "model.pt").read_bytes() == (shipped / "model.pt").read_bytes()
    np.testing.assert_array_equal(denoise(flow), denoise(flow, model="soad"))
    denoise(flow, clean, epochs=1, steps=1, report=False, overwrite=True)
    assert read_record(clean)["settings"]["fitted_to_input"]
    for entries, fits in (('{"tile": 64}', False), ('{"epochs": 1, "steps": 1}', True)):
        (tmp_path / "own.json").write_text(entries)
        denoise(flow, clean, config=tmp_path / "own.json", report=False, overwrite=True)
        assert read_record(clean)["settings"]["fitted_to_input"] == fits
