"""Two ranks under `torchrun`, which runs this very file, against one process. Both are in float32."""

import os
import subprocess
import sys

import monai.bundle
import numpy as np
import pytest
import torch

from octa_monai import simulate
from octa_monai.bundle import config_files
from octa_monai.cli import main
from octa_monai.models.folders import load_model

READING = {"soad": {}, "icenet": {"repeats": 8}}


def train_and_infer(name):
    for (bundle, reading), command in zip(READING.items(), ("denoise", "reconstruct"), strict=True):
        files = list(map(str, config_files(bundle, "train")))
        options = {"epochs": 2, "steps": 2, "batch_size": 8, "pass_size": 3, "judge_start": False, **reading}
        if bundle == "icenet":
            options |= {"rehearsal#specimens": 1, "validation_steps": 2}
        places = {"dataset_dir": f"{bundle}.npy", "output_dir": f"{name}-{bundle}"}
        monai.bundle.run("training", config_file=files, logging_file=False, **places, **options)
        flags = ["--output", f"{name}-{bundle}.npy", "--model", f"two-{bundle}", "--no-report"]
        assert main([command, f"{bundle}.npy", *flags, *(f"--{k}={v}" for k, v in reading.items())]) == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cortex):
    folder = tmp_path_factory.mktemp("ranks")
    np.save(folder / "soad.npy", cortex.scan[:19].astype("f4"))
    # With half the B-scans flagged, a rank that drew its own centres could find none to use.
    (folder / "soad_BMA_index.txt").write_text("1 2 3 5 6 9 10 11 15 16")
    np.save(folder / "icenet.npy", simulate(shape=(7, 64, 64), repeats=8, motion=0).scan)
    launch = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, "--local-addr=127.0.0.1", __file__]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("OCTA_FLOAT32", "1")
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr[-3000:]
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # as each rank has, since the number of threads changes the rounding
        try:
            train_and_infer("one")
        finally:
            torch.set_num_threads(threads)
    return folder


@pytest.mark.parametrize("bundle", READING)
def test_two_ranks_learn_what_one_does(bundle, folder):
    models = [load_model(source) for source in (bundle, folder / f"one-{bundle}", folder / f"two-{bundle}")]
    start, one, two = (torch.cat([p.flatten() for p in model.network.parameters()]) for model in models)
    assert (two - one).norm() < 2e-3 * (one - start).norm()  # of what four steps have changed
    torch.testing.assert_close(two, one, atol=1e-6, rtol=0)
    scores = [model.card["provenance"]["best_score"] for model in models[1:]]
    assert scores[1] == pytest.approx(scores[0], rel=1e-5)


@pytest.mark.parametrize("bundle", READING)
def test_two_ranks_infer_what_one_does(bundle, folder):
    one, two = (np.load(folder / f"{name}-{bundle}.npy") for name in ("one", "two"))
    np.testing.assert_allclose(two, one, rtol=1e-5, atol=1e-6 * one.max())


if __name__ == "__main__":
    train_and_infer("two")
