"""Whether a volume shows its capillaries plainly enough to count them.

Capillaries that a scan does not show cannot be counted. But where many are lost, the rest are faint too,
and the network is unsure even of those that it suspects.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from octa_monai.vessels.grid import Sides
from octa_monai.vessels.measures import SETTINGS, VOLUME_MEASURES, diameter_classes
from octa_monai.vessels.problems import Problem
from octa_monai.vessels.tissue import Tissue

SUSPECTED = 0.01  # the chance that a capillary's axis passes through a voxel
LEAST_CERTAINTY = 0.6
TOO_NOISY = Problem(
    "Capillaries cannot be told from noise at any depth of this volume, so there are no vessel numbers.",
    "Denoise it with `octa denoise` if it is raw, or scan again; --unchecked measures what was found.",
)

Layers = Iterable[tuple[float, float, Tissue]]


class Suspects(NamedTuple):
    """The (n, 3) voxels that may hold a capillary's axis, the chance of that, and of any vessel's lumen."""

    voxels: np.ndarray
    axis: np.ndarray
    lumen: np.ndarray

    def certainty(self, region: Tissue) -> float:
        """From 0 to 1: how sure the network is of the capillaries that it suspects there. NaN without any."""
        inside = region[tuple(self.voxels.T)]
        return float(np.average(self.lumen[inside], weights=self.axis[inside])) if inside.any() else math.nan

    def mean_certainty(self, layers: Layers) -> float:
        """Each layer counts by its volume, or a blind one would count for nothing, having few suspects."""
        values, sizes = np.transpose(
            [(self.certainty(each), each.thickness.sum()) for *_, each in layers] or [(math.nan, 0)]
        )
        known = np.isfinite(values)
        return float(np.average(values[known], weights=sizes[known])) if known.any() else math.nan

    def problems(self, layers: Layers, spacing: Sides | None) -> list[Problem]:
        """Where no layer is plain, even what looks like a wide vessel may be noise."""
        layers = list(layers)
        if not self.mean_certainty(layers) < LEAST_CERTAINTY:
            return []
        plain = any(self.certainty(each) >= LEAST_CERTAINTY for *_, each in layers)
        return [too_faint(spacing) if plain else TOO_NOISY]


def too_faint(spacing: Sides | None) -> Problem:
    """It leaves the numbers of the two wider classes of diameter."""
    thin = [
        f"{measure}_{name}"
        for name in list(diameter_classes(spacing))[:2]
        for measure in ("volume_density", "length", "length_density")
    ]
    return Problem(
        "The capillaries are too faint to be told from noise, and many are missed, so the numbers that "
        "depend on them are left out.",
        "Choose with --slab the depths that have numbers in depth_profile.csv, or denoise the volume if "
        "it is raw; --unchecked measures what was found.",
        (*(name for name in VOLUME_MEASURES if name not in SETTINGS), *thin),
    )
