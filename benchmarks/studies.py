"""Time every feature that `benchmarks.speed` does not time itself, through each interface that has it.

    python -m benchmarks.studies [--sizes small large] [--features run ...] [--images FILE ...]

Each case is a fresh process that goes from files to files, reports included. Training is cut
to 20 steps, so it shows the cost of starting and of a step. `benchmarks.speed` runs all of this too.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import label
from benchmarks.timing import run_case
from octa_monai import simulate
from octa_monai.bundle import config_files
from octa_monai.io import open_volume, write_volume
from octa_monai.io.companions import structure_path
from octa_monai.simulation.bed_images import simulate_bed
from octa_monai.simulation.retina import simulate_macula

IMAGES = {"small": 6, "large": 200}
CORTEX = {"small": (64, 128, 256), "large": (500, 400, 1000)}
MACULA = {"small": (96, 130, 128), "large": (304, 320, 304)}
IMAGE_SIDE, IMAGE_SPACING = 304, (9.87, 9.87)
BRIEFLY = {"epochs": label.TRAINING["max_epochs"], "steps": label.TRAINING["steps"]}
INTERFACES = ["octa", "python", "bundle", "label"]


class Feature(NamedTuple):
    """`command` may have a second word. `bundle` and `label` say how those interfaces do the same."""

    command: str
    inputs: tuple[str, ...]
    output: str | None
    options: dict[str, Any]
    is_rerun: bool = False
    bundle: tuple[str, str] | None = None
    label: str | None = None


FEATURES = {
    "run": Feature("run", ("study",), "results", {}),
    "run-again": Feature("run", ("study",), "results", {}, is_rerun=True),
    "run-volumes": Feature("run", ("volumes",), "results", {}),
    "vessels-folder": Feature("vessels", ("study/all",), "results", {"folder": "study"}, label="infer"),
    "macula": Feature("vessels", ("image.tif",), "results", {"macula": True}),
    "layers": Feature("layers", ("eye.structure.tif",), "layers.tif", {}),
    "project-plexus": Feature("project", ("eye.tif",), "deep.tif", {"plexus": "deep"}),
    "plexus": Feature("vessels", ("eye.tif",), "results", {"plexus": "deep"}),
    "vessels-3d": Feature("vessels", ("cortex.tif",), "results", {"dimensions": 3}),
    "compare": Feature("compare", ("image.tif", "moved.tif"), "results", {}),
    "compare-3d": Feature("compare", ("cortex.tif", "cortex.moved.tif"), "results", {"dimensions": 3}),
    "info": Feature("info", ("volumes/a.tif",), None, {}),
    "evaluate": Feature("evaluate", ("volumes/a.tif",), "scores.json", {}, bundle=("soad", "evaluate")),
    "train-soad": Feature("train soad", ("volumes",), "model", BRIEFLY, bundle=("soad", "train")),
    "train-icenet": Feature("train icenet", ("positions",), "model", BRIEFLY, bundle=("icenet", "train")),
    "train-vessels": Feature("train vessels", ("labelled",), "model", BRIEFLY, label="train"),
    "export": Feature("export soad", (), "model.onnx", {}),
    "simulate": Feature("simulate", (), "trial", {}),
    "demo": Feature("demo", (), "demo", {}),
}


def write_study(folder: Path, size: str, own: Sequence[Path]) -> None:
    """Simulated capillary beds, or else the user's `own` images."""
    beds = (simulate_bed(np.random.default_rng(seed), size=IMAGE_SIDE, crowded=True)[0] for seed in range(6))
    images = [open_volume(path)[0] for path in own] or list(beds)
    for number in range(IMAGES[size]):
        write_volume(folder / f"study/all/{number}.tif", images[number % len(images)], spacing=IMAGE_SPACING)


def write_images(folder: Path, size: str, _: Sequence[Path]) -> None:
    """A macula from above, and the same a little to the side."""
    side = MACULA[size][0] + 8
    image = simulate_macula((side, 130, side), (9.87, 4.5, 9.87)).flow[:, :70].max(axis=1)
    write_volume(folder / "image.tif", image[:-8, :-8], spacing=IMAGE_SPACING)
    write_volume(folder / "moved.tif", image[8:, 8:], spacing=IMAGE_SPACING)


def write_eye(folder: Path, size: str, _: Sequence[Path]) -> None:
    eye = simulate_macula(MACULA[size], (9.87, 585 / MACULA[size][1], 9.87))
    write_volume(folder / "eye.tif", eye.flow, spacing=eye.spacing)
    write_volume(structure_path(folder / "eye.tif"), eye.structure, spacing=eye.spacing)


def write_cortex(folder: Path, size: str, _: Sequence[Path]) -> None:
    """Without speckle, as after denoising, and run forwards and backwards to its length."""
    block = simulate(shape=(64, *CORTEX[size][1:]), motion=0, seed=11)
    volume = _lengthened(block.truth.astype(block.scan.dtype), size)
    write_volume(folder / "cortex.tif", volume, spacing=block.spacing)
    write_volume(folder / "cortex.moved.tif", np.roll(volume, 3, axis=2), spacing=block.spacing)


def write_volumes(folder: Path, size: str, _: Sequence[Path]) -> None:
    block = simulate(shape=(64, *CORTEX[size][1:]), motion=0.04, seed=11)
    for name, scan in (("a", block.scan), ("b", block.scan[..., ::-1])):
        write_volume(folder / f"volumes/{name}.tif", _lengthened(scan, size), spacing=block.spacing)


def _lengthened(block: np.ndarray, size: str) -> np.ndarray:
    return np.pad(block, ((0, CORTEX[size][0] - len(block)), (0, 0), (0, 0)), "reflect")


def write_positions(folder: Path, size: str, _: Sequence[Path]) -> None:
    scan = simulate(shape=(4, *CORTEX[size][1:]), repeats=24, motion=0, seed=11).scan
    for number, frames in enumerate(np.split(scan, 4)):
        write_volume(folder / f"positions/{number}.tif", frames)


def write_labelled(folder: Path, size: str, _: Sequence[Path]) -> None:
    beds = [simulate_bed(np.random.default_rng(seed), size=IMAGE_SIDE) for seed in range(6)]
    for number in range(IMAGES[size]):
        image, mask = beds[number % len(beds)]
        write_volume(folder / f"labelled/{number}.tif", image)
        write_volume(folder / f"labelled/{number}_mask.tif", mask * np.uint8(255))


WRITERS: dict[str, Callable[[Path, str, Sequence[Path]], None]] = {
    "study": write_study,
    "image": write_images,
    "eye": write_eye,
    "cortex": write_cortex,
    "volumes": write_volumes,
    "positions": write_positions,
    "labelled": write_labelled,
}


def commands(feature: Feature, folder: Path) -> dict[str, list[str]]:
    command, *task = feature.command.split()
    inputs, out = [*task, *(str(folder / name) for name in feature.inputs)], folder / "out"
    output = [str(out / feature.output)] if feature.output else []
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in feature.options.items()]
    twin = "measure_vessels" if command == "vessels" else command
    ways = {
        "octa": ["-m", "octa_monai", command, *inputs, *(f"--output={each}" for each in output), *flags],
        "python": [
            "-c",
            f"import octa_monai; octa_monai.{twin}(*{inputs + output!r}, **{feature.options!r})",
        ],
    }
    if feature.bundle:
        files = [str(file) for file in config_files(*feature.bundle)]
        run = {"train": "training", "evaluate": "evaluation"}[feature.bundle[1]]
        places = [f"--config_file={files}", f"--dataset_dir={inputs[-1]}", f"--output_dir={out}"]
        ways["bundle"] = ["-m", "monai.bundle", "run", run, *places, *flags]
    if feature.label and find_spec("monailabel"):
        ways["label"] = ["-m", "benchmarks.label", inputs[-1], feature.label]
    return ways


def report(
    sizes: Iterable[str],
    interfaces: Sequence[str],
    features: Iterable[str] = FEATURES,
    own: Sequence[Path] = (),
) -> None:
    print("\n| Size | Feature | Interface | Seconds | Peak GB of one process |\n" + "| --- " * 5 + "|")
    for size in (size for size in sizes if size in IMAGES):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for title in features:
                feature = FEATURES[title]
                if not feature.inputs and size != "small":  # it has only one size
                    continue
                if feature.inputs and not (folder / feature.inputs[0]).exists():
                    WRITERS[Path(feature.inputs[0]).parts[0].partition(".")[0]](folder, size, own)
                for interface, arguments in commands(feature, folder).items():
                    if interface in interfaces:
                        *_, (taken, memory) = (run_case(arguments) for _ in range(1 + feature.is_rerun))
                        print(f"| {size} | {title} | {interface} | {taken:.1f} | {memory:.2f} |", flush=True)
                        shutil.rmtree(folder / "out", ignore_errors=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=IMAGES, default=list(IMAGES))
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument(
        "--images", nargs="+", type=Path, default=[], help="real en-face images for the study"
    )
    options = parser.parse_args()
    report(options.sizes, options.interfaces, options.features, options.images)


if __name__ == "__main__":
    main()
