"""Simulate a scan with a known truth."""

from argparse import ArgumentParser
from typing import Any

from octa_monai.cli.options import INTEGERS, add_output


def add_arguments(parser: ArgumentParser) -> None:
    add_output(parser, help="the folder for scan.tif and truth.tif")
    parser.add_argument("--shape", **INTEGERS, help="B-scans, depth, A-lines (128 128 256)")
    parser.add_argument("--tissue", choices=["cortex", "retina", "avascular"], help="default: cortex")
    parser.add_argument(
        "--repeats", type=int, metavar="N", help="repeated structural B-scans, not a flow volume"
    )
    parser.add_argument("--motion", type=float, metavar="SHARE", help="of B-scans ruined by motion (0.06)")
    parser.add_argument(
        "--random-instrument", action="store_true", help="vary the sampling, speckle and display"
    )
    parser.add_argument("--seed", type=int, help="default: 0")


def run(**options: Any) -> None:
    from octa_monai.api.simulate import simulate

    simulate(**options)
    print(options["output"])
