"""From what the user names to an en-face image: the step that `project`, `vessels` and training share."""

import logging
import os
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from octa_monai.api.project.plexus import UNDER_NO_VESSELS, Retina, layer_without_vessels, open_retina
from octa_monai.data.sampling import end_to_end
from octa_monai.denoising.motion import UnclearMotionError
from octa_monai.denoising.plausibility import check_not_en_face
from octa_monai.errors import OctaError, check_choice
from octa_monai.io import Volume, open_volume, record_path
from octa_monai.io.record import read_record
from octa_monai.io.storage.layout import by
from octa_monai.io.storage.marks import is_drawn
from octa_monai.io.surfaces import read_surfaces
from octa_monai.retina.plexuses import PLEXUSES
from octa_monai.retina.result import Plexuses
from octa_monai.studies import partners
from octa_monai.vessels.grid import PixelSize, square_shape
from octa_monai.vessels.projection import Slab, project_volume
from octa_monai.vessels.sheet import swamping_sheet
from octa_monai.vessels.surface import detect_surface
from octa_monai.vessels.tail_axis import tails_cross_the_planes

log = logging.getLogger(__name__)
UPSIDE_DOWN = "the slab ends above its start; give the upper bound or surface first"
FEWEST_PLANES = 24
BLINK_LEVEL = 0.4  # of the brightness of a usual row's vessels


@dataclass(frozen=True, kw_only=True)
class Depths:
    """Which depths of a volume to project.

    Attributes:
        slab: (start, end) in um below the origin. With two surfaces: offsets to the upper and the lower.
        slab_voxels: the same in voxels, for when the spacing is unknown.
        origin: "top" of the volume, or the detected tissue "surface".
        structure: a structural volume on the same grid in which to detect that surface, or a retina's layers.
        surfaces: files or arrays of imported surfaces; one is the origin, two bound the slab.
        layers: which one or two of the imported surfaces to use, counted from 0.
        plexus: a retina's slab, between the five `surfaces` or those found in the `structure`.
        keep_tails: leave the tails of the vessels above that slab in it.
    """

    slab: tuple[float, float] | None = None
    slab_voxels: tuple[float, float] | None = None
    origin: str | None = None
    structure: Any = None
    surfaces: Any = None
    layers: tuple[int, ...] | None = None
    plexus: str | None = None
    keep_tails: bool = False

    def __post_init__(self) -> None:
        check_choice("--plexus", self.plexus or "retina", PLEXUSES)
        if self.plexus and (self.slab or self.slab_voxels or self.origin or self.layers):
            raise OctaError(
                "--plexus is a whole slab, so it takes no --slab, --slab-voxels, --from or --layers"
            )
        if self.keep_tails and not self.plexus:
            raise OctaError("tails are removed only with --plexus, so --keep-tails would do nothing")
        if not self.plexus:
            self._check_slab()

    def _check_slab(self) -> None:
        check_choice("--from", self.origin or "top", ("top", "surface"))
        origins = [bool(self.sources), self._is_detected, self.origin == "top"]
        if sum(origins) > 1:
            raise OctaError("a slab has one origin: give only one of --from, --structure and --surfaces")
        if self.slab is not None and self.slab_voxels is not None:
            raise OctaError("give --slab or --slab-voxels, not both")
        bounds = self.slab_voxels if self.slab is None else self.slab
        if bounds is not None and (len(bounds) != 2 or not all(isinstance(each, Real) for each in bounds)):
            raise OctaError(f"a slab is two numbers, its start and its end, but this one is {list(bounds)}")
        if bounds is not None and not self.sources and bounds[1] <= bounds[0]:
            raise OctaError(UPSIDE_DOWN)

    @property
    def _is_detected(self) -> bool:
        return self.origin == "surface" or self.structure is not None

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> "Depths":
        """Remove the options that are ours, which leaves those for reading."""
        return cls(**{name: options.pop(name) for name in cls.__annotations__ if name in options})

    @property
    def sources(self) -> list[Any]:
        return partners.listed(self.surfaces)

    def settings(self) -> dict[str, Any]:
        """The options given, as plain values."""
        named = {
            name: value for name, value in vars(self).items() if value is not None and value is not False
        }
        if self.structure is not None:
            named["structure"] = _name(self.structure)
        return named | ({"surfaces": list(map(_name, self.sources))} if self.sources else {})

    def of(self, volume: Volume) -> "Depths":
        """With this volume's own structure and surfaces, from folders that hold those of a study."""

        def own(option: str, source: Any, endings: tuple[str, ...]) -> Any:
            is_shared = partners.serves_a_study(option, source)
            return partners.partner(volume.path, source, endings) if is_shared else source

        structure = own("structure", self.structure, partners.STRUCTURE)
        surfaces = partners.listed([own("surfaces", source, partners.SURFACES) for source in self.sources])
        if self.plexus and self.structure is None and len(volume) > 1:
            structure = partners.structure_beside(volume.path)
        if len(surfaces) < len(self.sources) and not (self.plexus and structure is not None):
            raise partners.nothing_for(volume.name, "surfaces", self.sources[0])
        if self.structure is not None and structure is None:
            raise partners.nothing_for(volume.name, "structure", self.structure)
        return replace(self, structure=structure, surfaces=surfaces or None)

    def retina(self, volume: Volume, *, checked: bool = True) -> Retina:
        return open_retina(volume, *self._layered(volume), checked=checked)

    def layer_without_vessels(self, volume: Volume, slab: Slab) -> str | None:
        return layer_without_vessels(slab, volume, *self._layered(volume))

    def _layered(self, volume: Volume) -> tuple[Volume | None, list[np.ndarray]]:
        structure = None if self.structure is None else self.structure_of(volume)
        return structure, read_surfaces(self.sources, volume.shape)

    def resolve(self, volume: Volume) -> tuple[Slab, np.ndarray | float]:
        """The slab, and the depth index from which depths are counted."""
        if self.plexus:
            slab = self.retina(volume).slab(self.plexus)
            return slab, slab.top
        offsets = self._offsets(volume)
        upper, *lower = self._references(volume)
        start, end = offsets or (0, 0 if lower else np.inf)
        slab = Slab(upper + start, (lower[0] if lower else upper) + end)
        if np.mean(slab.bottom < slab.top) > 0.5 or np.all(slab.bottom == slab.top):
            raise OctaError(UPSIDE_DOWN)
        return slab, upper

    def _offsets(self, volume: Volume) -> tuple[float, float] | None:
        if self.slab is None:
            return self.slab_voxels
        if volume.spacing is None:
            raise OctaError(
                f"--slab is in um, but {volume.name} has no spacing; add --spacing, or use --slab-voxels"
            )
        return self.slab[0] / volume.spacing[1], self.slab[1] / volume.spacing[1]

    def _references(self, volume: Volume) -> list[Any]:
        if self.sources or self.layers:
            return self._chosen(read_surfaces(self.sources, volume.shape))
        return [detect_surface(self.structure_of(volume))] if self._is_detected else [0.0]

    def structure_of(self, volume: Volume) -> Volume:
        """Without a structural volume, the flow volume stands in."""
        if self.structure is None:
            return volume
        structure, flow = open_volume(self.structure), volume.stored
        # It comes from the same scanner as the flow volume, so what was said of that one's axes holds.
        if (
            flow.axes_stated
            and not structure.stored.axes_stated
            and len(structure.stored.axes) == len(flow.axes)
        ):
            structure = open_volume(self.structure, axes=flow.axes)
        if structure.shape != volume.shape:
            raise OctaError(f"--structure is {by(structure.shape)}, but the volume is {by(volume.shape)}")
        return open_volume(structure, spacing=volume.spacing)

    def _chosen(self, surfaces: list[np.ndarray]) -> list[np.ndarray]:
        layers = self.layers or range(len(surfaces))
        if len(layers) > 2 or not all(0 <= layer < len(surfaces) for layer in layers):
            raise OctaError(
                f"--surfaces holds {len(surfaces)} surfaces; pick one or two with --layers, counted from 0"
            )
        return [surfaces[layer] for layer in layers]


def _name(source: Any) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else "array"


@dataclass(frozen=True)
class EnFace:
    """A (B-scan, A-line) float image with NaN where nothing is known, and its unrecovered rows.

    `depth` is that of each brightest voxel below the slab's origin, in um or else voxels; an image has none.
    `sheet` says whether one "above" or "below" the vessels swamps the projection.
    `plexus` names a retina's slab, and `tails` says if those of the vessels above it are "kept" or "removed".
    `retina` is the volume behind it, and `plexuses` holds its other slabs, if they were asked for.
    """

    image: np.ndarray
    spacing: PixelSize | None
    unrecovered: list[int]
    depth: np.ndarray | None = None
    sheet: str | None = None
    plexus: str | None = None
    tails: str | None = None
    retina: Retina | None = None
    plexuses: Plexuses | None = None

    def trusted(self) -> np.ndarray:
        """The image with NaN in the unrecovered rows too."""
        image = self.image.copy()
        image[self.unrecovered] = np.nan
        return image


def make_en_face(
    volume: Volume,
    depths: Depths | None = None,
    *,
    mode: str = "max",
    checked: bool = False,
    every: bool = False,
) -> EnFace:
    """Project a volume; a single image is taken to be en-face already.

    With `checked`, a swamping sheet is looked for, and the rows of a blink count as unrecovered.
    With `every`, a plexus comes with all the others.
    """
    depths, record = depths or Depths(), read_record(volume.path)
    if record.get("figure"):
        raise OctaError(
            f"{volume.path} is a figure with a scale bar; project to .tif, or give the volume itself"
        )
    row_axis = 1 if len(volume) == 1 else 0
    spacing = volume.spacing and (volume.spacing[row_axis], volume.spacing[2])
    square_shape((volume.shape[row_axis], volume.shape[2]), spacing)  # refuses an absurd spacing early
    unrecovered = _unrecovered(record, volume, volume.shape[row_axis])
    if len(volume) == 1:
        if depths.settings().keys() - {"plexus"}:
            raise OctaError(f"{volume.name} is one image, so it has no depths to take a slab from")
        view = EnFace(volume.bscan(0), spacing, unrecovered, sheet=record.get("sheet"))
        if record.get("plexus") not in (None, depths.plexus or record.get("plexus")):
            raise OctaError(
                f"{volume.name} was projected as --plexus {record['plexus']}, not {depths.plexus}"
            )
        view = replace(view, plexus=depths.plexus or record.get("plexus"), tails=record.get("tails"))
    elif depths.plexus:
        view = _plexus(
            volume, depths, depths.plexus, mode, checked, every, EnFace(np.empty(0), spacing, unrecovered)
        )
    else:
        view = _project(volume, depths, mode, checked, spacing, unrecovered)
    if checked and "unrecovered" not in record:  # otherwise `denoise` or `project` has seen to it
        lit = view.plexuses.images["retina"] if view.plexuses else view.image
        if view.plexuses or view.plexus != "outer":  # that one is dark without any blink
            return replace(view, unrecovered=_blinks(volume, lit))
    return view


def _plexus(
    volume: Volume, depths: Depths, name: str, mode: str, checked: bool, every: bool, blank: EnFace
) -> EnFace:
    retina = depths.retina(volume, checked=checked)
    found = retina.project(list(PLEXUSES) if every else [name], mode=mode, keep_tails=depths.keep_tails)
    if np.isnan(found[name].image).all():
        raise OctaError(f"the slab of --plexus {name} holds no known voxel of {volume.name}")
    voxel_um = volume.spacing and volume.spacing[1]
    bscan = None if retina.structure is None else retina.structure.bscan(len(volume) // 2)
    images = {name: projection.image for name, projection in found.items()}
    return replace(
        blank,
        image=images[name],
        depth=(found[name].depth - retina.slab(name).top) * (voxel_um or 1),
        plexus=name,
        tails=None if name in UNDER_NO_VESSELS else "kept" if depths.keep_tails else "removed",
        retina=retina,
        plexuses=Plexuses(retina.surfaces, images, voxel_um, bscan) if every else None,
    )


def _project(
    volume: Volume,
    depths: Depths,
    mode: str,
    checked: bool,
    spacing: PixelSize | None,
    unrecovered: list[int],
) -> EnFace:
    _check_axes(volume)
    slab, origin = depths.resolve(volume)
    projection = project_volume(volume, slab, mode=mode)
    step = volume.spacing[1] if volume.spacing else 1
    if np.isnan(projection.image).all():
        extent = f"{volume.shape[1]} voxels" + (f" ({volume.shape[1] * step:g} um)" if volume.spacing else "")
        raise OctaError(f"the slab holds no known voxel of {volume.name}, which is {extent} deep")
    if projection.missing:
        log.warning(
            "%s: %d voxels are NaN, infinite or fill values, and were left out",
            volume.name,
            projection.missing,
        )
    sheet = swamping_sheet(volume, slab) if checked else None
    view = EnFace(projection.image, spacing, unrecovered, (projection.depth - origin) * step, sheet)
    if checked and (layer := depths.layer_without_vessels(volume, slab)):
        return replace(view, plexus=layer, tails="kept")
    return view


def _blinks(volume: Volume, image: np.ndarray) -> list[int]:
    """The rows that show no vessel, and that the motion detector finds ruined. They are not non-perfused."""
    levels = np.percentile(np.nan_to_num(image - np.nanmin(image), nan=np.nanmax(image)), 95, axis=1)
    dark = levels < BLINK_LEVEL * np.percentile(levels, 75)
    if len(volume) == 1:  # Without depths to see the tissue in, a dark end may as well have lost its flow.
        dark &= ndimage.binary_fill_holes(~dark)
    if not dark.any() or is_drawn(np.nan_to_num(image)):
        return []
    rows = np.intersect1d(np.flatnonzero(dark), ruined_bscans(volume)).tolist()
    if rows:
        log.warning("%s: %d B-scans are dark, as in a blink, and count in no measure", volume.name, len(rows))
    return rows


def ruined_bscans(volume: Volume) -> list[int]:
    """By the motion detector, which reads the whole volume; none if it cannot tell."""
    from octa_monai.api.motion_flags import settle_motion

    try:
        return settle_motion(volume, "auto")
    except UnclearMotionError:
        return []


def _check_axes(volume: Volume) -> None:
    """Projected along the wrong axis, a stack of en-face planes would give a side view."""
    if not volume.stored.axes_stated and len(volume) >= FEWEST_PLANES:
        rows = end_to_end(len(volume), FEWEST_PLANES)
        means = np.array([np.nan_to_num(volume.bscan(row)).mean(axis=1) for row in rows])
        if means.min() >= 0:
            check_not_en_face(volume.name, along_stack=means.mean(axis=1), down_image=means.mean(axis=0))
        if tails_cross_the_planes(volume):
            raise OctaError(
                f"{volume.name} looks like a stack of en-face planes, since its vessels cast tails from "
                "plane to plane; state --axes YZX if so, or --axes ZYX if these really are B-scans"
            )


def _unrecovered(record: dict[str, Any], volume: Volume, count: int) -> list[int]:
    rows = record.get("unrecovered") or []
    if not isinstance(rows, list) or not all(isinstance(row, int) and 0 <= row < count for row in rows):
        raise OctaError(
            f"{record_path(volume.path or '')} lists unrecovered B-scans outside 0 to {count - 1}; "
            "check --axes, or remove the record if it is another file's"
        )
    return sorted(set(rows))
