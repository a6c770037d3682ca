"""A network's input for an angiogram, one position at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from octa_monai.angiography.classical import omag
from octa_monai.data.icenet.adjacent import Outline, adjacent_inputs
from octa_monai.data.icenet.repeat_scan import RepeatScan
from octa_monai.data.sampling import end_to_end
from octa_monai.engines.distributed import shared_batches
from octa_monai.errors import OctaError
from octa_monai.inferers.repeats import MOST_REPEATS, RepeatInferer


class Positions:
    """This rank's positions of the scans, as samples whose `image` is (repeat, depth, A-line).

    `adjacent` and `related` describe the positions beside it, as far as the network reaches.
    With `inputs`, only so many repeats are the image, and the OMAG of the rest is its `label`.
    """

    # With slots, MONAI's loader does not search the open files for something to seed.
    __slots__ = ("inputs", "places", "reach", "scans", "window")

    def __init__(
        self, scans: Sequence[RepeatScan], network: torch.nn.Module, *, inputs: int | None = None
    ) -> None:
        needed = getattr(network, "repeats", 2)
        for scan in scans:
            if scan.repeats < needed:
                raise OctaError(
                    f"this model takes {needed} repeats, but {scan.label} has {scan.repeats}; "
                    "a model of the preset fast takes any number"
                )
            if inputs and scan.repeats < inputs + 2:
                raise OctaError(
                    f"{scan.label} has {scan.repeats} repeats: too few for {inputs} and a label of others"
                )
        self.scans, self.inputs, self.reach = scans, inputs, getattr(network, "reach", 0)
        self.window: dict[tuple[int, int], tuple[np.ndarray, Outline]] = {}
        self.places = [
            (source, batch[0])
            for source, scan in enumerate(scans)
            for batch in shared_batches(range(len(scan)), 1)
        ]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, item: int) -> dict[str, Any]:
        source, index = self.places[item]
        self.window = {
            (scan, place): held
            for (scan, place), held in self.window.items()
            if scan == source and abs(place - index) <= self.reach
        }
        frames = self._read(source, index)[0]
        adjacent, related = adjacent_inputs(
            lambda place: self._read(source, place)[1], index, count=len(self.scans[source]), reach=self.reach
        )
        if related.any():
            self.scans[source].with_adjacent.add(index)
        arrays = {"image": frames[: self.inputs], "adjacent": adjacent, "related": related}
        residue = self.scans[source].notes[index].residue
        arrays["interpolated"] = np.array([residue > 0], np.float32)
        if self.inputs:
            arrays["label"] = omag(frames[self.inputs :])[None]
        place = {"source": source, "index": index, "residue": residue}
        return {key: torch.from_numpy(values) for key, values in arrays.items()} | place

    def _read(self, source: int, index: int) -> tuple[np.ndarray, Outline]:
        if (source, index) not in self.window:
            frames = np.abs(self.scans[source].position(index))
            self.window[source, index] = frames, Outline.of(frames[: self.inputs or MOST_REPEATS])
        return self.window[source, index]


@torch.no_grad()
def residue_share(scan: RepeatScan, network: torch.nn.Module) -> float:
    """The share of OMAG that `network` takes for the residue of interpolation, over a few positions."""
    shares = []
    for index in end_to_end(len(scan), 6).tolist():
        frames, share = scan.position(index, limit=MOST_REPEATS), 0.0
        if scan.notes[index].residue:
            share = 1 - RepeatInferer()(torch.from_numpy(frames[None]), network).mean() / omag(frames).mean()
        shares.append(float(share))
    return float(np.mean(shares))
