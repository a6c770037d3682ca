"""Time every feature through `octa`, the Python API and the bundles, small and large, in one run.

    python -m benchmarks.speed [--sizes small tenth large ...] [--features denoise ...] [--device cpu]

Each case is a fresh process that goes from file to file, so its time includes start-up. The baseline
is the published SOAD network as its authors run it: float32, eager, one B-scan at a time.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from shutil import rmtree

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import studies
from benchmarks.timing import run_case, seconds
from octa_monai import simulate
from octa_monai.bundle import config_files
from octa_monai.devices import has_fast_bfloat16
from octa_monai.engines.distributed import choose_device
from octa_monai.io import VolumeWriter
from octa_monai.models.folders import load_model, shipped
from octa_monai.networks.soad import SoadNet

SIZES = {
    "small": (64, 128, 256),
    "tenth": (50, 400, 1000),
    "large": (500, 400, 1000),
    "narrow": (500, 128, 256),
    "narrow-tenfold": (5000, 128, 256),
}
SOAD, ICENET = str(shipped("soad")), str(shipped("icenet"))
# Feature -> its command, its Python twin, its input, its output, its options, and its bundle.
FEATURES = {
    "denoise": ("denoise", "denoise", "flow.tif", "clean.tif", {"model": SOAD}, "soad"),
    "denoise-no-report": (
        "denoise",
        "denoise",
        "flow.tif",
        "clean.tif",
        {"model": SOAD, "report": False},
        None,
    ),
    "fit-and-denoise": ("denoise", "denoise", "flow.tif", "clean.tif", {}, None),
    "reconstruct": (
        "reconstruct",
        "reconstruct",
        "repeats.tif",
        "flow.tif",
        {"model": ICENET, "repeats": 4},
        "icenet",
    ),
    "omag": ("reconstruct", "reconstruct", "repeats.tif", "flow.tif", {"method": "omag", "repeats": 4}, None),
    "project": ("project", "project", "flow.tif", "top.png", {}, None),
    "vessels": ("vessels", "measure_vessels", "flow.tif", "vessels", {}, None),
    "convert": ("convert", "convert", "flow.tif", "flow.nii", {}, None),
}


def write_input(path: Path, shape: tuple[int, int, int]) -> None:
    """A short simulated scan, run forwards and backwards to the length asked for."""
    repeats = 4 if path.name == "repeats.tif" else None
    block = simulate(shape=(12 if repeats else 50, *shape[1:]), repeats=repeats, motion=0.04, seed=11).scan
    block = block.reshape(-1, repeats or 1, *shape[1:])
    count = shape[0] // (repeats or 1)
    with VolumeWriter(
        path, shape=(count * (repeats or 1), *shape[1:]), dtype=np.uint16, spacing=(4, 3, 3)
    ) as writer:
        for index in np.pad(np.arange(len(block)), (0, count), "reflect")[:count]:
            writer.append(block[index])


def commands(feature: str, folder: Path, device: str) -> dict[str, list[str]]:
    command, twin, source, output, options, bundle = FEATURES[feature]
    source, output = str(folder / source), str(folder / "out" / output)
    options = options | ({"device": device} if command in ("denoise", "reconstruct") else {})
    flags = [f"--no-{name}" if value is False else f"--{name}={value}" for name, value in options.items()]
    ways = {
        "octa": ["-m", "octa_monai", command, source, "--output", output, *flags],
        "python": ["-c", f"import octa_monai; octa_monai.{twin}({source!r}, {output!r}, **{options!r})"],
    }
    if bundle:
        files = [str(file) for file in config_files(bundle, "inference", "fast")]
        ways["bundle"] = [
            "-m",
            "monai.bundle",
            "run",
            "inference",
            f"--config_file={files}",
            f"--dataset_dir={source}",
        ]
        ways["bundle"] += [
            f"--output_dir={folder / 'out'}",
            f"--model_dir={options['model']}",
            f"--device_name={device}",
        ]
        ways["bundle"] += ["--repeats=4"] * ("repeats" in options)
    return ways


@torch.no_grad()
def best_time(work: Callable[[], torch.Tensor], tries: int = 3) -> float:
    """Reading a value waits for a GPU, and the extra try warms up."""
    return seconds(lambda: work().flatten()[0].item(), tries + 1).wall


def baseline_seconds(shape: tuple[int, int, int], device: torch.device) -> float:
    """The network alone, with nothing for reading, writing or start-up."""
    network, window = SoadNet().eval().to(device), torch.rand(1, 7, *shape[1:], device=device)
    network.tuned = False
    return shape[0] * best_time(lambda: network(window), tries=2)


@torch.no_grad()
def count_flops(network: torch.nn.Module, window: torch.Tensor) -> int:
    with FlopCounterMode(display=False) as counter:
        network(window)
    return counter.get_total_flops()


def print_network_sizes() -> None:
    for name, network in (("paper", SoadNet().eval()), ("fast", load_model(SOAD).network)):
        flops = count_flops(network, torch.rand(1, network.window, 128, 128)) / 128**2
        weights = sum(parameter.numel() for parameter in network.parameters())
        print(f"SOAD {name}: {weights / 1e6:.2f} million weights, {flops / 1e3:.0f} kFLOP a pixel")


def print_share_of_peak(device: torch.device) -> None:
    dtype = torch.bfloat16 if has_fast_bfloat16(device) else torch.float32
    matrix = torch.randn(2048, 2048, device=device, dtype=dtype)
    peak = 2 * 2048**3 / best_time(lambda: matrix @ matrix)
    network, window = load_model(SOAD).network.to(device), torch.rand(1, 9, 400, 1000, device=device)
    reached = count_flops(network, window) / best_time(lambda: network(window))
    print(f"{os.cpu_count()} cores, {device}, {dtype}: matrix product {peak / 1e9:.0f} GFLOP/s, ", end="")
    print(f"the denoiser {reached / 1e9:.0f} GFLOP/s ({reached / peak:.0%})\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["small", "tenth", "large"])
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--interfaces", nargs="+", default=["octa", "python", "bundle", "label"])
    parser.add_argument("--device")
    options = parser.parse_args()
    device = choose_device(options.device)
    print_network_sizes()
    print_share_of_peak(device)
    print("| Size | Feature | Interface | Seconds | Peak GB | Times the baseline |\n" + "| --- " * 6 + "|")
    for size in options.sizes:
        baseline = baseline_seconds(SIZES[size], device)
        print(f"| {size} | baseline | | {baseline:.1f} | | 1 |")
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for source in {FEATURES[feature][2] for feature in options.features}:
                write_input(folder / source, SIZES[size])
            for feature in options.features:
                for interface, arguments in commands(feature, folder, str(device)).items():
                    if interface in options.interfaces:
                        taken, memory = run_case(arguments)
                        ratio = f"{baseline / taken:.1f}" if "denoise" in feature else ""
                        print(
                            f"| {size} | {feature} | {interface} | {taken:.1f} | {memory:.2f} | {ratio} |",
                            flush=True,
                        )
                        rmtree(folder / "out")
    if options.features == list(FEATURES):
        studies.report([size for size in options.sizes if size in ("small", "large")], options.interfaces)


if __name__ == "__main__":
    main()
