"""Whether a checkpoint belongs to the run in hand, even if an earlier release wrote it."""

import ast
import hashlib
import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch import nn

from octa_monai.models.folders import SHIPPED_NAMES, load_model, shipped

log = logging.getLogger(__name__)
# Digests of the models that version 0.1.0 shipped. Its checkpoints do not say whether they began from one.
_FIRST_SHIPPED = ("48067de3d995cb3d", "c4ba410414c97483", "0cc09f57bb0593f8", "5d6c4ef771f2cfea")
# The defaults of version 0.1.0, each with those that a fast.json can give in its place today.
_FIRST_DEFAULTS: dict[str, dict[Any, tuple]] = {
    "epochs": {5: (1, 2, 3, 4, 6, 7, 8), 8: (5,)},
    "learning_rate": {0.0005: (0.00025, 0.0007)},
}


def weights_digest(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for parameter in network.parameters():
        digest.update(parameter.detach().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


@cache
def is_shipped(digest: str) -> bool:
    with torch.random.fork_rng(devices=[]):  # building a network draws random numbers
        return any(digest == weights_digest(load_model(shipped(name)).network) for name in SHIPPED_NAMES)


def continued_settings(
    saved: Mapping[str, Any], settings: dict[str, Any], *, shipped_start: bool
) -> dict[str, Any] | None:
    """The settings under which the checkpoint `saved` goes on as this run, or None if it is another's."""
    if saved.get("settings") == repr(settings):
        return settings
    try:
        theirs = ast.literal_eval(saved["settings"])
        began_shipped = saved.get("shipped_start", theirs["starting_weights"] in _FIRST_SHIPPED)
    except (ValueError, SyntaxError, KeyError, TypeError):
        return None
    ours, notes = dict(settings), []
    # A release may replace the shipped weights, but a checkpoint holds the whole network.
    if began_shipped and shipped_start and theirs["starting_weights"] != ours["starting_weights"]:
        ours["starting_weights"] = theirs["starting_weights"]
        if all(
            isinstance(side.get("data"), dict) and "start_sha256" in side["data"] for side in (ours, theirs)
        ):
            ours["data"] = ours["data"] | {"start_sha256": theirs["data"]["start_sha256"]}
        notes.append("The checkpoint began from other shipped weights, and goes on from its own")
    # The fingerprints of version 0.1.0 came from its motion detector, and cannot be made again.
    if "shipped_start" not in saved and (shapes := _shapes(theirs)) and shapes == _shapes(ours):
        theirs["data"] = ours["data"]
        notes.append("The checkpoint is of version 0.1.0, so its volumes are known only by their shapes")
    if "reach" in ours.get("network", {}) and "reach" not in theirs.get("network", {"reach": 0}):
        # The same starting weights have another digest now, as the shipped second stage has joined them.
        theirs["network"]["reach"], theirs["starting_weights"] = (
            ours["network"]["reach"],
            ours["starting_weights"],
        )
        notes.append("The checkpoint knows one position at a time, and gets the shipped second stage")
    for name, replaced in _FIRST_DEFAULTS.items() if "shipped_start" not in saved else ():
        if ours.get(name) in replaced.get(theirs.get(name), ()):
            ours[name] = theirs[name]
            notes.append(f"It keeps the {name.replace('_', ' ')} that it began with, {theirs[name]}")
    if theirs != ours:
        return None
    for note in notes:
        log.warning(note)
    return ours


def _shapes(settings: Mapping[str, Any]) -> list[Any]:
    """Of the volumes that the denoiser is trained on."""
    volumes = settings.get("data")
    return [volume["shape"] for volume in volumes] if isinstance(volumes, list) else []
