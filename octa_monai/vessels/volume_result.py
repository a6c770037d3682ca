"""What `octa vessels --dimensions 3` finds in one volume."""

import math
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from octa_monai.io import Volume
from octa_monai.io.storage.layout import Layout
from octa_monai.vessels.certainty import LEAST_CERTAINTY, Suspects, too_faint
from octa_monai.vessels.measures import Measures
from octa_monai.vessels.morphometry import measure_centrelines
from octa_monai.vessels.result import VesselResult
from octa_monai.vessels.segments import AXES
from octa_monai.vessels.tissue import Tissue
from octa_monai.vessels.volume_vasculature import VolumeVasculature, measure_tissue

if TYPE_CHECKING:
    import networkx


class Layer(NamedTuple):
    """The numbers of a region between two depths below the surface. A `faint` one lacks most of them."""

    roi: str | None
    top: float
    bottom: float
    measures: Measures
    certainty_percent: float
    faint: bool


@dataclass(frozen=True)
class VolumeResult(VesselResult):
    """`mask` is (B-scan, depth, A-line), and `image` the volume's maximum seen from above.

    A mask that came ready-made has no `suspects`. Unless `checked`, even a faint layer has all its numbers.
    """

    vessels: VolumeVasculature = field(repr=False)  # type: ignore[assignment]
    volume: Volume = field(kw_only=True, repr=False)
    suspects: Suspects | None = field(default=None, kw_only=True, repr=False)
    checked: bool = field(default=True, kw_only=True, repr=False)

    def measure(self, region: np.ndarray | None) -> Measures:
        return measure_tissue(self.vessels, region)

    def certainty_percent(self, roi: str | None) -> float:
        layers = self.vessels.layers(self._under(roi))
        return 100 * self.suspects.mean_certainty(layers) if self.suspects else math.nan

    def _under(self, roi: str | None) -> Tissue:
        return self.vessels.valid if roi is None else self.vessels.valid & self.regions[roi]

    def rows(self) -> list[dict[str, Any]]:
        """The lines of `measures.csv`: one for each region, or one for the whole volume."""
        sides = zip(AXES[3], self.vessels.spacing or [None] * 3, strict=True)
        spacing = {f"{axis}_spacing_um": side for axis, side in sides}
        return [
            {
                "name": self.name,
                **({} if part.roi is None else {"roi": part.roi}),
                "mask": self.record["mask"],
                **spacing,
                "depth_below": self.record["depth_below"],
                "unrecovered_rows": len(self.record["unrecovered"]),
                **part.measures.columns(),
                "capillary_certainty_percent": self.certainty_percent(part.roi),
                "signal_quality_db": self.signal_quality,
                "problem": " ".join(map(str, part.problems)) or None,
            }
            for part in self.parts
        ]

    @cached_property
    def layers(self) -> list[Layer]:
        """Of each region. Each is judged for itself, since capillaries fade with depth."""
        vessels, layers, fault = self.vessels, [], too_faint(self.vessels.spacing)
        shared = [problem for problem in self.problems if problem != fault]
        for part in self.parts:
            for top, bottom, tissue in vessels.layers(self._under(part.roi)):
                certainty = 100 * self.suspects.certainty(tissue) if self.suspects else math.nan
                faint = self.checked and certainty < 100 * LEAST_CERTAINTY
                problems = shared + [fault] * faint
                measures = reduce(lambda left, p: p.emptied(left), problems, measure_tissue(vessels, tissue))
                layers.append(Layer(part.roi, top, bottom, measures, certainty, faint))
        return layers

    def depth_profile(self) -> list[dict[str, Any]]:
        """The lines of `depth_profile.csv`."""
        unit = "um" if self.vessels.spacing else "px"
        return [
            ({} if layer.roi is None else {"roi": layer.roi})
            | {f"depth_from_{unit}": layer.top, f"depth_to_{unit}": layer.bottom, **layer.measures.columns()}
            | {"capillary_certainty_percent": layer.certainty_percent}
            | {"problem": too_faint(self.vessels.spacing).cause if layer.faint else None}
            for layer in self.layers
        ]

    def in_frame(self, points: np.ndarray) -> np.ndarray:
        """(n, 3) positions of the centrelines as x, y and z of the volume's file: in um, or else voxels."""
        stored: Layout = self.volume.stored
        index = (points / self.vessels.sides - 0.5)[
            :, ["ZYX".index(axis) for axis in stored.spatial_axes[::-1]]
        ]
        affine = stored.affine()
        return 1000 * (index @ affine[:3, :3].T + affine[:3, 3]) if self.vessels.spacing else index

    def graph(self) -> "networkx.MultiGraph":
        """A node for each junction or end, and an edge for each segment, keyed by its number."""
        import networkx

        vessels, lines = self.vessels, self.vessels.centrelines
        segments = measure_centrelines(vessels, vessels.valid, 0).segments
        used, ends = np.unique(lines.ends[segments.numbers], return_inverse=True)
        places = np.c_[self.in_frame(lines.nodes[used]), lines.nodes[used] / vessels.sides - 0.5].round(3)
        graph = networkx.MultiGraph(unit=segments.unit)
        names = ("x", "y", "z", *AXES[3])
        graph.add_nodes_from(enumerate(dict(zip(names, place, strict=True)) for place in places.tolist()))
        columns = {
            name: values
            for name, values in segments.columns().items()
            if not name.startswith(("start", "end"))
        }
        edges = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        graph.add_edges_from(
            (start, end, edge["segment"], edge)
            for (start, end), edge in zip(ends.reshape(-1, 2).tolist(), edges, strict=True)
        )
        return graph
