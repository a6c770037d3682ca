import json
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from octa_monai.api.reconstruct import icenet as reconstruct_icenet
from octa_monai.api.reconstruct import reconstruct
from octa_monai.errors import OctaError
from octa_monai.io import open_volume
from octa_monai.models.folders import load_model, save_model
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.repeats import RepeatScanner, scan_repeats
from octa_monai.studies.members import find_volumes

QUICK = {"fit": False, "progress": False}


@pytest.fixture(scope="module")
def scan():
    rng = np.random.default_rng(3)
    return scan_repeats(rng, make_anatomy(rng, (6, 64, 96)), RepeatScanner())


@pytest.fixture
def frames(scan):
    return (8000 * scan.frames + 1).astype(np.uint16)


@pytest.fixture
def stack(frames, tmp_path):
    tifffile.imwrite(tmp_path / "$scan #1.tif", frames.reshape(-1, 64, 96))
    return tmp_path / "$scan #1.tif"


def plain_omag(frames):
    return np.abs(np.diff(frames.astype(float), axis=1)).mean(axis=1)


def record_of(path):
    return json.loads(path.with_name(path.name + ".json").read_text())


def psnr(flow, truth):
    return 10 * np.log10(truth.max() ** 2 / np.mean((flow - truth) ** 2))


def too_bright():
    network = load_model("icenet").network
    with torch.no_grad():
        for stage in (network.unet, network.across.body):
            stage.head.weight.normal_(0.02, 0.05, generator=torch.Generator().manual_seed(0))
    return network


def test_omag_from_file_to_file_keeps_the_spacing_and_loads_no_network(frames, stack, tmp_path):
    words = ["reconstruct", str(stack), "--repeats", "4", "--method", "omag", "--spacing", "4,2,3"]
    words += ["--output", str(tmp_path / "flow.tif")]
    code = f"import sys, octa_monai.cli as c; assert c.main({words}) == 0; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    flow = open_volume(tmp_path / "flow.tif")
    assert (flow.dtype, flow.spacing) == (np.float32, pytest.approx((4, 2, 3)))
    np.testing.assert_allclose(flow[:], plain_omag(frames), rtol=1e-6)


@pytest.mark.parametrize("form", ["volumes", "hyperstack", "files", "folders", "db", "power", "log"])
def test_every_form_of_a_scan_gives_the_same_angiogram(form, frames, tmp_path):
    source, options = tmp_path, {}
    if form == "volumes":
        source, options = frames.swapaxes(0, 1).reshape(-1, 64, 96), {"repeats": 4, "order": "volume"}
    elif form == "hyperstack":
        source = tmp_path / "scan.tif"
        tifffile.imwrite(source, frames.swapaxes(0, 1), imagej=True, metadata={"axes": "TZYX"})
    elif form == "files":
        for number, position in enumerate(frames, start=8):
            tifffile.imwrite(tmp_path / f"p{number}.tif", position, photometric="minisblack")
    elif form == "folders":
        options = {"repeats": 4}
        for number, repeat in np.ndindex(6, 4):
            (tmp_path / str(number + 8)).mkdir(exist_ok=True)
            Image.fromarray(frames[number, repeat]).save(tmp_path / str(number + 8) / f"{repeat}.png")
    elif form == "log":
        source, options = np.round(20 * np.log10(frames / 1.0) * 65535 / 90).astype("u2"), {"db_range": 90}
    else:
        source, options = 20 * np.log10(frames / 1.0) if form == "db" else frames**2.0, {"scale": form}
    np.testing.assert_allclose(reconstruct(source, method="omag", **options), plain_omag(frames), atol=3)


def test_icenet_gives_the_same_from_decibels(frames):
    linear, decibels = (
        reconstruct(frames, **QUICK),
        reconstruct(20 * np.log10(frames / 1e4), scale="db", **QUICK),
    )
    assert psnr(decibels * 1e4, linear) > 55


def test_icenet_beats_smoothed_omag_and_whole_shifts_cost_nothing(scan):
    flow = reconstruct(scan.frames, **QUICK)
    assert psnr(flow, scan.truth) > psnr(reconstruct(scan.frames, method="smoothed-omag"), scan.truth) + 3
    shifts = [(0, 0), (3, -1), (-2, 3), (1, -3)]
    moved = np.stack([np.roll(scan.frames[:, n], shift, (1, 2)) for n, shift in enumerate(shifts)], axis=1)
    inside = np.s_[:, 6:-6, 6:-6]
    assert (
        psnr(reconstruct(moved, **QUICK)[inside], scan.truth[inside])
        > psnr(flow[inside], scan.truth[inside]) - 0.1
    )


def test_a_fit_saves_a_model_that_gives_the_same_again(octa, stack, tmp_path, monkeypatch):
    monkeypatch.setattr(reconstruct_icenet, "_FEWEST_PIXELS", 0)
    output = tmp_path / "flow.tif"
    short = ["--epochs", 1, "--steps", 2, "--batch-size", 2]
    status, _, messages = octa("reconstruct", stack, "--repeats", 4, "--output", output, *short)
    assert status == 0
    model = load_model(tmp_path / "flow.tif.model")
    assert record_of(output)["model"]["sha256"] == model.sha256
    assert record_of(output)["device"] == model.card["provenance"]["device"]
    assert messages.count(f"Computing on {record_of(output)['device']}") == 1
    assert (tmp_path / "flow.tif.html").exists()
    np.testing.assert_array_equal(reconstruct(stack, repeats=4, model=model), tifffile.imread(output))
    assert "--overwrite" in octa("reconstruct", stack, "--repeats", 4, "--output", output)[2]
    reconstruct(stack, output, repeats=4, method="omag", overwrite=True)
    assert not (tmp_path / "flow.tif.html").exists()


@pytest.mark.parametrize("count", [2, 3])
def test_too_few_repeats_to_fit_use_the_shipped_weights_and_say_so(scan, count, caplog, monkeypatch):
    monkeypatch.setattr(reconstruct_icenet, "_FEWEST_PIXELS", 0)
    frames = scan.frames[:, :count]
    assert psnr(reconstruct(frames), scan.truth) > psnr(plain_omag(frames), scan.truth) + 8
    assert "shipped weights" in caplog.text
    assert "at least 4 repeats" in caplog.text


def test_ruined_repeats_are_left_out_and_reported(frames, tmp_path, caplog):
    frames[1, 2] = frames[5, 0]
    frames[3] = frames[[0, 2, 4, 5], 1]
    output = reconstruct(frames, tmp_path / "flow.npy", method="omag")
    assert record_of(output)["left_out"] == {"1": [2]}
    assert record_of(output)["unrecovered"] == [3]
    assert "repeat 2 of position 1" in caplog.text
    np.testing.assert_allclose(np.load(output)[1], plain_omag(frames[:, [0, 1, 3]])[1], rtol=1e-6)


def test_a_model_that_changes_the_brightness_is_refused(frames, tmp_path):
    save_model(tmp_path / "model", too_bright(), task="icenet", preset="fast")
    with pytest.raises(OctaError, match="does not keep the brightness"):
        reconstruct(frames, tmp_path / "flow.tif", model=tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert reconstruct(frames, model=tmp_path / "model", unchecked=True).shape == (6, 64, 96)


def test_a_default_run_that_changes_the_brightness_falls_back(frames, tmp_path, monkeypatch):
    save_model(tmp_path / "icenet", too_bright(), task="icenet", preset="fast")
    monkeypatch.setattr(reconstruct_icenet, "shipped", lambda name: tmp_path / name)
    output = reconstruct(frames, tmp_path / "flow.tif", **QUICK)
    assert record_of(output)["settings"]["method"] == "smoothed-omag"
    assert str(tmp_path) not in json.dumps(record_of(output))
    page = (tmp_path / "flow.tif.html").read_text("utf-8")
    assert "(OMAG), smoothed" in page and "Zeng" not in page
    np.testing.assert_array_equal(tifffile.imread(output), reconstruct(frames, method="smoothed-omag"))


def test_a_black_scan_stays_black():
    assert not reconstruct(np.zeros((3, 4, 30, 30), np.uint16), **QUICK).any()


def test_a_study_goes_on_past_a_bad_file_and_skips_what_is_done(octa, frames, tmp_path):
    (tmp_path / "study").mkdir()
    for name, count in {"a": 23, "b": 24, "c": 12}.items():
        tifffile.imwrite(tmp_path / "study" / f"{name}.tif", frames.reshape(-1, 64, 96)[:count])
    command = [
        "reconstruct",
        tmp_path / "study",
        "--repeats",
        4,
        "--method",
        "omag",
        "--output",
        tmp_path / "out",
    ]
    status, _, errors = octa(*command)
    assert status == 1
    assert "1 of 3 volumes failed: a.tif" in errors
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out/c.tif"), plain_omag(frames[:3]), rtol=1e-6)
    assert "b.tif is finished already" in octa(*command)[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 5}, "divide the 24 frames"),
        ({"method": "omga"}, "did you mean omag"),
        ({"method": "complex-omag"}, "needs complex"),
        ({"method": "omag", "model": "m"}, "--model does not apply"),
        ({"method": "omag", "noise_floor": 3}, "--noise-floor does not apply"),
        ({"method": "decorrelation", "noise_floor": np.nan}, "--noise-floor is nan"),
        ({"fit": False, "epochs": 3}, "--epochs is for fitting"),
        ({"epochs": 0}, "--epochs is 0"),
        ({"preset": "paper"}, "at least 6 repeats"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(stack, tmp_path, options, message):
    with pytest.raises(OctaError, match=message):
        reconstruct(stack, tmp_path / "flow.tif", **{"repeats": 4} | options)
    assert list(tmp_path.iterdir()) == [stack]


def test_what_fractional_shifts_leave_is_neither_learnt_nor_demanded(caplog, monkeypatch):
    monkeypatch.setattr(reconstruct_icenet, "_FEWEST_PIXELS", 0)
    rng = np.random.default_rng(4)
    moved = scan_repeats(rng, make_anatomy(rng, (4, 96, 96)), RepeatScanner(motion=2))
    inside = np.s_[:, 6:-6, 6:-6]
    smoothed = psnr(reconstruct(moved.frames, method="smoothed-omag")[inside], moved.truth[inside])
    assert psnr(reconstruct(moved.frames)[inside], moved.truth[inside]) > smoothed + 6
    assert "fraction of a pixel" in caplog.text


def test_adjacent_positions_help_and_unrelated_ones_do_no_harm():
    rng = np.random.default_rng(8)
    line = scan_repeats(rng, make_anatomy(rng, (7, 96, 128)), RepeatScanner(drift=0.01, persistence=0.6))
    others = [scan_repeats(rng, make_anatomy(rng, (1, 96, 128)), RepeatScanner()).frames[0] for _ in range(2)]
    alone = reconstruct(line.frames[3:4], **QUICK)[0]
    assert psnr(reconstruct(line.frames, **QUICK)[3], line.steady[3]) > psnr(alone, line.steady[3]) + 0.7
    mixed = np.stack([others[0], line.frames[3], others[1]])
    np.testing.assert_array_equal(reconstruct(mixed, **QUICK)[1], alone)


def test_a_model_for_one_position_opens_and_runs_on_one(scan, tmp_path):
    network = load_model("icenet").network
    network.across = None
    save_model(tmp_path, network, task="icenet", preset="fast")
    card = json.loads((tmp_path / "model.json").read_text())
    del card["architecture"]["options"]["reach"]
    (tmp_path / "model.json").write_text(json.dumps(card))
    flow = reconstruct(scan.frames, model=tmp_path, progress=False)
    np.testing.assert_array_equal(flow[2], reconstruct(scan.frames[2:3], **QUICK)[0])


@pytest.mark.parametrize("method", [{"method": "omag"}, QUICK | {"report": False}])
def test_the_structure_is_the_mean_of_the_repeats_and_goes_with_its_angiogram(frames, tmp_path, method):
    flow, structure = tmp_path / "flow.tif", tmp_path / "flow.structure.tif"
    np.testing.assert_allclose(reconstruct(frames, save_structure=True, **method)[1], frames.mean(1), 1e-6)
    structure.write_text("the user's own")
    with pytest.raises(OctaError, match="--overwrite"):
        reconstruct(frames, flow, save_structure=True, **method)
    assert not flow.exists() and structure.read_text() == "the user's own"
    for _ in range(2):
        reconstruct(frames, flow, save_structure=True, spacing=(4, 2, 3), overwrite=True, **method)
    np.testing.assert_allclose(open_volume(structure)[:], frames.mean(1), 1e-6)
    assert open_volume(structure).spacing == pytest.approx((4, 2, 3))
    assert find_volumes(tmp_path) == [flow]
    reconstruct(frames, flow, overwrite=True, **method)
    assert not structure.exists()


def test_adjacent_positions_do_not_bring_back_the_false_flow_of_interpolation():
    anatomy = make_anatomy(np.random.default_rng(3), (5, 96, 128))
    line = scan_repeats(np.random.default_rng(3), anatomy, RepeatScanner(grain=(0.8, 0.8), motion=2))
    results = reconstruct(line.frames, **QUICK)[2], reconstruct(line.frames[2:3], **QUICK)[0]
    together, alone = (psnr(flow[6:-6, 6:-6], line.steady[2, 6:-6, 6:-6]) for flow in results)
    assert together > alone
