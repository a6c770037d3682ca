"""From one volume to its vessels in 3D."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from octa_monai.api.measure_vessels.analysis import VesselAnalysis, named_regions
from octa_monai.api.project.en_face import Depths, make_en_face
from octa_monai.data.input_kind import check_flow
from octa_monai.errors import OctaError
from octa_monai.io import Volume, open_volume
from octa_monai.io.masks import check_polarity
from octa_monai.io.record import own_record
from octa_monai.io.volume_masks import as_volume_mask, read_volume_mask
from octa_monai.report.network_report import network_methods
from octa_monai.vessels.grid import fill_from_nearest
from octa_monai.vessels.margins import constant_margins
from octa_monai.vessels.problems import BLANK_MASK, NO_VESSELS, Problem
from octa_monai.vessels.projection import float_chunks
from octa_monai.vessels.quality import signal_quality
from octa_monai.vessels.surface import detect_surface
from octa_monai.vessels.tissue import Tissue
from octa_monai.vessels.volume_result import VolumeResult
from octa_monai.vessels.volume_vasculature import check_volume, trace_volume

SURFACE_BSCANS = 64
SURFACE_BLUR = 1 / 16  # of the field's side; the vessels that lie on the surface are no part of its slope


class VolumeAnalysis(VesselAnalysis):
    """With the options of `measure_vessels`, less those that belong to a projection."""

    def __post_init__(self) -> None:
        super().__post_init__()
        flat = {
            "--method": self.method != "network",
            "--model": self.model is not None,
            "--mode": self.mode != "max",
            "--keep-tails": self.depths.keep_tails,
        }
        if flag := next((flag for flag, given in flat.items() if given), None):
            raise OctaError(
                f"{flag} is for en-face images, and does nothing with --dimensions 3; leave out one of them"
            )

    def run(
        self, name: str, volume: Volume, given: Any, rois: Sequence[Any], problems: Sequence[Problem] = ()
    ) -> VolumeResult:
        """`given` is a 3D mask to measure, or None. `problems` are those that the study brings."""
        if len(volume) == 1:
            raise OctaError(f"{name} is one image, but --dimensions 3 needs a volume")
        check_volume(volume.shape, volume.spacing)
        mask, origin, found = self._drawn(volume, given)
        is_scan = origin != "input"
        if not self.unchecked and is_scan:
            check_flow(volume)
        view = make_en_face(volume, checked=not self.unchecked and is_scan)
        image, regions = view.trusted(), named_regions(rois, view.image.shape)
        if is_scan and np.isfinite(image).any():
            image[constant_margins(image)] = np.nan
        known = _known(volume) & np.isfinite(image)
        if not known.thickness.any():
            raise OctaError(f"{name} has no voxel to measure: all are missing or unrecovered")
        read, depths = _reader(volume, known), self.depths.of(volume)
        detected = _detect(read, volume) if is_scan and not _names_an_origin(depths) else None
        slab, upper = depths.resolve(volume)
        surface = _smooth(np.broadcast_to(upper, image.shape) if detected is None else detected)
        suspects, model = None, {}
        if mask is None:
            from octa_monai.vessels.volume_mask import find_tubes, tube_model  # a given mask needs no PyTorch

            mask, suspects = find_tubes(read, volume.shape, volume.spacing)
            model = {"model": {"name": "tubes", "sha256": tube_model().sha256}}
            found = [] if self.unchecked or mask.any() else [NO_VESSELS]
        if detected is not None and _starts_in_tissue(mask, detected):
            detected, surface = None, np.zeros(image.shape)
        valid = known.between(slab.top, slab.bottom)
        if detected is not None:  # a vessel that bulges from the surface counts
            valid = valid.between(
                np.minimum(detected, np.where(mask.any(axis=1), mask.argmax(axis=1), np.inf))
            )
        if not valid.thickness.any():
            raise OctaError(f"the slab holds no known voxel of {name}")
        vessels = trace_volume(
            mask, spacing=volume.spacing, valid=valid, surface=surface, gap=self.gap, large=self.large
        )
        if suspects and not (self.unchecked or found):
            found = suspects.problems(vessels.layers(valid), volume.spacing)
        problems = [*found, *(p._replace(only=("non_perfused",)) for p in problems)]
        record = {
            "command": "vessels",
            "input": volume.path and volume.path.name,
            "unrecovered": view.unrecovered,
            "mask": origin,
            **model,
            "depth_below": "surface" if detected is not None or np.ndim(upper) else "top",
            "problems": list(map(str, problems)),
            "settings": {
                "dimensions": 3,
                **depths.settings(),
                "gap": vessels.gap,
                "large": vessels.large_from,
                **self.reading,
            },
        }
        record["methods"] = network_methods(record, unit="µm" if volume.spacing else "voxels")
        quality = signal_quality(image) if is_scan else np.nan
        return VolumeResult(
            name,
            image,
            vessels,
            quality,
            problems,
            regions,
            record,
            volume=volume,
            suspects=suspects,
            checked=not self.unchecked,
        )

    def _drawn(self, volume: Volume, given: Any) -> tuple[np.ndarray | None, str, list[Problem]]:
        """The mask that is given or that the input is, if any; what a record calls it; and its problems."""
        mask = as_volume_mask(volume) if given is None else read_volume_mask(given, volume)
        if mask is None or (given is None and mask.all() == mask.any()):
            return None, "tubes", []
        if not self.unchecked:
            check_polarity(mask, None, volume.path if given is None else given)
        refused = isinstance(given, str | os.PathLike) and own_record(Path(given)).get("problems")
        return mask, "input" if given is None else "given", [BLANK_MASK] if refused and not mask.any() else []


def _names_an_origin(depths: Depths) -> bool:
    return bool(replace(depths, slab=None, slab_voxels=None).settings())


def _known(volume: Volume) -> Tissue:
    """Each A-line from its first to its last voxel that is not missing."""
    tissue = Tissue.whole(volume.shape)
    for rows, chunk in float_chunks(volume) if volume.dtype.kind in "fc" else ():
        known = np.isfinite(chunk)
        tissue.top[rows] = known.argmax(axis=1)
        tissue.bottom[rows] = (volume.shape[1] - known[:, ::-1].argmax(axis=1)) * known.any(axis=1)
    return tissue


def _reader(volume: Volume, known: Tissue) -> Callable[[np.ndarray], np.ndarray]:
    """Reads B-scans with the nearest sound one in place of a lost one, and no voxel missing."""
    sound = fill_from_nearest(np.where(known.thickness.any(axis=1), np.arange(len(volume)), np.nan)).astype(
        int
    )

    def read(rows: np.ndarray) -> np.ndarray:
        rows = sound[rows]
        if np.ptp(rows) > 2 * len(rows):
            return np.stack([fill_from_nearest(volume.bscan(row)) for row in rows.tolist()])
        bscans = volume.read_float(rows.min(), rows.max() + 1)[rows - rows.min()]
        for row in np.flatnonzero(np.isnan(bscans).any(axis=(1, 2))) if volume.dtype.kind in "fc" else ():
            bscans[row] = fill_from_nearest(bscans[row])
        return bscans

    return read


def _detect(read: Callable[[np.ndarray], np.ndarray], volume: Volume) -> np.ndarray | None:
    """The tissue's surface, from some of the B-scans. Without dark voxels above the tissue there is none."""
    count = len(volume)
    rows = np.unique(np.linspace(0, count - 1, SURFACE_BSCANS).round().astype(int))
    try:
        surface = detect_surface(open_volume(read(rows)))
    except OctaError:
        return None
    return np.stack([np.interp(np.arange(count), rows, line) for line in surface.T], axis=1)


def _starts_in_tissue(mask: np.ndarray, surface: np.ndarray) -> bool:
    """If vessels are about as dense above it as below, the detected surface is only that of the trunks."""
    above = np.arange(mask.shape[1])[:, None] < surface[:, None]
    return bool(np.median(surface) < 1 or mask.mean(where=above) > mask.mean() / 2)


def _smooth(surface: np.ndarray) -> np.ndarray:
    """The plane through it is kept as it is, so that blurring does not level a tilt at the edges."""
    surface = np.nan_to_num(fill_from_nearest(surface.astype(float)))
    terms = np.c_[np.ones(surface.size), np.indices(surface.shape).reshape(2, -1).T]
    plane = (terms @ np.linalg.lstsq(terms, surface.ravel(), rcond=None)[0]).reshape(surface.shape)
    return plane + ndimage.gaussian_filter(surface - plane, np.multiply(surface.shape, SURFACE_BLUR))
