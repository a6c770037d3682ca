"""The bounds on the whole numbers that steer training. `octa` checks them before any work."""

from collections.abc import Mapping
from typing import Any

from octa_monai.errors import OctaError

_LEAST = {"epochs": 1, "steps": 1, "batch_size": 1, "input_frames": 2, "seed": 0}
_LARGEST_SEED = 2**64 - 1  # PyTorch's


def as_flag(name: str) -> str:
    """`batch_size` gives `--batch-size`."""
    return "--" + name.replace("_", "-")


def check_counts(settings: Mapping[str, Any]) -> None:
    """Refuse those of `settings` that are out of bounds; others are passed over."""
    for name, least in _LEAST.items():
        if settings.get(name, least) < least:
            raise OctaError(f"{as_flag(name)} is {settings[name]}, but must be at least {least}")
    if settings.get("seed", 0) > _LARGEST_SEED:
        raise OctaError(f"--seed is {settings['seed']}, but must be at most {_LARGEST_SEED}")
