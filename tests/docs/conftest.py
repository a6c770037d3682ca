"""A folder with a small file under every name that the manual's examples use."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import octa_monai
from octa_monai.api.measure_vessels.segment import CONFIGS
from octa_monai.data.batches import SeededBatches
from octa_monai.engines.loops import Trainer
from octa_monai.io import open_volume, write_volume
from octa_monai.io.rois.boxes_slicer import write_markups
from octa_monai.metrics.protocols import automatic_boxes
from octa_monai.models.folders import SHIPPED
from octa_monai.simulation.retina import simulate_macula

ROOT = Path(__file__).parents[2]
SHAPE, SPACING = (20, 48, 64), (4, 3, 3)
VOC = "<annotation>{}</annotation>".format(
    "".join(
        f"<object><name>{name}</name><bndbox><xmin>4</xmin><ymin>{top}</ymin><xmax>20</xmax>"
        f"<ymax>{top + 8}</ymax></bndbox></object>"
        for name, top in (("bg", 0), ("roi", 16))
    )
)


@pytest.fixture(scope="session")
def examples(tmp_path_factory, authors_checkpoint):
    folder = tmp_path_factory.mktemp("examples")
    flow = octa_monai.simulate(shape=SHAPE, seed=5)
    mask = 255 * (flow.truth.max(axis=1) > 0.4 * flow.truth.max()).astype(np.uint8)
    volumes = ["flow", "raw", "other", "clean", "truth", "STUDIES/scan", "data/OCTA/Volume0"]
    for name in [*volumes, "volumes/a", "volumes/b", "study/a", "study/b", "labelled/a"]:
        ending = "" if name.startswith("data") else ".tif"
        write_volume(folder / (name + ending), flow.scan, spacing=SPACING)
    for name in ("vessels.png", "labelled/a_mask.tif", "ROSSA/train/label/a.tif"):
        write_volume(folder / name, mask)
    write_volume(folder / "regions.png", np.tile(np.uint8([1, 2]).repeat(SHAPE[2] // 2), (SHAPE[0], 1)))
    write_volume(folder / "datasets/labels/a.png", np.kron(np.tile(mask, (16, 5)), np.ones((4, 4), np.uint8)))
    write_volume(folder / "ROSSA/train/image/a.tif", flow.scan.max(axis=1))
    for name in ("ROIs", "data/ROIs/Volume0_normal"):
        (folder / name).mkdir(parents=True)
        (folder / name / "Volume0_3.xml").write_text(VOC)
    write_volume(
        folder / "scan.tif", octa_monai.simulate(shape=(6, 48, 64), repeats=4, motion=0).scan, spacing=SPACING
    )
    for number, frames in enumerate(
        np.split(octa_monai.simulate(shape=(3, 48, 64), repeats=24, motion=0).scan, 3)
    ):
        write_volume(folder / "positions" / f"{number}.tif", frames)
    shutil.copytree(folder / "volumes", folder / "DATA")
    for name in ("before/mouse1", "after/mouse2"):
        write_volume(folder / "cortex" / f"{name}.tif", flow.scan, spacing=SPACING)
    _save_blocks("cortex-study.md", "toml", folder / "cortex.toml")
    for name in ("scan.nii.gz", "scan_enface.nii.gz", "labels/final/scan_enface.nii.gz"):
        voxels = mask if "final" in name else flow.scan.max(axis=1) if "enface" in name else flow.scan
        write_volume(folder / "STUDIES/monai-label" / name, voxels, spacing=SPACING[:: 4 - voxels.ndim])
    boxes, raw = folder / "STUDIES/monai-label/labels/boxes/scan.json", open_volume(folder / "raw.tif")
    write_markups(boxes, automatic_boxes(raw, [3]), raw)
    shutil.copytree(SHIPPED / "capillaries", folder / "STUDIES/monai-label/model")
    shutil.copytree(CONFIGS, folder / "octa_monai/vessels/configs")
    shutil.copy(authors_checkpoint, folder / "ckpt.pth")
    page = (ROOT / "docs/bundles.md").read_text(encoding="utf-8")
    for name, overlay in re.findall(r"Save this as `(.*?)`.*?```json\n(.*?)```", page, re.DOTALL):
        (folder / name).write_text(overlay, encoding="utf-8")
    _write_eyes(folder)
    shutil.copytree(ROOT / "bundles", folder / "bundles")
    return folder


def _write_eyes(folder):
    eye = simulate_macula((48, 112, 64), (22, 4.5, 18))
    for name in ("healthy/anna", "patients/cleo"):
        write_volume(folder / f"eyes/{name}.tif", eye.flow, spacing=eye.spacing)
        write_volume(folder / f"eyes/{name}.structure.tif", eye.structure, spacing=eye.spacing)
    write_volume(folder / "macula.png", eye.flow[:, :70].max(axis=1).clip(0, 255).astype(np.uint8))
    _save_blocks("retina-study.md", "csv", folder / "eyes.csv")
    _save_blocks("retina-study.md", "toml", folder / "deep.toml")


def _save_blocks(page, language, file):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    file.write_text("\n".join(blocks), encoding="utf-8")


@pytest.fixture
def workspace(examples, tmp_path, monkeypatch):
    """A copy of the examples as the working folder, in which every training stops after one step."""
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "work"))
    for kind, brief in ((SeededBatches, {"steps": 1}), (Trainer, {"max_epochs": 1})):
        monkeypatch.setattr(kind, "__init__", _with(kind.__init__, brief))


def _with(initialise, brief):
    return lambda self, **options: initialise(self, **options | brief)
