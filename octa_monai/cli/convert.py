"""Save a volume, or repeated B-scans, in another format."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from octa_monai.cli.options import add_output, add_reading


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="INPUT", help="a file or a folder of slices")
    add_output(
        parser, help=".tif, .nii, .nii.gz, .nrrd, .mha, .npy or .png; no ending makes a folder of slices"
    )
    parser.add_argument(
        "--output-axes", metavar="AXES", help="reorder the axes, such as ZYX (default: keep them)"
    )
    add_reading(parser)


def run(**options: Any) -> None:
    from octa_monai.api.convert import convert

    convert(**options)
