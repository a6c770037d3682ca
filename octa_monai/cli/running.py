"""Flags of the commands that fit or run a network."""

from argparse import ArgumentParser
from pathlib import Path


def add_fitting(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("fitting")
    group.add_argument("--epochs", type=int, metavar="N", help="the most epochs to train for")
    group.add_argument("--steps", type=int, metavar="N", help="batches in an epoch")
    group.add_argument("--batch-size", type=int, metavar="N", help="patches in a batch, over all ranks")
    group.add_argument("--start", type=Path, metavar="MODEL", help="start from these weights")
    group.add_argument("--seed", type=int, help="the same seed gives the same result on a CPU (default 0)")
    group.add_argument("--device", help="cpu, cuda, cuda:1 or mps (default: a GPU if there is one)")
    group.add_argument("--quiet", dest="progress", action="store_false", help="show no progress bar")


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="OVERLAY.json",
        help="your own entries over the bundle's; such a file can run code, so use only one that you trust",
    )


def add_preset(parser: ArgumentParser) -> None:
    parser.add_argument("--preset", choices=["fast", "paper"], help="ours (the default), or as published")
    parser.add_argument("--unchecked", action="store_true", help="skip every plausibility check")


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument("--no-report", dest="report", action="store_false", help="write no picture or report")


def add_motion(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("motion", "B-SCANS is a list such as 12,40-42, counted from 0")
    group.add_argument(
        "--motion",
        metavar="FILE|auto|none",
        help="the corrupted B-scans (default: <volume>_BMA_index.txt if it is there, else auto)",
    )
    group.add_argument("--flag", metavar="B-SCANS", help="treat these as corrupted too")
    group.add_argument("--unflag", metavar="B-SCANS", help="treat these as normal")
    group.add_argument("--no-align", dest="align", action="store_false", help="ignore jumps between B-scans")
