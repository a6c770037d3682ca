import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch

from octa_monai import export
from octa_monai.errors import OctaError
from octa_monai.models import exports
from octa_monai.models.folders import SHIPPED, load_model, save_model
from octa_monai.networks.icenet import ICENet

CHANNELS = {"soad": 9, "icenet": 6, "capillaries": 1, "paper-soad": 7, "paper-icenet": 4}


def reopened(path):
    """The file as a function, and the description inside it."""
    inside = {"model.json": ""}
    if path.suffix == ".ts":
        return torch.jit.load(path, _extra_files=inside), inside["model.json"]
    if path.suffix == ".pt2":
        return torch.export.load(path, extra_files=inside).module(), inside["model.json"]
    session = onnxruntime.InferenceSession(path)

    def run(*inputs):
        feed = {slot.name: value.numpy() for slot, value in zip(session.get_inputs(), inputs, strict=True)}
        return torch.from_numpy(session.run(["pred"], feed)[0])

    return run, session.get_modelmeta().custom_metadata_map["model.json"]


QUICK = {("soad", ".ts"), ("soad", ".pt2"), ("soad", ".onnx"), ("icenet", ".onnx"), ("paper-soad", ".pt2")}
CASES = [
    pytest.param(name, ending, marks=() if (name, ending) in QUICK or ending == ".ts" else pytest.mark.soak)
    for name in CHANNELS
    for ending in (".ts", ".pt2", ".onnx")
]


@pytest.mark.parametrize(("name", "ending"), CASES)
def test_an_export_equals_its_model_at_another_size(name, ending, authors_checkpoint, tmp_path):
    torch.manual_seed(0)
    source = authors_checkpoint if name == "paper-soad" else name
    if name == "paper-icenet":
        save_model(source := tmp_path / "model", ICENet(size=(64, 96)), task="icenet", preset="paper")
    run, description = reopened(export(source, tmp_path / f"model{ending}"))
    network = load_model(source).network
    for module in network.modules():
        module.mixed_precision = False
    inputs = [torch.rand(1, CHANNELS[name], 48, 83)] + [torch.tensor([[1.0] * 4 + [0] * 2 + [1] * 3])] * (
        name == "soad"
    )
    if name == "icenet":
        inputs += [torch.rand(1, 24, 48, 83) / 2, torch.tensor([[0.1, 0, 0.2, 0.5, 0.4, 0, 0.01, 0]])]
    with torch.no_grad():
        np.testing.assert_allclose(run(*inputs), network(*inputs), atol=2e-3, rtol=1e-3)
    assert len(json.loads(description)["inputs"]) == len(inputs)
    assert str(SHIPPED.parent).encode() not in (tmp_path / f"model{ending}").read_bytes() or ending == ".ts"


def test_an_export_runs_without_the_package(octa, tmp_path):
    assert octa("export", "soad", "--output", tmp_path / "soad.ts")[0] == 0
    script = "import sys, torch; sys.modules['octa_monai'] = sys.modules['monai'] = None; "
    script += "print(float(torch.jit.load('soad.ts')(torch.full((1, 9, 30, 50), 8.0))[0, 0].mean()))"
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True
    ).stdout
    assert float(printed) == pytest.approx(8, rel=0.03)


def test_an_export_that_differs_is_not_kept(tmp_path, monkeypatch):
    def faulty(*arguments, **options):
        run = exports.write_torchscript(*arguments, **options)
        return lambda *inputs: run(*inputs) * 1.01

    monkeypatch.setitem(exports.WRITERS, ".ts", faulty)
    with pytest.raises(OctaError, match="differs from the model"):
        export("soad", tmp_path / "soad.ts")
    assert not list(tmp_path.iterdir())
