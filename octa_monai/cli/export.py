"""Write a model as a TorchScript, torch.export or ONNX file."""

from argparse import ArgumentParser
from typing import Any

from octa_monai.cli.options import add_output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a model folder, a ckpt.pth, or a shipped model: soad, icenet, retina or capillaries",
    )
    add_output(parser, help="a .ts, .pt2 or .onnx file")


def run(**options: Any) -> None:
    from octa_monai import export

    print(export(**options))
