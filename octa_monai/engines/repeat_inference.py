"""Angiograms from a network: positions in, one at a time, and checked B-scans out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from scipy.ndimage import uniform_filter
from torch import Tensor

from octa_monai.angiography.classical import omag
from octa_monai.angiography.notes import summarise
from octa_monai.engines import distributed
from octa_monai.engines.repeat_scan import RepeatScan
from octa_monai.engines.sampling import end_to_end
from octa_monai.engines.streaming import LevelCheck, shared_batches
from octa_monai.errors import OctaError
from octa_monai.io import VolumeWriter, write_record
from octa_monai.io.models import Model

# The longest series that the `fast` network is trained on.
_MOST_REPEATS = 16


class Positions(torch.utils.data.Dataset):
    """This rank's positions of the scans, each a batch of one: `image` is (1, repeat, depth, A-line).

    With `inputs`, only so many repeats are the image, and the OMAG of the rest is its `label`.
    """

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
        self.scans, self.inputs = scans, inputs
        self.places = [
            (source, batch[0])
            for source, scan in enumerate(scans)
            for batch in shared_batches(range(len(scan)), 1)
        ]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, item: int) -> dict[str, Any]:
        source, index = self.places[item]
        frames = np.abs(self.scans[source].position(index))
        batch = {"image": torch.from_numpy(frames[None, : self.inputs]), "source": source, "index": [index]}
        batch["residue"] = self.scans[source].notes[index].residue
        if self.inputs:
            batch["label"] = torch.from_numpy(omag(frames[self.inputs :])[None, None])
        return batch


class RepeatInferer(Inferer):
    """Runs a network on any number of repeats, in any unit.

    Too few for it are mirrored in time, and of too many it sees windows, whose results are averaged.
    """

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        count = inputs.shape[1]
        size = getattr(network, "repeats", min(count, _MOST_REPEATS))
        if count < size:
            inputs, count = inputs[:, np.pad(np.arange(count), (0, size - count), mode="reflect")], size
        unit = inputs.mean(dim=[1, 2, 3], keepdim=True).clamp(min=torch.finfo(inputs.dtype).tiny)
        starts = np.linspace(0, count - size, -(-(count - 1) // (size - 1))).round().astype(int)
        return sum(network(inputs[:, start : start + size] / unit) for start in starts) * (unit / len(starts))


def add_references(batch: dict[str, Any]) -> dict[str, Any]:
    """Add two channels to the prediction, for the sink: OMAG, and what its local means should be."""
    flow, frames = batch["pred"][0, 0].cpu().numpy(), batch["image"][0].cpu().numpy()
    plain = reference = omag(frames)
    if batch["residue"]:
        # OMAG is no longer unbiased: the truth lies between it and what is left without the residue.
        local, most, amplitude = (uniform_filter(image, 15) for image in (flow, plain, frames.mean(axis=0)))
        least = np.sqrt(np.maximum(most**2 - (batch["residue"] * amplitude) ** 2, 0))
        reference = flow + local.clip(least, most) - local
    return batch | {"pred": torch.from_numpy(np.stack([flow, plain, reference])[None])}


@torch.no_grad()
def residue_share(scan: RepeatScan, network: torch.nn.Module) -> float:
    """The share of OMAG that `network` takes for the residue of interpolation, over a few positions."""
    shares = []
    for index in end_to_end(len(scan), 6).tolist():
        frames, share = scan.position(index, limit=_MOST_REPEATS), 0.0
        if scan.notes[index].residue:
            share = 1 - RepeatInferer()(torch.from_numpy(frames[None]), network).mean() / omag(frames).mean()
        shares.append(float(share))
    return float(np.mean(shares))


class AngiogramSink:
    """Writes one scan's angiogram to `path` (or `array`), and its OMAG to `omag_path` if that is given."""

    def __init__(
        self,
        scan: RepeatScan,
        path: Path | None,
        *,
        omag_path: Path | None = None,
        checked: bool = True,
        overwrite: bool = False,
    ) -> None:
        self.scan, self.path, self.checked, self.check = scan, path, checked, LevelCheck()
        paths = [path] if omag_path is None else [path, omag_path]
        self.writers = [
            VolumeWriter(p, like=scan.stored, dtype=np.float32, overwrite=overwrite) for p in paths
        ]

    @property
    def array(self) -> np.ndarray:
        return self.writers[0].array

    @contextmanager
    def open(self) -> Iterator[None]:
        with ExitStack() as stack:
            for writer in self.writers:
                stack.enter_context(writer)
            yield
            if self.checked:
                self.check.enforce(self.scan.label)

    def put(self, index: int, prediction: np.ndarray) -> None:
        self.check.add(prediction[0], prediction[-1])
        for writer, image in zip(self.writers, prediction, strict=False):
            writer.append(image)

    def fill_with(self, estimate: Callable[[np.ndarray], np.ndarray]) -> None:
        """Write a classical estimate in place of a network's."""
        with self.open():
            for index, frames in enumerate(self.scan):
                self.put(index, np.stack([estimate(frames), omag(frames)]))

    def record(self, method: str, model: Model | None = None) -> dict[str, Any]:
        """What happened, over all ranks; every rank must ask."""
        notes = {index: note for part in distributed.gather(self.scan.notes) for index, note in part.items()}
        record = self.scan.record(method) | summarise(notes) | {"check": self.check.figures()}
        if model is not None:
            record["model"] = model.describe()
        return record


def folder_sinks(scans: Sequence[RepeatScan], folder: str | Path, **options: Any) -> list[AngiogramSink]:
    """A sink for each scan, writing `<its name>_flow.tif` in `folder`."""
    names = [f"{scan.stored.name}_flow.tif" for scan in scans]
    if len(set(names)) < len(names):
        raise OctaError("two scans have the same name but for their endings; rename one")
    return [
        AngiogramSink(scan, Path(str(folder)) / name, **options)
        for scan, name in zip(scans, names, strict=True)
    ]


def write_records(sinks: Sequence[AngiogramSink], model: Model) -> None:
    for sink in sinks:
        distributed.on_first_rank(write_record, sink.path, sink.record("icenet", model))
