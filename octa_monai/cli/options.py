"""Flags that several commands share."""

from argparse import Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any


class Numbers(Action):
    """Takes `4 2 2` and `4,2,2` alike, and stores them as a tuple of `const` (int or float)."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None
    ) -> None:
        words = " ".join(values).replace("x", " ").replace(",", " ").split()
        if len(values) > 1 and any("," in value.strip(",") for value in values):
            parser.error(f"{flag} {' '.join(values)} is ambiguous; write decimals with a point")
        try:
            setattr(namespace, self.dest, tuple(map(self.const, words)))
        except ValueError:
            parser.error(f"{flag} takes numbers, but got {' '.join(values)}; name the input before {flag}")


FLOATS: dict[str, Any] = {"action": Numbers, "const": float, "nargs": "+"}
INTEGERS: dict[str, Any] = {"action": Numbers, "const": int, "nargs": "+", "metavar": "N"}


def add_reading(parser: ArgumentParser) -> None:
    """What a file cannot say about itself. These go to `open_volume` unchanged."""
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--axes",
        help="the stored axes, slowest first: Z B-scan, Y depth, X A-line, T repeat, C channel (default ZYX)",
    )
    group.add_argument("--spacing", **FLOATS, metavar="UM", help="B-scan, depth and A-line, in um")
    group.add_argument(
        "--key",
        help="which part to read: an HDF5 or MATLAB array, a channel's number, or a pattern for slices",
    )
    group.add_argument("--shape", **INTEGERS, help="of a headerless file, slowest first")
    group.add_argument("--dtype", help="of a headerless file, such as uint16, or '>u2' for big-endian")


def add_output(parser: ArgumentParser, *, help: str) -> None:
    parser.add_argument("--output", type=Path, required=True, help=help)
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
