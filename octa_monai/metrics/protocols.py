"""The papers' protocols over whole volumes, read one B-scan at a time."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from octa_monai.io import Volume
from octa_monai.metrics.boxes import Box, box_map, propose_boxes
from octa_monai.metrics.contrast import defined_mean, region_scores

Scores = dict[str, Any]


def spread(indices: list[int], count: int) -> list[int]:
    """At most `count` of the indices, one from the middle of each equal part."""
    count = min(count, len(indices))
    return [indices[(2 * part + 1) * len(indices) // (2 * count)] for part in range(count)]


def sample_bscans(total: int, flagged: Collection[int], *, counts: tuple[int, int] = (30, 8)) -> list[int]:
    """Evenly spread normal and flagged B-scans; by default as many of each as the SOAD paper takes."""
    normal = sorted(set(range(total)).difference(flagged))
    return sorted(spread(normal, counts[0]) + spread(sorted(flagged), counts[1]))


def automatic_boxes(raw: Volume, bscans: Iterable[int], flagged: Collection[int] = ()) -> list[Box]:
    """Proposed boxes. Motion hides a flagged B-scan's vessels, so the nearest normal one guides it."""
    normal = np.setdiff1d(np.arange(len(raw)), list(flagged))
    guides = {
        index: int(normal[np.abs(normal - index).argmin()]) if normal.size else index for index in bscans
    }
    return [box for index, guide in guides.items() for box in propose_boxes(raw.bscan(guide), bscan=index)]


def box_scores(volume: Volume, boxes: Collection[Box]) -> Scores:
    """SOAD's protocol: the mean CNR and MSR over all ROIs, each against the background of its B-scan."""
    bscans = sorted({box.bscan for box in boxes})
    scores = [np.empty((0, 2))]
    for index in bscans:
        image = volume.bscan(index)
        scores.append(
            region_scores(image, box_map((box for box in boxes if box.bscan == index), image.shape))
        )
    cnr, msr = np.concatenate(scores).T
    return {
        "cnr": defined_mean(cnr),
        "msr": defined_mean(msr),
        "bscans": len(bscans),
        "rois": len(cnr),
        "undefined_cnr": int(np.isnan(cnr).sum()),
        "undefined_msr": int(np.isnan(msr).sum()),
    }


def box_scores_by_group(
    volume: Volume, boxes: Collection[Box], flagged: Collection[int]
) -> dict[str, Scores]:
    """`box_scores` apart for the "normal" and the "corrupted" B-scans, where a group has boxes."""
    groups = {
        "normal": [box for box in boxes if box.bscan not in flagged],
        "corrupted": [box for box in boxes if box.bscan in flagged],
    }
    return {name: box_scores(volume, members) for name, members in groups.items() if members}
