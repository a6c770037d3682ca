"""Repeated B-scans as (position, repeat, depth, A-line), whatever order they were saved in."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from octa_monai.errors import OctaError, check_choice
from octa_monai.io.opening import open_stored
from octa_monai.io.stored import Stored
from octa_monai.io.volume import Opened, Volume

ORDERS = ("position", "volume")


class Repeats(Opened):
    """`repeats[p]` reads one position as (repeat, depth, A-line), in the stored dtype.

    `frames` is the flat stack that was split into positions, or None for data with four axes.
    """

    shape: tuple[int, int, int, int]

    def __init__(
        self, stored: Stored, *, frames: Volume | None = None, count: int = 1, order: str = "position"
    ):
        super().__init__(stored)
        self.frames, self.order = frames, order
        leading = (stored.size("Z"), stored.size("T")) if frames is None else (len(frames) // count, count)
        self.shape = (*leading, stored.size("Y"), stored.size("X"))

    def _read(self, start: int, stop: int) -> np.ndarray:
        if self.frames is None:
            return self.stored.read("Z", start, stop, "ZTYX")
        positions, count = self.shape[:2]
        if self.order == "position":
            return self.frames[start * count : stop * count].reshape(-1, *self.shape[1:])
        firsts = range(0, len(self.frames), positions)
        return np.stack([self.frames[first + start : first + stop] for first in firsts], axis=1)


def _four_axes(stored: Stored, repeats: int | None, order: str | None) -> Repeats:
    wanted = {"position": "ZT", "volume": "TZ"}.get(order or "")
    if wanted and stored.axes.index(wanted[0]) > stored.axes.index(wanted[1]):
        if not stored.axes_from.startswith("the default"):
            raise OctaError(
                f"--order {order} contradicts the axes {stored.axes} of {stored.label}, "
                f"from {stored.axes_from}; leave it out, or state --axes"
            )
        stored = replace(stored, axes=stored.axes.translate(str.maketrans("ZT", "TZ")), axes_from="--order")
    if repeats not in (None, stored.size("T")):
        raise OctaError(
            f"--repeats is {repeats}, but {stored.label} has {stored.size('T')} repeats at each of "
            f"{stored.size('Z')} positions (axes {stored.axes}); leave it out, or state --axes"
        )
    return Repeats(stored)


def open_repeats(
    source: Any, *, repeats: int | None = None, order: str | None = None, **reading: Any
) -> Repeats:
    """Open repeated B-scans. `reading` is as for `open_volume`.

    A flat stack needs `repeats`, unless its axis is labelled as time, which makes it one position.
    `order` is "position" (frame = position x repeats + repeat; the default) or "volume" (whole volumes
    in turn). A folder with a file or a folder for each position needs neither.
    """
    if isinstance(source, Repeats) and order is None and repeats in (None, source.shape[1]) and not reading:
        return source
    opened = _arrange(open_stored(source, **reading), repeats, order)
    opened.opened_by = partial(open_repeats, repeats=repeats, order=order, **reading), (source,)
    return opened


def _arrange(stored: Stored, repeats: int | None, order: str | None) -> Repeats:
    if order is not None:
        check_choice("--order", order, ORDERS)
    if stored.axes == "CZYX" and stored.axes_from.startswith("the default"):
        stored = replace(stored, axes="ZTYX")  # here a first axis of length 1 is one position, not spare
    if stored.has_repeats:
        return _four_axes(stored, repeats, order)
    frames = Volume(stored)
    if repeats is None and stored.size("T") == 1:
        raise OctaError(
            f"{stored.label} is a flat stack of {len(frames)} frames; say how many are taken "
            "at each position with --repeats"
        )
    count = len(frames) if repeats is None else repeats
    if count < 2 or len(frames) % count:
        raise OctaError(
            f"--repeats is {count}, but must be 2 or more and divide "
            f"the {len(frames)} frames of {stored.label}"
        )
    return Repeats(stored, frames=frames, count=count, order=order or "position")
