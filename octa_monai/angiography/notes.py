"""What was found at each position of a scan, and its summary for the user."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from octa_monai.angiography.grouping import middle

log = logging.getLogger(__name__)


class Note(NamedTuple):
    """The count of missing values, the largest shift in pixels, and the rest as in `Registered`."""

    missing: int
    left_out: tuple[int, ...] = ()
    shift: float = 0.0
    correlation: float = 1.0
    residue: float = 0.0


def summarise(notes: Mapping[int, Note]) -> dict[str, Any]:
    """Entries for the record. A position is unrecovered if no two of its repeats agree as others' do."""
    positions = sorted(notes)
    correlations = np.array([notes[position].correlation for position in positions])
    # Against the neighbours, because signal strength changes across a scan.
    unrecovered = [
        position
        for index, position in enumerate(positions)
        if correlations[index] < 0.4 * middle(correlations[max(index - 10, 0) : index + 11])
    ]
    left_out = {
        position: list(notes[position].left_out) for position in positions if notes[position].left_out
    }
    return {
        "left_out": left_out,
        "flagged": sorted({*left_out, *unrecovered}),
        "unrecovered": unrecovered,
        "largest_shift": round(float(max(note.shift for note in notes.values())), 2),
        "missing_values": sum(note.missing for note in notes.values()),
    }


def announce(summary: Mapping[str, Any]) -> None:
    """Tell the user what was left out or could not be used."""
    ruined = [
        f"repeat {repeat} of position {at}"
        for at, repeats in summary["left_out"].items()
        for repeat in repeats
    ]
    if ruined:
        log.warning("Left out, as ruined by motion (counting from 0): %s", _some(ruined))
    if summary["unrecovered"]:
        log.warning(
            "No two repeats agree, so the flow is false, at positions %s", _some(summary["unrecovered"])
        )
    if summary["missing_values"]:
        log.warning(
            "%d values were missing (NaN, infinite or fill), and count as no flow", summary["missing_values"]
        )


def _some(items: list[Any]) -> str:
    return ", ".join(map(str, items[:8])) + (f" and {len(items) - 8} more" if len(items) > 8 else "")
