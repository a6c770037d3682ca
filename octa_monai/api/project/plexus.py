"""From a flow volume and its structure or surfaces to the slabs of a retina."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from octa_monai.errors import OctaError
from octa_monai.io import Volume
from octa_monai.retina.bloodless import bloodless_layer
from octa_monai.retina.layers import BRUCH, OPL, SURFACES, find_layers, sampled_layers
from octa_monai.retina.plexuses import USUAL_THICKNESS_UM, assumed_voxel_depth, plexus_slab
from octa_monai.retina.tails import WithoutTails
from octa_monai.vessels.projection import Projection, Slab, project_slabs

log = logging.getLogger(__name__)
UNDER_NO_VESSELS = ("superficial", "retina")


@dataclass(frozen=True)
class Retina:
    """A flow volume with its five surfaces. `voxel_um` is a voxel's depth, known or assumed."""

    flow: Volume
    structure: Volume | None
    surfaces: np.ndarray
    voxel_um: float

    @cached_property
    def without_tails(self) -> Volume:
        return WithoutTails(self.flow, self.surfaces, self.voxel_um, self.structure)

    def slab(self, plexus: str) -> Slab:
        return plexus_slab(plexus, self.surfaces, self.voxel_um)

    def project(self, plexuses: list[str], *, mode: str, keep_tails: bool) -> dict[str, Projection]:
        raw = [name for name in plexuses if keep_tails or name in UNDER_NO_VESSELS]
        cleaned = [name for name in plexuses if name not in raw]
        found: dict[str, Projection] = {}
        for names in filter(None, (raw, cleaned)):
            volume = self.flow if names is raw else self.without_tails
            found |= dict(
                zip(names, project_slabs(volume, list(map(self.slab, names)), mode=mode), strict=True)
            )
        return {name: found[name] for name in plexuses}


def open_retina(flow: Volume, structure: Volume | None, given: list[np.ndarray], *, checked: bool) -> Retina:
    """The surfaces are those `given`, or else found in the `structure`."""
    if given:
        surfaces = five_surfaces(given)
    elif structure is not None:
        surfaces = find_layers(structure, checked=checked)
    else:
        raise OctaError(
            f"--plexus needs the layers of {flow.name}: give its structural volume as --structure, "
            "or the result of `octa layers` as --surfaces"
        )
    unsure = np.isnan(surfaces[BRUCH]).mean()
    if unsure == 1:
        raise OctaError(f"the layers of {flow.name} are unsure in every A-line; give them as --surfaces")
    if unsure:
        log.info(
            "%s: the layers are unsure in %.2g%% of the A-lines, which are left out", flow.name, 100 * unsure
        )
    if not flow.spacing:
        log.warning(
            "%s has no spacing, so the slab's offsets take the retina to be %d um thick; add --spacing",
            flow.name,
            USUAL_THICKNESS_UM,
        )
    return Retina(
        flow, structure, surfaces, flow.spacing[1] if flow.spacing else assumed_voxel_depth(surfaces)
    )


def five_surfaces(given: list[np.ndarray]) -> np.ndarray:
    """A user's surfaces, in order. An A-line that lacks one of them is unsure."""
    if len(given) != len(SURFACES):
        raise OctaError(
            f"--surfaces holds {len(given)} surfaces, but a retina has five: {', '.join(SURFACES)}"
        )
    surfaces = np.where(np.isnan(given).any(axis=0), np.float32(np.nan), given)
    for upper, lower, gaps in zip(SURFACES, SURFACES[1:], np.diff(surfaces, axis=0), strict=False):
        if np.mean(gaps < -1) > 0.25:
            raise OctaError(f"in --surfaces {lower} lies above {upper}; the order is {', '.join(SURFACES)}")
    return np.maximum.accumulate(surfaces)


def layer_without_vessels(
    slab: Slab, flow: Volume, structure: Volume | None, given: list[np.ndarray]
) -> str | None:
    """Where a slab that the user placed starts, if that is the "outer" retina or the "choroid"."""
    if len(given) == len(SURFACES):
        rows, upper, lower = np.arange(len(flow)), given[OPL], given[BRUCH]
    elif structure is not None and (sample := sampled_layers(structure)):
        rows, upper, lower = sample[0], sample[1][OPL], sample[1][BRUCH]
    elif np.any(slab.top) and (layer := bloodless_layer(flow)):
        rows, upper, lower = layer
    else:
        return None
    top, bottom = (
        bound[rows] if isinstance(bound, np.ndarray) else bound for bound in (slab.top, slab.bottom)
    )
    thickness = np.minimum(bottom, lower) - top  # of the part that lies in the retina
    if np.mean(upper - top < 0.2 * np.maximum(thickness, 0)) <= 0.5:
        return None
    return "outer" if np.mean(thickness > 0) > 0.5 else "choroid"
