"""How large the simulated sets and the training budgets are."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Scale:
    """The sizes of one rerun. Each budget holds entries of a bundle's `train.json`, and binds every rival.

    Attributes:
        volumes, volume_shape: the simulated flow volumes.
        positions, bscan_shape, reference_repeats: the simulated repeats.
        shortened: train with `overlays/shortened.json`.
        tuning_moves: how far each method's setting may move from the middle of its range.
        fitting: entries for SOAD's preset `fast`, which otherwise runs as users get it.
    """

    volumes: int
    volume_shape: tuple[int, int, int]
    positions: int
    bscan_shape: tuple[int, int]
    reference_repeats: int
    shortened: bool
    tuning_moves: int
    soad: dict[str, Any]
    fitting: dict[str, Any]
    segmenter: dict[str, Any]
    icenet: dict[str, Any]


SCALES = {
    # Only shows that everything runs.
    "quick": Scale(
        volumes=2,
        volume_shape=(14, 32, 48),
        positions=5,
        bscan_shape=(64, 64),
        reference_repeats=120,
        shortened=True,
        tuning_moves=0,
        soad={"epochs": 1, "steps": 2, "batch_size": 2, "patch": 32},
        fitting={"epochs": 1, "steps": 1, "batch_size": 4},
        segmenter={"steps": 2, "batch_size": 2, "crop": 32},
        icenet={"epochs": 1, "steps": 1, "batch_size": 2, "pretrained": False},
    ),
    "laptop": Scale(
        volumes=3,
        volume_shape=(96, 64, 160),
        positions=200,
        bscan_shape=(96, 96),
        reference_repeats=1000,
        shortened=True,
        tuning_moves=4,
        soad={"epochs": 4, "steps": 300, "batch_size": 4, "patch": 48},
        fitting={},
        segmenter={"steps": 200, "batch_size": 8, "crop": 64},
        icenet={"epochs": 2, "steps": 600, "batch_size": 2},
    ),
    # The papers' own training, for their kind of data on a GPU.
    "published": Scale(
        volumes=7,
        volume_shape=(500, 400, 1000),
        positions=200,
        bscan_shape=(1000, 1024),
        reference_repeats=1000,
        shortened=False,
        tuning_moves=4,
        soad={"epochs": 15, "batch_size": 128, "patch": 128},
        fitting={},
        segmenter={"steps": 3000, "batch_size": 16, "crop": 96},
        icenet={"epochs": 100, "batch_size": 16, "size": [896, 896]},
    ),
}
