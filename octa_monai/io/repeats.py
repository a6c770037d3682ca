"""Repeated B-scans as (position, repeat, depth, A-line), whatever order they were saved in."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from octa_monai.errors import OctaError, check_choice
from octa_monai.io.opening import open_stored
from octa_monai.io.storage.stored import Stored
from octa_monai.io.volume import Opened, Volume

ORDERS = ("position", "volume")


class UnevenFrames(OctaError):
    """The frames of a flat stack do not make whole positions."""


class Repeats(Opened):
    """`repeats[p]` reads one position as (repeat, depth, A-line), in the stored dtype.

    `frames` is the flat stack that was split into positions, or None for data with four axes.
    A position that lost a frame repeats its last one; `frames_of` gives only those that there are.
    """

    shape: tuple[int, int, int, int]

    def __init__(
        self,
        stored: Stored,
        *,
        frames: Volume | None = None,
        count: int = 1,
        order: str = "position",
        skip_frames: int = 0,
        dropped_at: Sequence[int] = (),
    ):
        super().__init__(stored)
        self.frames, self.order, self.skip_frames, self.dropped_at = frames, order, skip_frames, dropped_at
        count = stored.size("T") if frames is None else count
        self.frame_count = stored.size("Z") * count if frames is None else len(frames)
        positions = (self.frame_count - skip_frames + len(dropped_at)) // count
        if skip_frames < 0 or positions < 1:
            raise OctaError(
                f"--skip-frames is {skip_frames}, but must be from 0 to {self.frame_count - count}"
            )
        if not all(0 <= at < positions and dropped_at.count(at) < count for at in dropped_at):
            raise OctaError(
                f"--dropped-at must name positions from 0 to {positions - 1}, and leave each a frame"
            )
        self.shape = (positions, count, stored.size("Y"), stored.size("X"))
        lengths = count - np.bincount(np.array(dropped_at, int), minlength=positions)
        self._starts = skip_frames + np.r_[0, lengths.cumsum()]

    def read_frames(self, start: int, stop: int) -> np.ndarray:
        """Frames in their stored order, whatever positions they belong to."""
        if self.frames is not None:
            return self.frames[start:stop]
        count = self.shape[1]
        whole = self.stored.read("Z", start // count, -(-stop // count), "ZTYX")
        return whole.reshape(-1, *self.shape[2:])[start % count :][: stop - start]

    def frames_of(self, position: int, limit: int | None = None) -> np.ndarray:
        """The first `limit` frames of a position, or all. A few of a long series need little memory."""
        if self.order == "volume":
            return self[position][:limit]
        start, stop = map(int, self._starts[position : position + 2])
        return self.read_frames(start, min(stop, start + (limit or stop)))

    def _read(self, start: int, stop: int) -> np.ndarray:
        positions, count = self.shape[:2]
        if self.order == "volume":
            firsts = range(0, self.frame_count, positions)
            return np.stack([self.read_frames(first + start, first + stop) for first in firsts], axis=1)
        starts = self._starts[start : stop + 1]
        frames = self.read_frames(int(starts[0]), int(starts[-1]))
        if self.dropped_at:
            frames = frames[
                np.minimum(starts[:-1, None] + np.arange(count), starts[1:, None] - 1) - starts[0]
            ]
        return frames.reshape(-1, *self.shape[1:])


def _four_axes(stored: Stored, repeats: int | None, order: str | None, lost: dict[str, Any]) -> Repeats:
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
    return Repeats(stored, **lost)


def open_repeats(
    source: Any,
    *,
    repeats: int | None = None,
    order: str | None = None,
    skip_frames: int | None = None,
    dropped_at: Sequence[int] | None = None,
    **reading: Any,
) -> Repeats:
    """Open repeated B-scans. `reading` is as for `open_volume`.

    A flat stack needs `repeats`, unless its axis is labelled as time, which makes it one position.
    `order` is "position" (frame = position x repeats + repeat; the default) or "volume" (whole volumes
    in turn). A folder with a file or a folder for each position needs neither.

    `skip_frames` come before the first whole position, and `dropped_at` names a position for each frame
    that it lacks. With either, an incomplete last position is left out.
    """
    if order is not None:
        check_choice("--order", order, ORDERS)
    lost: dict[str, Any] = {} if skip_frames is None else {"skip_frames": skip_frames}
    if dropped_at:
        lost["dropped_at"] = list(dropped_at)
    is_open = isinstance(source, Repeats) and repeats in (None, source.shape[1])
    if is_open and order is None and not (reading or lost):
        return source
    opened = _arrange(open_stored(source, **reading), repeats, order, lost)
    opened.opened_by = partial(open_repeats, repeats=repeats, order=order, **lost, **reading), (source,)
    return opened


def _arrange(stored: Stored, repeats: int | None, order: str | None, lost: dict[str, Any]) -> Repeats:
    if stored.axes == "CZYX" and stored.axes_from.startswith("the default"):
        stored = replace(stored, axes="ZTYX")  # here a first axis of length 1 is one position, not spare
    if stored.has_repeats:
        return _four_axes(stored, repeats, order, lost)
    frames = Volume(stored)
    if len(frames) == 1:
        raise OctaError(f"{stored.label} is one image, but an angiogram needs repeated B-scans")
    if lost and order == "volume":
        raise OctaError("--skip-frames and --dropped-at are for repeats that run position by position")
    if repeats is None and stored.size("T") == 1:
        raise OctaError(
            f"{stored.label} is a flat stack of {len(frames)} frames; say how many are taken "
            "at each position with --repeats"
        )
    count = len(frames) if repeats is None else repeats
    if not 2 <= count <= len(frames) or (len(frames) % count and not lost):
        raise (UnevenFrames if 2 <= count <= len(frames) and order != "volume" else OctaError)(
            f"--repeats is {count}, but must be 2 or more and divide "
            f"the {len(frames)} frames of {stored.label}"
        )
    return Repeats(stored, frames=frames, count=count, order=order or "position", **lost)
