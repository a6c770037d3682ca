"""Whether a folder holds the positions of one scan or several scans."""

from pathlib import Path
from typing import Any

from octa_monai.engines.repeat_scan import RepeatScan
from octa_monai.errors import OctaError
from octa_monai.io import find_volumes, open_repeats


def find_scans(
    source: Any, *, repeats: int | None = None, order: str | None = None, **reading: Any
) -> list[Any]:
    """The scans that `source` names: the members of a folder if they have several positions, or else itself."""
    if not isinstance(source, str | Path) or not Path(source).is_dir():
        return [source]
    members = find_volumes(source)
    for member in members[:3]:
        try:
            positions = len(open_repeats(member, repeats=repeats, order=order, **reading))
        except OctaError:
            continue  # damaged, or a flat stack with no count, and so perhaps one position
        return [*members] if positions > 1 else [source]
    return [source]


def open_scans(
    source: Any,
    reading: dict[str, Any],
    *,
    repeats: int | None = None,
    order: str | None = None,
    training: bool = False,
    **options: Any,
) -> list[RepeatScan]:
    """Open every scan that `source` names. `options` are those of `RepeatScan`."""
    if source is None:
        raise OctaError("give the repeated B-scans with --dataset_dir")
    if isinstance(source, RepeatScan):
        return [source]
    scans = []
    for member in find_scans(source, repeats=repeats, order=order, **reading):
        scan = RepeatScan(member, repeats=repeats, order=order, **options, **reading)
        frames = scan.stored.frames
        # Cut into short groups, a long acquisition of one position would lose its good label.
        if training and frames is not None and member is not source and scan.is_one_position():
            scan = RepeatScan(member, repeats=len(frames), **options, **reading)
        scans.append(scan)
    return scans
