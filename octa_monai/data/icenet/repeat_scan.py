"""A scan of repeats as the estimators want it: linear, checked and registered, one position at a time.

Nothing here imports PyTorch, so that the classical methods start at once.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from octa_monai.angiography.grouping import adjacent_correlations
from octa_monai.angiography.intensity import SCALES, check_scale, fill_missing, to_amplitude
from octa_monai.angiography.notes import Note
from octa_monai.angiography.registration import register
from octa_monai.data.icenet.repeat_checks import RepeatChecks
from octa_monai.errors import OctaError, check_choice
from octa_monai.io import Repeats, open_repeats
from octa_monai.io.repeats import UnevenFrames
from octa_monai.io.volume import SMALLEST_FILL, as_float


class RepeatScan:
    """`position(p)` gives the sound, registered repeats of a position, and says what it found in `notes[p]`.

    Args:
        source, repeats, order, reading: as for `open_repeats`.
        scale, db_range: how values are stored; see `to_amplitude`.
        register: align the repeats, remove their bulk phase, and leave out ruined ones.
        checked: refuse values and a grouping that the frames' own speckle contradicts.
    """

    def __init__(
        self,
        source: Any,
        *,
        repeats: int | None = None,
        order: str | None = None,
        scale: str | None = None,
        db_range: float | None = None,
        register: bool = True,
        checked: bool = True,
        **reading: Any,
    ) -> None:
        check_choice("--scale", scale or "linear", SCALES)
        self.scale = scale or ("linear" if db_range is None else "log")
        self.db_range, self.register, self.notes = db_range, register, dict[int, Note]()
        self.with_adjacent: set[int] = set()  # the positions whose angiogram drew on those beside them
        try:
            self.stored = open_repeats(source, repeats=repeats, order=order, **reading)
        except UnevenFrames as error:
            if checked:  # the speckle may tell which frames are lost
                reading["skip_frames"] = 0
                self._check(open_repeats(source, repeats=repeats, **reading), scale, error)
            raise OctaError(
                f"{error}; if only the last position is incomplete, add --skip-frames 0"
            ) from None
        self.label, self.repeats = self.stored.stored.label, self.stored.shape[1]
        check_scale(self.stored.dtype, scale, db_range)
        if checked:
            self._check(self.stored, scale)

    def _check(self, stored: Repeats, scale: str | None, uneven: OctaError | None = None) -> None:
        check_scale(stored.dtype, scale, self.db_range)
        assumed = scale is None and self.db_range is None
        objection = RepeatChecks(
            stored, lambda frames: self.linear(frames)[0], scale_assumed=assumed
        ).objection()
        if objection:
            raise OctaError(
                f"{uneven}; {objection}" if uneven else f"{objection}; --unchecked skips this check"
            )

    def __len__(self) -> int:
        return len(self.stored)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.position, range(len(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> "RepeatScan":
        return self

    def position(self, index: int, *, limit: int | None = None) -> np.ndarray:
        """The first `limit` repeats of a position, or all."""
        frames, missing = self.linear(self.stored.frames_of(index, limit))
        if len(frames) == 1:  # all others were dropped, so the position shows no flow and is unrecovered
            self.notes[index] = Note(missing, correlation=0.0)
            return frames.repeat(2, axis=0)
        if not self.register:
            self.notes[index] = Note(missing)
            return frames
        found = register(frames)
        shift = float(np.abs(found.shifts).max())
        self.notes[index] = Note(missing, tuple(found.left_out), shift, found.correlation, found.residue)
        return found.frames

    def linear(self, stored: np.ndarray) -> tuple[np.ndarray, int]:
        """Stored repeats as amplitudes or fields, and how many values were missing from them."""
        if stored.dtype.kind == "c":
            missing = ~(np.abs(stored) < SMALLEST_FILL)
            frames = np.where(missing, 0, stored).astype(np.complex64)
        else:
            step = self.db_range / np.iinfo(stored.dtype).max if self.db_range else 1.0
            frames = to_amplitude(as_float(stored), self.scale, db_per_step=step)
            if stored.dtype.kind != "f":
                return frames, 0
            if self.scale == "db":
                frames[np.isneginf(stored)] = 0  # the logarithm of a measured zero
            missing = np.isnan(frames)
        return (fill_missing(frames, missing) if missing.any() else frames), int(missing.sum())

    def describe(self) -> dict[str, Any]:
        """Plain values for a record."""
        facts: dict[str, Any] = {
            "name": self.stored.name,
            "shape": list(self.stored.shape),
            "order": self.stored.order,
        }
        if self.stored.skip_frames or self.stored.dropped_at:
            facts |= {"skip_frames": self.stored.skip_frames, "dropped_at": self.stored.dropped_at}
        return facts | {"scale": self.scale, "db_range": self.db_range, "register": self.register}

    def record(self, method: str) -> dict[str, Any]:
        """The start of the record of an angiogram made from this scan."""
        source = self.stored.path and self.stored.path.resolve()
        settings = {"method": method, "repeats": self.repeats} | self.describe()
        return {"command": "reconstruct", "repeats_from": source, "settings": settings}

    def is_one_position(self) -> bool:
        """Whether the last frame of a flat stack still shows the speckle of the first."""
        if self.stored.frames is None:
            return len(self) == 1
        frames = self.linear(np.stack([self.stored.frames[index] for index in (1, 0, -1)]))[0]
        near, far = adjacent_correlations(list(frames))
        return bool(far > 0.7 * near > 0)
