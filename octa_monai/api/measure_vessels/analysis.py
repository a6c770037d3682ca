"""From one image or volume to its vessels, with the settings that every image of a run shares."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from octa_monai.api.measure_vessels.eye import Eye
from octa_monai.api.project.en_face import Depths, EnFace, make_en_face, ruined_bscans
from octa_monai.data.input_kind import check_flow
from octa_monai.errors import OctaError, check_choice
from octa_monai.io import Volume, open_volume
from octa_monai.io.masks import as_mask, check_polarity, read_mask
from octa_monai.io.record import own_record
from octa_monai.io.rois.regions import read_regions
from octa_monai.report.vessel_methods import vessel_methods
from octa_monai.retina.deep import deep_mask
from octa_monai.retina.patches import flow_deficits, new_vessels
from octa_monai.retina.plexuses import INNER
from octa_monai.retina.problems import BELOW_RETINA, BLOODLESS, ONLY_TAILS, UNRESOLVED
from octa_monai.retina.result import RetinaResult
from octa_monai.studies.measured import is_measure
from octa_monai.vessels.grid import PixelSize
from octa_monai.vessels.margins import constant_margins
from octa_monai.vessels.problems import BLANK_MASK, INVERTED, NO_VESSELS, SHEETS, Problem
from octa_monai.vessels.quality import signal_quality
from octa_monai.vessels.result import VesselResult
from octa_monai.vessels.shadows import find_shadows
from octa_monai.vessels.stripes import marked_stripes, without_stripes
from octa_monai.vessels.thresholds import THRESHOLDS
from octa_monai.vessels.trust import is_black_on_white
from octa_monai.vessels.vasculature import check_distance, trace

if TYPE_CHECKING:
    from octa_monai.api.measure_vessels.segment import Segmenter

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class VesselAnalysis:
    """The options are those of `measure_vessels`; `reading` holds those of `open_volume`."""

    method: str
    model: Any
    device: str | None
    depths: Depths
    mode: str
    gap: float | None
    large: float | None
    unchecked: bool
    reading: dict[str, Any]
    eye: Eye = field(default_factory=Eye)

    def __post_init__(self) -> None:
        check_choice("--mode", self.mode, ("max", "mean"))
        check_choice("--method", self.method, ("network", *THRESHOLDS))
        check_distance("--gap", self.gap)
        check_distance("--large", self.large)
        if self.model is not None and self.method != "network":
            raise OctaError(f"--method {self.method} uses no --model; give one of them")
        if self.names_a_method and self.depths.plexus not in (None, *INNER):
            raise OctaError(
                f"--plexus {self.depths.plexus} is not segmented, so it takes no --method or --model"
            )

    @property
    def names_a_method(self) -> bool:
        return self.model is not None or self.method != "network"

    @cached_property
    def segmenter(self) -> "Segmenter":
        from octa_monai.api.measure_vessels.segment import Segmenter  # a given mask needs no PyTorch

        return Segmenter(self.method, self.model, device=self.device, checked=not self.unchecked)

    def run(
        self, name: str, volume: Volume, given: Any, rois: Sequence[Any], problems: Sequence[Problem] = ()
    ) -> VesselResult:
        """`given` is a mask to measure, or None. `problems` are those that the study brings."""
        if not self.unchecked:
            check_flow(volume)
        depths, eye = self.depths.of(volume), self.eye.of(volume)
        view = make_en_face(volume, depths, mode=self.mode, checked=not self.unchecked, every=True)
        spacing = eye.true_spacing(view.spacing)
        image, regions = view.trusted(), named_regions(rois, view.image.shape)
        if np.isnan(image).all():
            raise OctaError(f"{name} has no pixel to measure: all are missing or unrecovered")
        is_scan = given is not None or self.names_a_method or view.tails == "removed"
        drawn = None if is_scan else as_mask(image)
        hidden: dict[str, Any] = {"unrecovered": view.unrecovered}
        if drawn is None:
            lit = view.plexuses.images["retina"] if view.plexuses else image
            if view.plexuses or (view.plexus, view.tails) != ("outer", "removed"):  # that is black by design
                image[constant_margins(lit)] = np.nan
            if depths.structure is not None and not self.unchecked:
                hidden |= _hide_shadows(name, image, find_shadows(depths.structure_of(volume), lit))
            mask, origin, found = self._mask(image, view, given)
            if given is None and (stripes := self._stripes(image, mask)):
                log.warning("%s: %d B-scans are motion stripes, and were taken out", name, len(stripes))
                image, lost = without_stripes(image, stripes)
                hidden |= {"stripes": stripes, "unrecovered": sorted({*view.unrecovered, *lost})}
                mask, origin, found = self._mask(image, view, given)
        else:
            if not self.unchecked:
                check_polarity(drawn, None, "the input")
                if is_black_on_white(drawn):
                    raise OctaError(
                        "the input seems inverted: its black parts are shaped like vessels; "
                        "make the background 0, or add --unchecked"
                    )
            log.info("The input is a mask already, so it is measured as it is")
            mask, origin, found = drawn, {"mask": "input"}, []
            image[_left_out_before(volume.path, image.shape)] = np.nan
        vessels = trace(mask, spacing=spacing, valid=np.isfinite(image), gap=self.gap, large=self.large)
        settings = {} if view.depth is None else {"mode": self.mode, **depths.settings()}
        settings |= {**eye.settings(), "gap": vessels.gap, "large": vessels.large_from, **self.reading}
        facts = ({"plexus": view.plexus, "tails": view.tails} if view.plexus else {}) | eye.facts()
        record = {
            "command": "vessels",
            "input": volume.path and volume.path.name,
            **hidden,
            "sheet": view.sheet,
            **facts,
            **origin,
            "problems": [str(problem) for problem in (*found, *problems)],
            "settings": settings,
        }
        record["methods"] = vessel_methods(record, unit="µm" if spacing else "px", regions=bool(regions))
        quality = signal_quality(image) if drawn is None else np.nan
        result = name, image, vessels, quality, [*found, *problems], regions, record
        if not facts and not eye.macula:
            return VesselResult(*result)
        deficits = flow_deficits(image, spacing) if view.plexus == "choriocapillaris" else None
        faz = eye.find_faz(view, image, None if found else mask, partial(self._trusted_mask, view.spacing))
        return RetinaResult(*result, facts, view.plexuses, deficits, faz)

    def _trusted_mask(self, spacing: PixelSize | None, image: np.ndarray) -> np.ndarray | None:
        mask, _, problems = self.segmenter(image, spacing, None)
        if stripes := self._stripes(image, mask):
            mask, _, problems = self.segmenter(without_stripes(image, stripes)[0], spacing, None)
        return None if problems else mask

    def _stripes(self, image: np.ndarray, mask: np.ndarray) -> list[int]:
        """A method or a model that the user has named gets the image as it is."""
        if self.unchecked or self.names_a_method:
            return []
        return marked_stripes(image, mask, lambda: ruined_bscans(open_volume(image)))

    def _plexus_mask(self, image: np.ndarray, view: EnFace) -> tuple[np.ndarray, dict, list[Problem]] | None:
        """For the slabs of a retina that the segmenter cannot read by itself."""
        nothing = np.zeros(image.shape, bool)
        if view.plexus in (None, "superficial", "retina") or (self.names_a_method and view.plexus == "deep"):
            return None
        if view.plexus == "choriocapillaris":
            return nothing, {"mask": "none"}, [UNRESOLVED]
        if view.plexus == "outer" and view.tails == "removed":
            mask = new_vessels(image, view.spacing)
            return mask, {"mask": "flow"}, [] if mask.any() else [BLOODLESS]
        if view.plexus in ("outer", "choroid"):
            problem = ONLY_TAILS if view.plexus == "outer" else BELOW_RETINA
            return None if self.unchecked else (nothing, {"mask": "none"}, [problem])
        if view.plexuses is None:
            return None
        above = np.where(np.isnan(image), np.nan, view.plexuses.images["superficial"])
        mask, origin, problems = self.segmenter(above, view.spacing, None)
        if problems or not mask.any():
            return nothing, origin, [NO_VESSELS]
        return deep_mask(image, above, mask, view.spacing), origin | {"mask": "local"}, []

    def _mask(self, image: np.ndarray, view: EnFace, given: Any) -> tuple[np.ndarray, dict, list[Problem]]:
        if given is None and (found := self._plexus_mask(image, view)):
            return found
        if given is None:
            mask, origin, problems = self.segmenter(image, view.spacing, SHEETS.get(view.sheet or ""))
            # Dark vessels in a flow volume are the shadows of those above the slab, and no inversion.
            return (
                mask,
                origin,
                [NO_VESSELS] if problems == [INVERTED] and view.depth is not None else problems,
            )
        mask = read_mask(given, image.shape)
        if not self.unchecked:
            check_polarity(mask, image, given)
        refused = isinstance(given, str | os.PathLike) and own_record(Path(given)).get("problems")
        return mask, {"mask": "given"}, [BLANK_MASK] if refused and not mask.any() else []


def _hide_shadows(name: str, image: np.ndarray, shadows: np.ndarray) -> dict[str, float]:
    """Leave them out of the `image`, and give what the record says of them."""
    percent = 100 * float(np.mean(shadows & np.isfinite(image)))
    image[shadows] = np.nan
    if percent:
        log.warning("%s: %.2g%% of the field lies in a shadow, and counts in no measure", name, percent)
    return {"shadow_percent": percent}


def _left_out_before(mask: Path | None, shape: tuple[int, ...]) -> np.ndarray:
    """A mask that we wrote is 0 in the margins too. Only the image beside it tells them from tissue."""
    if mask and is_measure(mask) and (image := mask.with_name("image.tif")).is_file():
        left_out = np.isnan(open_volume(image).bscan(0))
        if left_out.shape == shape:
            return left_out
    return np.zeros(shape, bool)


def named_regions(sources: Sequence[Any], shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Regions of one name in several files are numbered from the second on."""
    regions: dict[str, np.ndarray] = {}
    for name, region in (item for source in sources for item in read_regions(source, shape).items()):
        names = (f"{name} ({number})" for number in range(2, len(regions) + 2))
        regions[next(each for each in (name, *names) if each not in regions)] = region
    return regions
