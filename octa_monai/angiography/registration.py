"""Rigid sub-pixel registration of the repeats of one position."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from octa_monai.angiography.speckle_match import Speckle
from octa_monai.angiography.spectrum import fourier_shift

# A repeat is ruined when it matches its neighbours this much worse than sound ones do.
RUINED_BELOW = 0.65
_SMALLEST_SHIFT = 0.02


@dataclass(frozen=True)
class Registered:
    """The sound repeats on the grid of the first of them.

    Attributes:
        frames: (sound repeat, depth, A-line).
        shifts: the (depth, A-line) shift in pixels that was applied to each.
        left_out: indices of the repeats that motion ruined.
        correlation: of the speckle of sound repeats, from 0 to 1.
    """

    frames: np.ndarray
    shifts: np.ndarray
    left_out: list[int]
    correlation: float

    @property
    def residue(self) -> float:
        """The most false OMAG that interpolation may have left, as a share of the amplitude.

        Amplitudes are undersampled, so a fractional shift of them cannot be undone exactly. Fields can.
        """
        return 0.0 if np.iscomplexobj(self.frames) else 0.4 * float(np.sin(np.pi * (self.shifts % 1)).max())


def register(frames: np.ndarray) -> Registered:
    """Align (repeat, depth, A-line) linear amplitudes or complex fields, and leave out ruined repeats."""
    speckles = [Speckle(frame) for frame in frames]
    sound, correlation = _sound_repeats(speckles)
    reference = frames[sound[0]]
    aligned, shifts = [reference], [np.zeros(2)]
    for index in sound[1:]:
        match = speckles[sound[0]].match(speckles[index])
        # Over a long series the speckle may drift away from the first frame's.
        guide = reference if match.correlation else aligned[-1]
        if guide is not reference:
            match = Speckle(guide).match(speckles[index])
        moved, shift = _align(frames[index], guide, match.shift)
        # What moved out of view is taken from an earlier repeat: padding would show as flow.
        earlier = aligned[-2] if len(aligned) > 1 else reference
        aligned.append(np.where(_in_view(moved.shape, shift), moved, earlier))
        shifts.append(shift)
    left_out = sorted(set(range(len(frames))) - set(sound))
    return Registered(np.stack(aligned), np.array(shifts), left_out, correlation)


def remove_bulk_phase(field: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Turn each A-line of a complex frame by its power-weighted mean phase against the reference."""
    phase = np.angle((field * reference.conj()).sum(axis=0))
    return (field * np.exp(-1j * phase)).astype(field.dtype)


def _sound_repeats(speckles: list[Speckle]) -> tuple[list[int], float]:
    """Judge each repeat by its best match within three repeats. At least two always remain."""
    best = np.zeros(len(speckles))
    pairs = [pair for pair in combinations(range(len(speckles)), 2) if pair[1] - pair[0] <= 3]
    for first, second in sorted(pairs, key=lambda pair: pair[1] - pair[0]):
        if second - first == 1 or best[[first, second]].min() <= RUINED_BELOW * best.max():
            correlation = speckles[first].match(speckles[second]).correlation
            best[[first, second]] = np.maximum(best[[first, second]], correlation)
    typical = float(np.percentile(best, 75))
    return np.flatnonzero(best >= RUINED_BELOW * typical).tolist(), typical


def _align(frame: np.ndarray, reference: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shift by whole pixels, which loses nothing, then by the fraction if that improves the match."""
    whole = np.round(shift)
    fraction = np.where(np.abs(shift - whole) < _SMALLEST_SHIFT, 0, shift - whole)
    rows, columns = (np.arange(size) - int(step) for size, step in zip(frame.shape, whole, strict=True))
    coarse = frame.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    if np.iscomplexobj(frame):
        coarse = remove_bulk_phase(coarse, reference)
    if not fraction.any():
        return coarse, whole
    fine = fourier_shift(coarse, fraction)
    fine = remove_bulk_phase(fine, reference) if np.iscomplexobj(frame) else np.abs(fine)
    view = _in_view(frame.shape, whole + fraction)
    if np.abs(fine - reference)[view].sum() < 0.998 * np.abs(coarse - reference)[view].sum():
        return fine, whole + fraction
    return coarse, whole


def _in_view(shape: tuple[int, ...], shift: np.ndarray) -> np.ndarray:
    """The pixels of a shifted frame that were measured."""
    rows, columns = (
        np.abs(np.arange(size) - step - (size - 1) / 2) <= (size - 1) / 2 + 0.25
        for size, step in zip(shape, shift, strict=True)
    )
    return rows[:, None] & columns
