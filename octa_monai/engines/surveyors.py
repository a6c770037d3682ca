"""What a first look at a flow volume finds: its range, its motion, its jumps and its noise."""

import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from octa_monai.denoising import intensity as scaling
from octa_monai.denoising.alignment import Matcher, track
from octa_monai.denoising.motion import a_line_profile, detect_motion, split_at_steps, too_long_to_bridge
from octa_monai.denoising.noise import blind_gap, noise_signature
from octa_monai.denoising.plausibility import check_neighbours, check_not_en_face
from octa_monai.engines.flags import Flags
from octa_monai.engines.scans import Scan
from octa_monai.errors import OctaError
from octa_monai.io import Volume, find_volumes, open_volume

log = logging.getLogger(__name__)
_FEWEST_TO_JUDGE = 16


class PaperSurveyor:
    """As published: 8-bit scaling, no alignment, and flags that only keep B-scans out of the loss."""

    INTENSITY = "8-bit values over 255; any other range from its floor to its usual maximum"
    scale = staticmethod(scaling.published_intensity)

    def __init__(
        self,
        *,
        selector: Callable[[np.ndarray], np.ndarray] | None = None,
        flags: Mapping[str, Any] | None = None,
        checked: bool = True,
    ) -> None:
        self.selector, self.flags, self.checked = selector, Flags(**(flags or {})), checked

    def survey_all(self, data: Any, reading: Mapping[str, Any]) -> list[Scan]:
        """Survey a path to one or many volumes, an array, or a list of those or of finished scans."""
        if data is None:
            raise OctaError("no data was given: add --dataset_dir")
        if isinstance(data, list | tuple):
            return [scan for item in data for scan in self.survey_all(item, reading)]
        if isinstance(data, Scan):
            return [data]
        sources = find_volumes(str(data)) if isinstance(data, str | int | os.PathLike) else [data]
        return [self.survey(open_volume(source, **reading)) for source in sources]

    def survey(self, volume: Volume) -> Scan:
        scan, profiles, means = self._first_pass(volume)
        flagged, origin = self.flags.settle(volume, lambda: self._detect(profiles, means))
        flagged |= scan.flagged
        if flagged.all():
            raise OctaError(
                f"every B-scan of {volume.name} is flagged or missing, so nothing is left to draw on"
            )
        digest = hashlib.sha256(profiles.tobytes() + flagged.tobytes()).hexdigest()[:16]
        scan = replace(scan, flagged=flagged, flags_from=origin, fingerprint=digest)
        scan = self._second_pass(scan, means)
        scan = replace(scan, noise=_measure_noise(scan))
        if (
            self.checked
            and len(scan) >= _FEWEST_TO_JUDGE
            and volume.stored.axes_from.startswith("the default")
        ):
            self._check_axes(scan, means)
        return scan

    def _detect(self, profiles: np.ndarray, means: np.ndarray) -> np.ndarray:
        return self.selector(means) if self.selector else np.zeros(len(means), bool)

    def _first_pass(self, volume: Volume) -> tuple[Scan, np.ndarray, np.ndarray]:
        _check_volume(volume)
        low, high = scaling.value_range(volume.read_float(i, i + 1) for i in _spread_out(len(volume), 32))
        intensity = self.scale(low, high)
        profiles = np.zeros((len(volume), volume.shape[2]), np.float32)
        means, missing = np.zeros(len(volume)), np.zeros(len(volume), int)
        for index in range(len(volume)):
            bscan = volume.read_float(index, index + 1)[0]
            missing[index] = np.isnan(bscan).sum()
            bscan = intensity.normalise(bscan)
            profiles[index], means[index] = a_line_profile(bscan), bscan.mean()
        if missing.any():
            log.warning(
                "%s has %d NaN, infinite or fill values, treated as missing", volume.name, missing.sum()
            )
        none = np.zeros(len(volume), bool)
        scan = Scan(
            volume=volume,
            intensity=intensity,
            flagged=missing == volume.shape[1] * volume.shape[2],
            hidden=none,
            unrecovered=none,
            positions=np.zeros((len(volume), 2), int),
            parts=np.zeros(len(volume), int),
            missing=int(missing.sum()),
        )
        return scan, profiles, means

    def _second_pass(self, scan: Scan, means: np.ndarray) -> Scan:
        if self.checked:
            self._track(scan)
        return scan

    def _track(self, scan: Scan) -> np.ndarray:
        matcher = Matcher(scan.volume.shape[1:])
        positions, near = track(matcher, map(scan.read, range(len(scan))), scan.flagged)
        sound = np.flatnonzero(~scan.flagged)
        if self.checked and len(sound) >= _FEWEST_TO_JUDGE:
            sample = [matcher.spectrum(scan.read(index)) for index in sound[_spread_out(len(sound), 16)]]
            far = np.median([matcher.match(*pair).likeness for pair in zip(sample, sample[6:], strict=False)])
            check_neighbours(scan.volume.name, near=near, far=float(far))
        return positions

    def _check_axes(self, scan: Scan, means: np.ndarray) -> None:
        if blind_gap(scan.noise) > 1:
            rows = np.mean(
                [scan.read(index).clamp(min=0).mean(1).numpy() for index in _spread_out(len(scan), 16)], 0
            )
            check_not_en_face(scan.volume.name, along_stack=means.clip(min=0), down_image=rows)


class FastSurveyor(PaperSurveyor):
    """Robust flags that also hide B-scans from the network, alignment, and the noise signature."""

    INTENSITY = "any unit; subtract the volume's floor"
    scale = staticmethod(scaling.robust_intensity)

    def __init__(self, *, longest_run: int, align: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self.longest_run, self.align = longest_run, align

    def _detect(self, profiles: np.ndarray, means: np.ndarray) -> np.ndarray:
        return detect_motion(profiles)

    def _second_pass(self, scan: Scan, means: np.ndarray) -> Scan:
        positions = self._track(scan) * self.align if self.align or self.checked else scan.positions
        lost = too_long_to_bridge(scan.flagged, self.longest_run)
        parts = split_at_steps(means, scan.flagged)
        return replace(scan, hidden=scan.flagged, unrecovered=lost, positions=positions, parts=parts)


def _check_volume(volume: Volume) -> None:
    if volume.dtype.kind == "c":
        raise OctaError(f"{volume.name} is complex, but a flow volume is real; run `octa reconstruct` first")
    if len(volume) < 2:
        raise OctaError(
            f"{volume.name} has shape {volume.shape} as (B-scan, depth, A-line), but denoising needs "
            "at least 2 B-scans; check --axes"
        )


def _spread_out(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def _measure_noise(scan: Scan, *, length: int = 8, width: int = 160) -> Tensor:
    """The signature of a few short runs of B-scans, each at another place along the A-lines."""
    length, width = min(length, len(scan)), min(width, scan.volume.shape[2])
    starts = length * _spread_out(len(scan) // length, 6)
    lefts = np.linspace(0, scan.volume.shape[2] - width, len(starts)).astype(int)
    tiles = [
        torch.stack(
            [scan.read_aligned(start + k, to=start)[:, left : left + width].clone() for k in range(length)]
        )
        for start, left in zip(starts, lefts, strict=True)
    ]
    usable = torch.from_numpy(~scan.flagged[starts[:, None] + np.arange(length)])
    return noise_signature(torch.stack(tiles), usable) if usable.any() else scan.noise
