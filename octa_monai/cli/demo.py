"""Simulate an awake cortex, clean it, and save a before-and-after picture."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, help="the folder to write (default: octa-demo)")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier demo there")


def run(**options: Any) -> None:
    from octa_monai import demo

    print(demo(**options))
