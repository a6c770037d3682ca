"""Jumps between neighbouring B-scans, in whole pixels so that the noise stays as it is."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

LARGEST_JUMP = 24
_STRIP = 8  # A-lines
_SURE, _LIKELY = 2.5, 1.8  # agreement, see `Matcher.agreement`


@dataclass(frozen=True)
class Match:
    """How far a B-scan's content lies from another's, as (depth, A-line).

    `likeliest` is the best guess, and `certain` is 0 unless that clearly beats staying put.
    """

    likeliest: np.ndarray
    certain: np.ndarray
    likeness: float


class Matcher:
    """Cross-correlates B-scans of one size on the scale of small vessels, between speckle and layers."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        depthwise, across = torch.fft.fftfreq(shape[0]), torch.fft.rfftfreq(shape[1])
        # The band holds nothing above a quarter of the sampling rate, so those terms are dropped.
        self.rows, self.columns = depthwise.abs() <= 0.25, int((across <= 0.25).sum())
        frequencies = depthwise[self.rows], across[: self.columns]
        radius = 2 * torch.pi**2 * (frequencies[0][:, None] ** 2 + frequencies[1] ** 2)
        self.band = torch.exp(-radius * 1.2**2) - torch.exp(-radius * 5**2)
        self.band[:, 0] *= 0.5**0.5  # the other columns stand for their mirror images too
        # An inverse Fourier transform to the lags within reach alone.
        reaches = (min(LARGEST_JUMP, size // 4) for size in shape)
        self.waves = [
            torch.exp(2j * torch.pi * torch.arange(-reach, reach + 1)[:, None] * frequency)
            for reach, frequency in zip(reaches, frequencies, strict=True)
        ]
        self.without_layers = 1 - torch.exp(-2 * (torch.pi * 6 * frequencies[1]) ** 2)
        self.taper = _taper(shape[0])[:, None] * _taper(shape[1])
        # The spread of the correlation of unrelated noise.
        self.chance = float((self.band**4).sum().sqrt() / (self.band**2).sum().clamp(min=1e-12))

    def spectrum(self, bscan: Tensor) -> Tensor:
        root = bscan.clamp(min=0).sqrt_()
        return torch.fft.rfft2(root.sub_(root.mean()).mul_(self.taper))[self.rows, : self.columns] * self.band

    def match(self, moved: Tensor, fixed: Tensor) -> Match:
        """Compare two spectra."""
        energy = torch.view_as_real(moved).norm() * torch.view_as_real(fixed).norm()
        product = self.waves[0] @ (moved * fixed.conj()) @ self.waves[1].T
        scores = (product.real / energy.clamp(min=1e-30)).numpy()
        still = np.array(scores.shape) // 2
        best, peak = float(scores.max()), np.array(np.unravel_index(scores.argmax(), scores.shape))
        # An oblique vessel drifts sideways by itself, so a sideways jump needs more proof.
        if scores[:, still[1]].max() > 0.85 * best - self.chance:
            peak = np.array([scores[:, still[1]].argmax(), still[1]])
        jump = peak - still
        if jump.any() and best <= 4 * self._chance(moved, fixed, peak):
            jump *= 0
        return Match(jump, jump * (scores[tuple(still)] < 0.93 * best - self.chance / 2), best)

    def _chance(self, moved: Tensor, fixed: Tensor, peak: np.ndarray) -> float:
        """`chance` for grain like that which differs once two spectra are matched. Coarse grain has more."""
        turn = self.waves[0][peak[0], :, None] * self.waves[1][peak[1]]
        power = (moved * turn / moved.norm() - fixed / fixed.norm()).abs().square()
        return max(self.chance, float((power.square().sum() / 2).sqrt() / power.sum().clamp(min=1e-12)))

    def match_corrupted(self, moved: Tensor, fixed: Tensor) -> Match:
        """Motion lights up the tissue's surface, which misleads; what vessels are left speak first."""
        by_vessels = self.match(moved * self.without_layers, fixed * self.without_layers)
        return by_vessels if by_vessels.likeness > 7 * self.chance else self.match(moved, fixed)

    def agreement(self, moved: Tensor, fixed: Tensor, jump: np.ndarray) -> np.ndarray:
        """For each axis of `jump`, the root of about how many strips of A-lines it brings into better match.

        Motion moves the whole B-scan. Between widely spaced B-scans a large vessel moves as far, but alone.
        """
        spectra = moved.new_zeros(2, self.shape[0], self.shape[1] // 2 + 1)
        spectra[:, self.rows, : self.columns] = torch.stack([moved, fixed])
        later, earlier = torch.fft.irfft2(spectra, self.shape).numpy()
        steps = (jump, jump * (0, 1), jump * (1, 0))
        whole, *partial = ((earlier * np.roll(later, -step, (0, 1))).sum(0) for step in steps)
        gains = np.add.reduceat(whole - np.array(partial), np.arange(0, len(whole), _STRIP), axis=1)
        return gains.sum(1) / (np.linalg.norm(gains, axis=1) + 1e-30)


def _taper(size: int) -> Tensor:
    """Fades the borders, whose wrap-around would otherwise match itself at no shift."""
    distance = torch.minimum(torch.arange(size), torch.arange(size).flip(0)) + 0.5
    return (distance / max(min(8, size / 8), 0.5)).clamp(max=1)


def track(matcher: Matcher, bscans: Iterable[Tensor], flagged: np.ndarray) -> tuple[np.ndarray, float]:
    """The (B-scan, 2) position of each B-scan's content, and the typical likeness of sound neighbours."""
    likeliest, certain = np.zeros((2, len(flagged), 2), int)
    agreement = np.zeros(likeliest.shape)
    likeness, anchor = [], None
    for index, bscan in enumerate(bscans):
        spectrum = matcher.spectrum(bscan)
        if anchor is not None:
            found = (matcher.match_corrupted if flagged[index] else matcher.match)(spectrum, anchor)
            likeliest[index] = found.likeliest
            if found.certain.any() and not flagged[index]:
                certain[index] = found.certain
                agreement[index] = matcher.agreement(spectrum, anchor, found.certain)
            if not flagged[index - 1 : index + 1].any():
                likeness.append(found.likeness)
        if not flagged[index]:
            anchor = spectrum
    # Where jumps are common, a small one is likelier motion than chance. Elsewhere it is the reverse.
    sound = ~flagged[:, None]
    restless = _common(certain != 0) & _common(agreement.max(1, keepdims=True) > _LIKELY)
    jumps = likeliest * (restless | (agreement > _SURE))
    positions = np.cumsum(jumps * sound, axis=0) + jumps * ~sound
    return positions, float(np.median(likeness)) if likeness else 1.0


def _common(marks: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter1d(marks.astype(float), 31, axis=0) > 0.15


def jitter(positions: np.ndarray) -> np.ndarray:
    """The part of `positions` that is motion: what is left after the tissue's own slope and curve."""
    return positions - ndimage.median_filter(positions, (31, 1), mode="mirror")


def shifted(image: Tensor, jump: np.ndarray) -> Tensor:
    """Move the content of the last two axes by `jump` pixels, repeating the border."""
    for axis, step in zip((-2, -1), jump, strict=True):
        if step:
            size = image.shape[axis]
            image = image.index_select(
                axis, (torch.arange(size, device=image.device) - step).clamp(0, size - 1)
            )
    return image
