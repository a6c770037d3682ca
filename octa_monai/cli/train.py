"""Train a model that later runs use through --model."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from octa_monai.cli.options import add_output, add_reading
from octa_monai.cli.reconstruct import add_repeat_options
from octa_monai.cli.running import add_config, add_fitting, add_motion, add_preset
from octa_monai.cli.vessels import add_training


def add_arguments(parser: ArgumentParser) -> None:
    tasks = parser.add_subparsers(dest="task", required=True, metavar="TASK")

    def add_task(name: str, summary: str, data: str) -> ArgumentParser:
        task = tasks.add_parser(
            name, help=summary, description=f"Train {summary}. An interrupted run resumes."
        )
        task.add_argument("data", type=Path, metavar="DATA", help=data)
        add_output(task, help="the model folder to write")
        add_config(task)
        add_fitting(task)
        add_reading(task)
        task.set_defaults(run=run)
        return task

    soad = add_task("soad", "the denoiser", "a flow volume, or a folder of them")
    add_preset(soad)
    add_motion(soad)
    icenet = add_task("icenet", "the angiogram network", "repeated B-scans, or a folder of them")
    add_preset(icenet)
    add_repeat_options(icenet)
    add_training(add_task("vessels", "the vessel segmenter", "a folder of en-face images with their masks"))


def run(**options: Any) -> None:
    from octa_monai import train

    print(train(**options))
