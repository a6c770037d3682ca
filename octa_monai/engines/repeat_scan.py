"""A scan of repeats as the estimators want it: linear, checked and registered, one position at a time.

Nothing here imports PyTorch, so that the classical methods start at once.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from octa_monai.angiography.grouping import adjacent_correlations, brightest_window, find_period, middle
from octa_monai.angiography.intensity import check_scale, fill_missing, to_amplitude
from octa_monai.angiography.notes import Note
from octa_monai.angiography.registration import register
from octa_monai.errors import OctaError
from octa_monai.io import open_repeats
from octa_monai.io.volume import SMALLEST_FILL, as_float

_SMALLEST_JUDGED = 24  # pixels a side; less speckle says nothing


class RepeatScan:
    """`position(p)` gives the sound, registered repeats of a position, and says what it found in `notes[p]`.

    Args:
        source, repeats, order, reading: as for `open_repeats`.
        scale, db_range: how values are stored; see `to_amplitude`.
        register: align the repeats, remove their bulk phase, and leave out ruined ones.
        checked: refuse a grouping that the frames' own correlation contradicts.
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
        self.stored = open_repeats(source, repeats=repeats, order=order, **reading)
        self.label, self.repeats = str(self.stored.path or "the array"), self.stored.shape[1]
        check_scale(self.stored.dtype, scale, db_range)
        self.scale = scale or ("linear" if db_range is None else "log")
        self.db_range, self.register, self.notes = db_range, register, dict[int, Note]()
        if checked and min(self.stored.shape[2:]) >= _SMALLEST_JUDGED:
            # A small window is enough to accept a scan; only whole frames may refuse one.
            objection = self._objection(window=80) and self._objection(window=2048)
            if objection:
                raise OctaError(f"{objection}; --unchecked skips this check")

    def __len__(self) -> int:
        return len(self.stored)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.position, range(len(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> "RepeatScan":
        return self

    def position(self, index: int, *, limit: int | None = None) -> np.ndarray:
        """The first `limit` repeats of a position, or all."""
        frames, missing = self.linear(self._read(index, limit))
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
        facts = {"name": self.stored.name, "shape": list(self.stored.shape), "order": self.stored.order}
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

    def _read(self, index: int, limit: int | None) -> np.ndarray:
        """A few frames of a long series need not cost the memory of all."""
        if limit is not None and limit < self.repeats and len(self) == 1 and self.stored.frames is not None:
            return self.stored.frames[:limit]
        return self.stored[index][:limit]

    def _objection(self, *, window: int) -> str | None:
        """Why consecutive frames from the middle of the scan cannot be grouped as stated, if they cannot."""
        count = min(max(-(-25 // self.repeats), 3 if self.repeats <= 16 else 2), len(self))
        start = (len(self) - count) // 2
        where = (slice(None), *brightest_window(self.linear(self._read(start, 2))[0][0], window))
        sample = np.stack(
            [self.linear(self._read(index, 32)[where])[0] for index in range(start, start + count)]
        )
        if not np.ptp(np.abs(sample)):
            return None
        consecutive = sample if sample.shape[1] == self.repeats else sample[:1]
        correlations = adjacent_correlations(list(consecutive.reshape(-1, *sample.shape[2:])))
        within = np.sort(correlations[np.arange(1, len(correlations) + 1) % sample.shape[1] != 0])
        typical = within[3 * len(within) // 4]

        if self._other_order(sample, where) > 1.15 * typical + 0.05:
            other = "volume" if self.stored.order == "position" else "position"
            return (
                f"the frames of {self.label} are more alike in another order than as {self.repeats} repeats "
                f"of one position; try --order {other}, or check --repeats and --axes"
            )
        period = find_period(correlations, first=start * self.repeats)
        if period not in (None, self.repeats) and self.stored.order == "position":
            return (
                f"{self.label} was read as {self.repeats} repeats at each position, but its speckle changes "
                f"every {period} frames; use --repeats {period}"
            )
        if not typical:
            return (
                f"the {self.repeats} frames of a position in {self.label} share no speckle, so they are not "
                "repeats; check --repeats, --order and --axes"
            )
        return None

    def _other_order(self, sample: np.ndarray, where: tuple[slice, ...]) -> float:
        """The correlation of frames that would be repeats if the order were the other one."""
        flat = self.stored.frames
        if len(self) == 1:
            return 0.0
        if flat is not None and self.stored.order == "position":
            frames = self.linear(flat[len(self) // 2 :: len(self)][(slice(4), *where[1:])])[0]
        else:
            frames = sample[:5, 0]
        return middle(adjacent_correlations(list(frames))) if len(frames) > 1 else 0.0
