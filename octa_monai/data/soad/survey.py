"""Transforms that survey a flow volume for its range, its motion, its jumps and its noise.

`FirstLook` makes a `Scan` of a `Volume`, and each of the others adds what it finds to that.
"""

import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from torch import Tensor

from octa_monai.data.input_kind import check_bscans
from octa_monai.data.sampling import end_to_end
from octa_monai.data.soad.first_pass import first_pass
from octa_monai.data.soad.flags import Flags
from octa_monai.data.soad.scans import Scan
from octa_monai.denoising import intensity as scaling
from octa_monai.denoising.alignment import Matcher, track
from octa_monai.denoising.motion import split_at_steps, too_long_to_bridge
from octa_monai.denoising.noise import blind_gap, noise_signature
from octa_monai.denoising.plausibility import check_neighbours, check_not_en_face
from octa_monai.devices import reuse_freed_memory
from octa_monai.errors import OctaError, check_choice
from octa_monai.io import Volume, open_volume
from octa_monai.studies.members import find_volumes

log = logging.getLogger(__name__)
_FEWEST_TO_JUDGE = 16
_SCALES = {"published": scaling.published_intensity, "robust": scaling.robust_intensity}


def open_volumes(data: Any, reading: Mapping[str, Any]) -> list[Volume]:
    """`data` is a path to one or many volumes, an array, or a list of those."""
    if data is None:
        raise OctaError("no data was given: add --dataset_dir")
    if isinstance(data, list | tuple):
        return [volume for item in data for volume in open_volumes(item, reading)]
    sources = find_volumes(str(data)) if isinstance(data, str | int | os.PathLike) else [data]
    return [open_volume(source, **reading) for source in sources]


class FirstLook(Transform):
    """Reads the volume once, for its range and each B-scan's brightness. Only absent B-scans are flagged.

    Args:
        scale: "published" takes 8-bit values over 255, and "robust" the volume's own usual range.
        checked: refuse repeats, spectra and masks.
    """

    def __init__(self, scale: str, *, checked: bool = True) -> None:
        check_choice("scale", scale, _SCALES)
        self.scale, self.checked = _SCALES[scale], checked

    def __call__(self, volume: Volume) -> Scan:
        _check_volume(volume)
        reuse_freed_memory()
        if self.checked:
            check_bscans(volume)
        found, count = first_pass(volume, self.scale), len(volume)
        if found.missing:
            log.warning(
                "%s has %d NaN, infinite or fill values, treated as missing", volume.name, found.missing
            )
        return Scan(
            volume=volume,
            found=found,
            flagged=found.absent,
            unrecovered=np.zeros(count, bool),
            positions=np.zeros((count, 2), int),
            parts=np.zeros(count, int),
        )


class FlagCorrupted(Transform):
    """Flags what `selector` finds, unless the user's `flags` or an index file say otherwise.

    `selector` is one of `transforms.bma`. It is given the `means` and the `looks` of the B-scans.
    """

    def __init__(
        self, selector: Callable[[dict], dict] | None = None, flags: Mapping[str, Any] | None = None
    ) -> None:
        self.selector, self.flags = selector, Flags(**(flags or {}))

    def __call__(self, scan: Scan) -> Scan:
        flagged, origin = self.flags.settle(scan.volume, lambda: self._select(scan))
        flagged |= scan.flagged
        if flagged.all():
            raise OctaError(
                f"every B-scan of {scan.volume.name} is flagged or missing, so nothing is left to draw on"
            )
        digest = hashlib.sha256(np.hstack([*map(np.hstack, scan.found.looks), flagged]).tobytes())
        return replace(scan, flagged=flagged, flags_from=origin, fingerprint=digest.hexdigest()[:16])

    def _select(self, scan: Scan) -> np.ndarray:
        seen = {"means": scan.found.means, "looks": scan.found.looks, "name": scan.volume.name}
        return self.selector(seen)["corrupted"] if self.selector else np.zeros(len(scan), bool)


class TrackJumps(Transform):
    """Matches each B-scan with the one before.

    Args:
        align: keep the positions found, so that windows are aligned.
        checked: refuse a stack whose neighbours are unrelated.
    """

    def __init__(self, *, align: bool = True, checked: bool = True) -> None:
        self.align, self.checked = align, checked

    def __call__(self, scan: Scan) -> Scan:
        if not (self.align or self.checked):
            return scan
        matcher = Matcher(scan.volume.shape[1:])
        positions, near = track(matcher, map(scan.read, range(len(scan))), scan.flagged)
        sound = np.flatnonzero(~scan.flagged)
        if self.checked and len(sound) >= _FEWEST_TO_JUDGE:
            sample = [matcher.spectrum(scan.read(index)) for index in sound[end_to_end(len(sound), 16)]]
            far = np.median([matcher.match(*pair).likeness for pair in zip(sample, sample[6:], strict=False)])
            check_neighbours(scan.volume.name, near=near, far=float(far))
        return replace(scan, positions=positions) if self.align else scan


class PlanRepairs(Transform):
    """Gives up on runs of over `longest_run` flagged B-scans, and parts the volume at steps of brightness."""

    def __init__(self, longest_run: int) -> None:
        self.longest_run = longest_run

    def __call__(self, scan: Scan) -> Scan:
        lost = too_long_to_bridge(scan.flagged, self.longest_run)
        return replace(scan, unrecovered=lost, parts=split_at_steps(scan.found.means, scan.flagged))


class MeasureNoise(Transform):
    """Adds the noise signature. If `checked`, it refuses an unlabelled stack of en-face planes."""

    def __init__(self, *, checked: bool = True) -> None:
        self.checked = checked

    def __call__(self, scan: Scan) -> Scan:
        scan = replace(scan, noise=_measure_noise(scan))
        axes_assumed = scan.volume.stored.axes_from.startswith("the default")
        if self.checked and axes_assumed and len(scan) >= _FEWEST_TO_JUDGE:
            _check_axes(scan)
        return scan


def _check_volume(volume: Volume) -> None:
    if volume.dtype.kind == "c":
        raise OctaError(f"{volume.name} is complex, but a flow volume is real; run `octa reconstruct` first")
    if len(volume) < 2:
        raise OctaError(
            f"{volume.name} has shape {volume.shape} as (B-scan, depth, A-line), but denoising needs "
            "at least 2 B-scans; check --axes, which is ZX for an en-face image"
        )


def _check_axes(scan: Scan) -> None:
    """En-face planes share their speckle, so only a stack whose neighbours do is suspect."""
    if blind_gap(scan.noise) > 1:
        rows = [scan.read(index).clamp(min=0).mean(1).numpy() for index in end_to_end(len(scan), 16)]
        check_not_en_face(
            scan.volume.name, along_stack=scan.found.means.clip(min=0), down_image=np.mean(rows, 0)
        )


def _measure_noise(scan: Scan, *, length: int = 8, width: int = 160) -> Tensor:
    """The signature of a few short runs of B-scans, each at another place along the A-lines."""
    length, width = min(length, len(scan)), min(width, scan.volume.shape[2])
    starts = length * end_to_end(len(scan) // length, 6)
    lefts = np.linspace(0, scan.volume.shape[2] - width, len(starts)).astype(int)
    tiles = [
        torch.stack(
            [scan.read_aligned(start + k, to=start)[:, left : left + width].clone() for k in range(length)]
        )
        for start, left in zip(starts, lefts, strict=True)
    ]
    usable = torch.from_numpy(~scan.flagged[starts[:, None] + np.arange(length)])
    return noise_signature(torch.stack(tiles), usable) if usable.any() else scan.noise
