"""The real server, started as a user would, and driven by MONAI Label's own client."""

import json
import shutil
import socket
from contextlib import contextmanager
from pathlib import Path

import nibabel
import numpy as np
import psutil
import pytest

from benchmarks.label import server as started
from benchmarks.label import wait
from octa_monai import evaluate
from octa_monai.models.folders import load_model

client_module = pytest.importorskip("monailabel.client.client")
httpx = pytest.importorskip("httpx")
VOLUME, EN_FACE = "scan.v2 é", "scan.v2 é_enface"


@contextmanager
def server(studies, *flags):
    with started(studies, *flags) as (client, process):
        yield client
        children = psutil.Process(process.pid).children(recursive=True)
    assert not psutil.wait_procs(children, timeout=60)[1]


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def correct_mask(client, folder):
    proposed, _ = client.infer("vessels", EN_FACE, {})
    image = nibabel.load(proposed)
    assert image.shape == (96, 64, 1) and image.get_data_dtype() == np.uint8
    assert voxels(proposed)[21:25].mean() > 0.8 > 0.2 > voxels(proposed)[40:, :25].mean()
    mask = np.zeros(image.shape, np.int16)
    mask[20:26] = mask[:, 30:35] = 1
    nibabel.save(nibabel.Nifti1Image(mask, image.affine), folder / "mask.nii.gz")
    client.save_label(EN_FACE, str(folder / "mask.nii.gz"))
    return mask


def correct_boxes(client, image, folder):
    """Submit as Slicer does: under the mask's tag, without names, and with an unplaced box."""
    proposed, params = client.infer("boxes", image, {"normal_bscans": "1"})
    markups = [{**box, "name": None} for box in json.loads(Path(proposed).read_text())["markups"][1:]]
    unplaced = {"type": "ROI", "center": [0, 0, 0], "size": [0, 0, 0], "controlPoints": []}
    (folder / "boxes.json").write_text(json.dumps({"markups": [unplaced, *markups]}))
    client.save_label(image, str(folder / "boxes.json"), tag="final")
    return [box["center"] for box in markups], params


def check_refusals(client, folder):
    url = client.get_server_url()
    outside = folder / "mask.nii.gz"
    before = outside.read_bytes()
    detached = (
        b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 96 64 1\nencoding: raw\nData File: "
        + bytes(outside)
        + b"\n\n"
    )
    (folder / "detached.nrrd").write_bytes(detached)
    (folder / "empty.json").write_text('{"markups": []}')
    for message, request in {
        "has no image": lambda: client.infer("vessels", str(outside), {}),
        "has no image ": lambda: client.infer("vessels", EN_FACE, {"image": str(outside)}),
        "its projection": lambda: client.infer("vessels", VOLUME, {}),
        "but its image is": lambda: client.save_label("blank", str(outside)),
        "points to another file": lambda: client.save_label(EN_FACE, str(folder / "detached.nrrd")),
        "no placed box": lambda: client.save_label(VOLUME, str(folder / "empty.json")),
        "holds its own data": lambda: client.create_session(str(folder / "detached.nrrd")),
        "the tag": lambda: client.save_label(EN_FACE, str(outside), tag="../../.."),
        "plain file name": lambda: client.upload_image(str(outside), "../../mask"),
        "already has": lambda: client.upload_image(str(outside), "blank"),
        "not served": lambda: client.wsi_infer("vessels", str(outside)),
    }.items():
        with pytest.raises(client_module.MONAILabelClientException) as refusal:
            request()
        assert message in refusal.value.msg
    assert outside.read_bytes() == before
    with httpx.Client(base_url=url, trust_env=False) as web:
        assert web.get("/datastore/image", params={"image": str(outside)}).status_code == 404
        for headers in [
            {"Origin": "http://other.test"},
            {"Origin": "null"},
            {"Host": "other.test"},
            {"Sec-Fetch-Site": "cross-site"},
        ]:
            assert web.get("/info/", headers=headers).status_code == 403
        assert web.get("/info/", headers={"Origin": "http://viewer.test"}).status_code == 200


def check_slicers_habits(client, studies):
    """What its MONAI Label module does unasked, and with an image that was opened through Add Data."""
    info = client.info()
    assert not any(label in model["labels"] for label in info["labels"] for model in info["models"].values())
    assert info["train_stats"]["vessels"]["epoch"] == 0 < info["train_stats"]["vessels"]["total_epochs"]
    opened = str(shutil.copy(studies / "monai-label" / f"{EN_FACE}.nii.gz", studies.parent / "added.nii.gz"))
    session = client.create_session(opened)["session_id"]
    assert client.get_session(session)
    lent, params = client.infer("vessels", "a node's name", {}, session_id=session)
    assert params["label_names"] == {"vessel": 1}
    # The study's copy has a record of its unrecovered row, and the opened file has none.
    assert np.mean(voxels(lent) == voxels(client.infer("vessels", EN_FACE, {})[0])) > 0.98
    assert client.upload_image(opened, EN_FACE) == {"image": EN_FACE}


def test_the_progress_of_a_training_in_another_process_is_reported(tmp_path, monkeypatch):
    from octa_monai.handlers.training_run import ModelFolder
    from octa_monai.label.training import Retraining, StudyModel

    class Study:
        def get_labeled_images(self):
            return ["a"]

        def is_volume(self, _):
            return False

        def get_image_uri(self, _, *tag):
            return np.tile(np.arange(64) % 16 < 4, (64, 1)) * (1 if tag else 9.0)

        get_label_uri = get_image_uri

    seen, keep = [], ModelFolder._keep
    viewer, trainer = (Retraining(StudyModel(tmp_path, start="retina")) for _ in range(2))
    monkeypatch.setattr(ModelFolder, "_keep", lambda *both: (seen.append(viewer.stats()), keep(*both)))
    seen.append(trainer({"max_epochs": 3, "steps": 1, "batch_size": 2}, Study()))
    assert [stats["epoch"] for stats in seen] == [0, 1, 2, 3]
    assert {stats["total_epochs"] for stats in seen[1:]} == {3}


def test_infer_correct_train_restart_and_read_back(studies, tmp_path, octa):
    with server(studies, "--allow-origin", "http://viewer.test/") as client:
        assert [model["type"] for model in client.info()["models"].values()] == ["segmentation", "detection"]
        doubt = {name: client.infer("vessels", name, {})[1]["uncertainty"] for name in ("blank", EN_FACE)}
        assert client.next_sample("least_certain", {})["id"] == max(doubt, key=doubt.get)
        assert client.next_sample("without_boxes", {})["id"] == VOLUME
        check_slicers_habits(client, studies)
        mask = correct_mask(client, tmp_path)
        boxes = {image: correct_boxes(client, image, tmp_path) for image in (VOLUME, EN_FACE)}
        assert 50 in boxes[VOLUME][1]["bscans"]
        check_refusals(client, tmp_path)
        client.train_start("vessels", {"max_epochs": 1, "steps": 3, "batch_size": 2})
        wait(lambda: client.train_status()["status"] in ("DONE", "ERROR"))
        assert client.train_status()["status"] == "DONE", client.train_status()["details"]

    with server(studies) as client:
        np.testing.assert_array_equal(voxels(client.download_label(EN_FACE, "final")), mask)
        for image, tag in [(VOLUME, "final"), (VOLUME, "boxes"), (EN_FACE, "boxes")]:
            stored = json.loads(Path(client.download_label(image, tag)).read_text())["markups"]
            np.testing.assert_allclose([box["center"] for box in stored], boxes[image][0])
        trained = load_model(studies / "monai-label/model")
        assert (
            client.info()["train_stats"]["vessels"]["best_metric"] == trained.card["provenance"]["best_score"]
        )
        assert client.infer("vessels", EN_FACE, {})[1]["model"] == {
            "sha256": trained.sha256,
            "retrained": True,
        }
        assert client.next_sample("least_certain", {})["id"] == "blank"
        assert client.next_sample("without_boxes", {}) == {}
        assert client.upload_image(str(tmp_path / "mask.nii.gz"), "new") == {"image": "new"}
        assert client.datastore()["objects"].keys() == {"blank", "new", VOLUME, EN_FACE}
        # Stopping the server stops a training too, and the model in use survives.
        client.train_start("vessels", {})
        wait(lambda: client.train_status(check_if_running=True))
    assert load_model(studies / "monai-label/model").sha256 == trained.sha256

    scores = evaluate(studies / f"{VOLUME}.tif", rois=studies, mask=studies)["scores"]["input"]
    assert scores["normal"]["cnr"] > 10 and scores["corrupted"]["rois"] > 0 and scores["all"]["dice"] > 0.4
    final = studies / "monai-label/labels/final" / f"{EN_FACE}.nii.gz"
    assert (
        octa("vessels", studies / f"{VOLUME}.tif", "--mask", final, "--output", tmp_path / "numbers")[0] == 0
    )
    brief = ["--epochs", 1, "--steps", 1, "--batch-size", 2]
    assert octa("train", "vessels", studies, "--output", tmp_path / "model", *brief)[0] == 0


def test_a_busy_port_is_one_line(studies, octa):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, error = octa("label", studies, "--port", taken.getsockname()[1])
    assert status == 1 and "choose another --port" in error
