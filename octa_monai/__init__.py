"""OCT angiography from repeated B-scans to vessel numbers."""

import gc
import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# By default PyTorch's threads spin while they wait, which is many times slower beside any busy program.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")

# Each command's Python twin is the function of that name in the `api` module of that name.
__all__ = [
    "compare",
    "convert",
    "demo",
    "denoise",
    "evaluate",
    "export",
    "info",
    "layers",
    "measure_vessels",
    "project",
    "reconstruct",
    "run",
    "simulate",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import a twin on first use, so that `octa --help` never waits for PyTorch."""
    if name not in __all__:
        raise AttributeError(f"module 'octa_monai' has no attribute {name!r}")
    # PyTorch and MONAI make a million objects that stay, and searching those for garbage doubles the wait.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return getattr(import_module(f"octa_monai.api.{name}"), name)
    finally:
        if collecting:
            gc.enable()
