import json
import shutil

import numpy as np
import pytest
import tifffile
from monai.bundle import run

from octa_monai.api.reconstruct import reconstruct
from octa_monai.api.train.icenet import train_icenet
from octa_monai.bundle import BUNDLES, run_config
from octa_monai.data.icenet.simulated_repeats import SimulatedRepeatBatches
from octa_monai.errors import OctaError
from octa_monai.models.folders import load_model
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.repeats import RepeatScanner, scan_repeats

SHORT = {"epochs": 1, "steps": 2, "batch_size": 2, "progress": False}


def configs(*names):
    return [str(BUNDLES / "icenet" / "configs" / f"{name}.json") for name in names]


def run_bundle(run_id, *names, **overrides):
    run(run_id, config_file=configs(*names), logging_file=False, **overrides)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A file of 24 repeats for each of four positions."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("positions")
    scan = scan_repeats(rng, make_anatomy(rng, (4, 48, 80)), RepeatScanner(), repeats=24)
    for number, frames in enumerate(scan.frames):
        tifffile.imwrite(folder / f"{number}.tif", (8000 * frames).astype(np.uint16))
    return folder


def test_the_command_trains_a_model_that_the_bundle_runs_and_scores(octa, data, tmp_path):
    model = tmp_path / "model"
    command = ["train", "icenet", data, "--output", model, "--epochs", 1, "--steps", 2, "--batch-size", 2]
    assert octa(*command)[0] == 0
    assert "--overwrite" in octa(*command)[2]
    places = {"dataset_dir": str(data), "model_dir": str(model), "output_dir": str(tmp_path)}
    run_bundle("inference", "inference", **places)
    flow = tifffile.imread(tmp_path / f"{data.name}_flow.tif")
    np.testing.assert_array_equal(flow, reconstruct(data, model=model))
    assert (tmp_path / f"{data.name}_flow.tif.json").exists()
    run_bundle("evaluation", "inference", "evaluate", **places)
    scores = json.loads((tmp_path / "metrics.json").read_text())
    assert scores["val_psnr"] > 20
    assert 0 < scores["val_ssim"] < 1 < scores["val_cnr"]


def test_fast_trains_with_ive_and_cvm_from_the_shipped_weights(data, tmp_path):
    model = load_model(train_icenet(data, tmp_path, ive=True, cvm=True, **SHORT | {"steps": 1}))
    assert model.network.enhance is not None
    assert model.card["provenance"]["cvm"]


def test_the_recipe_of_the_shipped_weights_runs_and_is_theirs(tmp_path):
    files = configs("train", "fast", "pretrain")
    small = {
        "validation_batches": SimulatedRepeatBatches(
            specimens=1, counts=[4], batch_size=1, patch=8, steps=1, reach=4
        )
    }
    run_config(files, output_dir=tmp_path, **SHORT, **small)
    ours, shipped = load_model(tmp_path).card, load_model("icenet").card
    assert ours["architecture"] == shipped["architecture"]
    assert shipped["provenance"]["data"] == "simulated scanners only"
    assert (BUNDLES / "icenet" / "models" / "model.pt").stat().st_size < 3e6


@pytest.mark.parametrize("frames", [0, 1])
def test_fewer_than_two_input_frames_are_refused(data, tmp_path, frames):
    with pytest.raises(OctaError, match=f"--input-frames is {frames}"):
        train_icenet(data, tmp_path, input_frames=frames, **SHORT)


def test_a_model_does_not_name_the_files_it_learnt_from(data, tmp_path):
    for name in ("Jane_Doe_left", "Jane_Doe_right"):
        shutil.copy(data / "0.tif", tmp_path / f"{name}.tif")
    model = train_icenet(sorted(tmp_path.iterdir()), tmp_path / "model", **SHORT)
    assert "Jane_Doe" not in (model / "model.json").read_text()


def test_the_starting_model_is_an_input_and_never_replaced(data, tmp_path):
    shutil.copytree(BUNDLES / "icenet" / "models", tmp_path / "model")
    with pytest.raises(OctaError, match="the input"):
        train_icenet(data, tmp_path / "model", start=tmp_path / "model", overwrite=True, **SHORT)
