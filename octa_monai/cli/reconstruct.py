"""Make an angiogram from repeated structural B-scans."""

from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import Any

from octa_monai.cli.options import INTEGERS, add_output, add_reading
from octa_monai.cli.running import add_config, add_fitting, add_preset, add_report


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", type=Path, metavar="INPUT", help="repeated B-scans, or a folder of such scans"
    )
    add_output(parser, help="the float32 angiogram to write, or a folder for several")
    parser.add_argument(
        "--method",
        help="icenet (the default), omag, smoothed-omag, complex-omag, speckle-variance, decorrelation, "
        "split-spectrum, correlation-mapping or eigen",
    )
    parser.add_argument(
        "--model", type=Path, help="a model folder; without one ICENet is fitted to the input"
    )
    parser.add_argument(
        "--no-fit", dest="fit", action="store_false", help="run the shipped weights as they are"
    )
    parser.add_argument(
        "--noise-floor",
        type=float,
        metavar="AMPLITUDE",
        help="the mean linear amplitude of noise, for the decorrelation methods' mask (default: measured)",
    )
    parser.add_argument(
        "--save-structure",
        action="store_true",
        help="also write the mean of the repeats as NAME.structure.tif, which a retina's layers are found in",
    )
    add_config(parser)
    add_report(parser)
    add_preset(parser)
    _add_layout(parser)
    add_fitting(parser)
    add_reading(parser)


def add_repeat_options(parser: ArgumentParser) -> None:
    """The flags that `octa train icenet` has beyond those of every training."""
    _add_layout(parser)
    group = parser.add_argument_group("network")
    group.add_argument(
        "--input-frames", type=int, metavar="N", help="repeats that later scans will have (default 4)"
    )
    group.add_argument(
        "--ive", action=BooleanOptionalAction, help="intra-view enhancement (default: paper only)"
    )
    group.add_argument(
        "--cvm", action=BooleanOptionalAction, help="cross-view matching loss (default: paper only)"
    )
    group.add_argument("--size", **INTEGERS, help="paper's depth and width (default 896 896)")
    group.add_argument(
        "--swin-weights", type=Path, metavar="FILE", help="timm's Swin-Tiny, instead of a download"
    )
    group.add_argument(
        "--resnet-weights", type=Path, metavar="FILE", help="timm's ResNet-18, instead of a download"
    )


def _add_layout(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("repeats")
    group.add_argument("--repeats", type=int, metavar="N", help="frames at each position of a flat stack")
    group.add_argument(
        "--order",
        choices=["position", "volume"],
        help="position by position (the default), or whole volumes in turn",
    )
    group.add_argument(
        "--skip-frames",
        type=int,
        metavar="N",
        help="frames before the first whole position, after a late start",
    )
    group.add_argument("--dropped-at", **INTEGERS, help="a position, from 0, for each frame that it lacks")
    group.add_argument(
        "--scale",
        choices=["linear", "power", "db", "log"],
        help="amplitude (the default from 16 bits up), its square, dB, or pictures that span --db-range",
    )
    group.add_argument("--db-range", type=float, metavar="DB", help="from black to white, for --scale log")
    group.add_argument(
        "--no-register",
        dest="register",
        action="store_false",
        help="take the repeats as they are: no alignment, no bulk phase removal, none left out",
    )


def run(**options: Any) -> None:
    from octa_monai import reconstruct

    written = reconstruct(**options)
    print(*written if isinstance(written, list) else [written], sep="\n")
