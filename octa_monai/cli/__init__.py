"""The `octa` command. Each module here declares the flags of one Python twin."""

import argparse
import atexit
import logging
import os
import sys
from importlib import import_module
from typing import NoReturn

from octa_monai import __version__
from octa_monai.errors import OctaError, did_you_mean, explain_memory

COMMANDS = [
    "demo",
    "run",
    "reconstruct",
    "denoise",
    "train",
    "layers",
    "project",
    "vessels",
    "compare",
    "evaluate",
    "label",
    "convert",
    "info",
    "simulate",
    "export",
]


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, and leaves out flags not given so that the API's defaults apply."""

    def __init__(self, **options: object) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)  # type: ignore[arg-type]

    def parse_known_args(self, args=None, namespace=None):  # type: ignore[no-untyped-def]
        # Ahead of argparse, which would blame a missing --output for a mistyped one.
        if self._subparsers is None:
            for word in args[: args.index("--")] if "--" in args else args:
                flag = word.partition("=")[0]
                if flag.startswith("--") and flag not in self._option_string_actions:
                    self.error(f"unknown flag {flag}{did_you_mean(flag, self._option_string_actions)}")
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


def build_parser() -> Parser:
    parser = Parser(prog="octa", description="OCT angiography, from repeated B-scans to vessel numbers.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"octa_monai.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


class _DeviceOnce(logging.Filter):
    """Each step of a command names its device, and the user needs to read it once."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name != "octa_monai.devices":
            return True
        is_new = record.getMessage() not in self.said
        self.said.add(record.getMessage())
        return is_new


def main(arguments: list[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    log, handler = logging.getLogger("octa_monai"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    handler.addFilter(_DeviceOnce())
    log.addHandler(handler)
    try:
        with explain_memory():
            options.pop("run")(**options)
    except (OctaError, OSError) as error:
        print("octa: error:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("octa: interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return 0


def program() -> NoReturn:
    """`main`, as a process of its own. It ends without freeing PyTorch's objects, which takes seconds."""
    status: list[int] = []
    atexit.register(_end, status)  # registered first, so it runs after every other exit handler
    status.append(main())
    raise SystemExit(status[0])


def _end(status: list[int]) -> None:
    if status:
        logging.shutdown()
        sys.stdout.flush()
        os._exit(status[0])
