"""How alike the speckle of two frames is, and by what shift."""

from typing import NamedTuple

import numpy as np

_LAG = 3
_FEWEST_PIXELS = 200


class Match(NamedTuple):
    """The correlation at the best shift, and that (depth, A-line) shift; all 0 where chance explains it."""

    correlation: float
    shift: np.ndarray


class Speckle:
    """The fine texture of a (depth, A-line) frame, without the layers and shadows that neighbours share."""

    def __init__(self, frame: np.ndarray) -> None:
        root = np.sqrt(np.abs(frame), dtype=np.float32)
        sample = root[::3, ::3].ravel()
        rank = int(0.995 * (len(sample) - 1))
        root = np.minimum(root, 1.5 * np.partition(sample, rank)[rank])  # a hot pixel must not decide
        steps = root[_LAG:] - root[:-_LAG]
        texture = steps[:, _LAG:] - steps[:, :-_LAG]
        norm = np.linalg.norm(texture)
        self.shape = frame.shape
        is_blank = not norm > 0 or texture.size < _FEWEST_PIXELS
        self.spectrum = np.fft.rfft2(np.zeros(self.shape) if is_blank else texture / norm, self.shape)

    def match(self, other: "Speckle") -> Match:
        """Find the shift, of up to a quarter of the frame, that moves `other` onto this frame."""
        surface = np.fft.irfft2(self.spectrum * other.spectrum.conj(), self.shape)
        rows, columns = (np.arange(-(size // 4), size // 4 + 1) for size in self.shape)
        near = surface[rows][:, columns]
        row, column = np.unravel_index(near.argmax(), near.shape)
        row, column, peak = rows[row], columns[column], near[row, column]
        if peak <= 6 * np.abs(near).mean() * np.sqrt(np.pi / 2) and peak < 0.6:
            return Match(0.0, np.zeros(2))
        around = np.array([-1, 0, 1])
        down, rise_down = _summit(surface[(row + around) % self.shape[0], column] / peak)
        across, rise_across = _summit(surface[row, (column + around) % self.shape[1]] / peak)
        return Match(min(float(peak * rise_down * rise_across), 1.0), np.array([row + down, column + across]))


def _summit(values: np.ndarray) -> tuple[float, float]:
    """Offset and height of the Gaussian through three samples, the middle one being 1.

    Speckle correlates as a Gaussian even where amplitudes are undersampled, which biases a Fourier peak.
    """
    before, _, after = np.log(values.clip(0.02, 1))
    if before + after == 0:
        return 0.0, 1.0
    offset = (before - after) / (2 * (before + after))
    return offset, np.exp(offset * (after - before) / 4)
