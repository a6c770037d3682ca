"""Remove speckle and motion stripes from a flow volume or a folder of them, or repair an en-face image."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from octa_monai.cli.options import add_output, add_reading
from octa_monai.cli.running import add_config, add_fitting, add_motion, add_preset, add_report


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", type=Path, metavar="INPUT", help="a volume, a folder of volumes, or an en-face image"
    )
    add_output(parser, help="the clean volume, or a folder for several")
    parser.add_argument("--model", type=Path, help="a model folder or ckpt.pth (default: fit to the input)")
    add_preset(parser)
    parser.add_argument("--repair-only", action="store_true", help="change the flagged B-scans alone")
    parser.add_argument("--uncertainty", action="store_true", help="also write each voxel's standard error")
    parser.add_argument("--aligned", action="store_true", help="take the jumps out of the result too")
    add_config(parser)
    add_report(parser)
    add_motion(parser)
    add_fitting(parser)
    add_reading(parser)


def run(**options: Any) -> None:
    from octa_monai import denoise

    written = denoise(**options)
    print(*written if isinstance(written, list) else [written], sep="\n")
