"""The twin of `octa train`."""

from importlib import import_module
from pathlib import Path
from typing import Any

from octa_monai.errors import check_choice

TASKS = ("soad", "icenet", "vessels")


def train(task: str, data: Any, output: str | Path, **options: Any) -> Path:
    """Train a model for `task` ("soad", "icenet" or "vessels") on `data`, and save it in the folder `output`.

    The options are those of `train_soad`, `train_icenet` and `train_vessels`. After an interruption
    the same call resumes from the last epoch.
    """
    check_choice("the task", task, TASKS)
    getattr(import_module(f"octa_monai.api.train_{task}"), f"train_{task}")(data, output, **options)
    return Path(output)
